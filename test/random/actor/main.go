//go:build linux

// Command actor runs the script in its one argument. It holds one value, which it
// keeps over a fork and hands over an exec in $V. It knows nothing of the agent.
//
// Steps end at a newline or ";". A word may be in single quotes.
//
//	read PATH          take the file as the value, or nothing if it cannot be opened
//	look PATH          the same, but stat it first and open it only if it is there
//	create PATH        open the output, emptying it
//	append PATH        open the output, for appending
//	put [TEXT]         write the text or else the value to the output, and close it
//	print              write the value to stdout
//	rename FROM TO
//	mkdir PATH
//	missing PATH {..}  do the steps if there is no such file
//	fork {..}          start a child, and go on when it waits, execs or ends
//	worker {..}        the same, for a child that can be dismissed
//	run {..}           wait for a child to end
//	call {..}          the same, taking its stdout as the value
//	exec WORD... [{..}]  become a program; the steps are its last argument
//	setsid
//	listen tcp|unix
//	unlisten
//	connect            open a socket that stands for a client's connection
//	serve              say "serves PID VALUE"
//	work               wait to be dismissed, then say "retires PID"
//	dismiss N          end the N oldest workers
//	say WORD           say "WORD PID"
//	await NAME         wait for a line in the FIFO /ctl/NAME
//	pause              say "paused PID", and wait for a line in /ctl/pause
//	kill               send SIGHUP to the PID in the line last awaited
//	trap               catch SIGHUP from now on
//	hangup             wait for one
//	idle               wait for ever
//
// It speaks on stderr. A step that fails says "broken" and ends the process.
package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

func init() { runtime.LockOSThread() }

func main() {
	// No other thread may be in the allocator at a fork.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(-1)
	if len(os.Args) != 2 {
		die("want one script")
	}
	a := actor{value: os.Getenv("V"), output: none, listener: none, starter: none, dismissal: none}
	a.play(parse(os.Args[1]))
}
