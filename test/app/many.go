//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// openMatching returns how many files it opened.
func openMatching(pattern string) (opened int) {
	files, _ := filepath.Glob(pattern) // a bad pattern opens none, which the count shows
	for _, file := range files {
		if fd, err := unix.Open(file, unix.O_RDONLY, 0); err == nil {
			unix.Close(fd)
			opened++
		}
	}
	return opened
}

func openAll(a *app) { fmt.Println("opened", openMatching(a.file)) }

func readAll(a *app) {
	fmt.Println("opened", openMatching(filepath.Dir(a.file)+"/..data/*"))
	a.read()
}

func readAllOnSwap(a *app, e event) {
	if e.isSwap() {
		readAll(a)
	}
}

func exitOnSwap(_ *app, e event) {
	if e.isSwap() {
		os.Exit(1)
	}
}

func renameBurst(a *app) {
	if a.calls++; a.calls%burstsPerSecond == 1 {
		fmt.Println("calls", a.calls)
	}
	for range a.rate / burstsPerSecond {
		_ = unix.Rename(a.file, a.file+".other") // failed calls make events too
	}
}
