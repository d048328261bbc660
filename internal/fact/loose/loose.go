// Package loose decides which of the files that the kubelet does not write are followed. It does no I/O.
//
// What a container was seen to do counts most: it opened a file that another party had written whole. Names
// stand in where nothing was seen, and keep the agent out of what says itself that it is no configuration.
// They only choose what is looked at, and never make a verdict.
package loose

import (
	"path"
	"regexp"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// Limits. bpf/loose.h has the first two as well.
const (
	// MaxDepth counts the elements of a key.
	MaxDepth = 4
	MaxBytes = 1 << 20
	// MaxKeys bounds the keys of one site. A directory with more entries is crowded, and is not listed.
	MaxKeys = 64
)

// Signs are what speaks for or against a file.
type Signs struct {
	// Opened is set if a container has opened it and did not write it.
	Opened bool
	// Named is set if a process has it among its arguments, or if it is mounted by itself.
	Named bool
	// Listed is set if it was found by listing its directory, and Old if it was written before the agent could see that.
	Listed, Old bool
	Crowded     bool
}

var (
	credentialFile = regexp.MustCompile(
		`(?i)(\.(crt|cer|cert|der|pem|key|p12|pfx|jks|jwt)|kubeconfig|(^|[/._-])token)$`,
	)
	secretsVolume = regexp.MustCompile(`(?i)secret|cred|cert|tls|token|vault`)
	scratchDir    = regexp.MustCompile(`(?i)(^|[/._-])(logs?|caches?|te?mp|scratch|spool)($|[/._-])`)
	scratchFile   = regexp.MustCompile(
		`(?i)([/._-](log|pid|lock|te?mp|swp|cache|db|sqlite3?|wal|journal)|~)([.-][\d.-]+)?$`,
	)
)

// IsCredential guesses by a file's name.
func IsCredential(key string) bool { return credentialFile.MatchString(key) }

// HoldsSecret guesses by the names of a file and its volume.
func HoldsSecret(site *fact.Site, key string) bool {
	return IsCredential(key) || secretsVolume.MatchString(site.Name)
}

// OnlyCertificates says whether a site is a static pod's, of which no other file is followed.
func OnlyCertificates(site *fact.Site) bool { return site.Type == layout.Other && !site.Asked }

// Takes says whether a file is to be read.
func Takes(site *fact.Site, key string, signs Signs) bool {
	whole := site.Asked || site.Type == layout.CSI
	switch {
	case strings.Count(key, "/") >= MaxDepth:
		return false
	case OnlyCertificates(site):
		// A node's trusted roots are crowded.
		return path.Ext(key) != ".key" && (signs.Named || !signs.Crowded && (signs.Opened || IsCredential(key)))
	case IsCredential(key):
		return whole || signs.Opened || site.Shared && !scratchDir.MatchString(path.Dir(key))
	case whole && site.Type == layout.CSI:
		return true
	case signs.Crowded, isScratch(key):
		return false
	case whole:
		return true
	case scratchDir.MatchString(site.Name):
		return false
	default:
		return signs.Opened || signs.Listed && signs.Old && site.Shared && secretsVolume.MatchString(site.Name)
	}
}

func isScratch(key string) bool {
	dir, name := path.Split(key)
	// A secret is often named after its database, so "db" counts only as an extension.
	return scratchDir.MatchString(dir) || scratchFile.MatchString("/"+name) &&
		(!strings.HasSuffix(name, "db") || path.Ext(name) == ".db")
}
