//go:build linux

package main

import "strings"

type step struct {
	words []string
	block []step
	// source is the text of the block.
	source string
}

func parse(script string) []step {
	steps, rest := parseBlock(script)
	if rest != "" {
		die("a stray brace: " + rest)
	}
	return steps
}

// parseBlock reads steps up to a closing brace, with which the rest begins.
func parseBlock(text string) (steps []step, rest string) {
	var next step
	finish := func() {
		if len(next.words) > 0 {
			steps = append(steps, next)
		}
		next = step{}
	}
	for text != "" && text[0] != '}' {
		switch text[0] {
		case ' ', '\t':
			text = text[1:]
		case '\n', ';':
			finish()
			text = text[1:]
		case '{':
			if next.block, rest = parseBlock(text[1:]); rest == "" {
				die("an open brace: " + text)
			}
			next.source, text = text[1:len(text)-len(rest)], rest[1:]
		case '\'':
			var word string
			word, text, _ = strings.Cut(text[1:], "'")
			next.words = append(next.words, word)
		default:
			end := strings.IndexAny(text, " \t\n;{}")
			if end < 0 {
				end = len(text)
			}
			next.words, text = append(next.words, text[:end]), text[end:]
		}
	}
	finish()
	return steps, text
}
