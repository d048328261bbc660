//go:build linux

package main

import (
	"os"
	"os/signal"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

type actor struct {
	value, awaited   string
	output, listener uintptr
	// starter is closed to let the parent go on, and dismissal is where a worker hears of its end.
	starter, dismissal uintptr
	workers            []worker
	hangups            chan os.Signal
}

type worker struct{ pid, dismissal uintptr }

var hangupSet uint64 = 1 << (unix.SIGHUP - 1)

func (a *actor) play(steps []step) {
	for _, s := range steps {
		if !a.fileStep(s) && !a.processStep(s) && !a.serverStep(s) {
			die("unknown step " + s.words[0])
		}
	}
}

func (s step) word(i int) string {
	if i >= len(s.words) {
		die(s.words[0] + " lacks a word")
	}
	return s.words[i]
}

func (a *actor) fileStep(s step) bool {
	switch s.words[0] {
	case "read", "look":
		a.value = ""
		if s.words[0] == "look" && !exists(s.word(1)) {
			break
		}
		if fd := open(s.word(1), unix.O_RDONLY); fd != none {
			a.value = drain(fd)
		}
	case "create":
		a.output = open(s.word(1), unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	case "append":
		a.output = open(s.word(1), unix.O_WRONLY|unix.O_CREAT|unix.O_APPEND)
	case "put":
		text := a.value
		if len(s.words) > 1 {
			text = s.words[1] + " " // a shell's read takes only one line
		}
		write(a.output, text)
		release(&a.output)
	case "print":
		write(1, a.value)
	case "rename":
		must(unix.SYS_RENAMEAT2, cwd, uintptr(cString(s.word(1))), cwd, uintptr(cString(s.word(2))))
	case "mkdir":
		must(unix.SYS_MKDIRAT, cwd, uintptr(cString(s.word(1))), 0o755)
	case "missing":
		if !exists(s.word(1)) {
			a.play(s.block)
		}
	default:
		return false
	}
	return true
}

func (a *actor) processStep(s step) bool {
	switch s.words[0] {
	case "fork":
		a.start(s.block, none)
	case "worker":
		from, to := pipe()
		a.workers = append(a.workers, worker{a.start(s.block, from), to})
		release(&from)
	case "run":
		must(unix.SYS_WAIT4, a.child(s.block, func() {}))
	case "call":
		from, to := pipe()
		pid := a.child(s.block, func() { must(unix.SYS_DUP3, to, 1) })
		release(&to)
		a.value = drain(from)
		must(unix.SYS_WAIT4, pid)
	case "exec":
		argv := s.words[1:]
		if s.source != "" {
			argv = append(argv, s.source)
		}
		must(unix.SYS_EXECVE, uintptr(cString(s.word(1))), uintptr(cStrings(argv...)),
			uintptr(cStrings("PATH=/usr/bin:/bin", "GOMAXPROCS=1", "V="+a.value)))
	case "setsid":
		must(unix.SYS_SETSID)
	case "kill":
		must(unix.SYS_KILL, number(a.awaited), uintptr(unix.SIGHUP))
	case "trap":
		a.trap()
	case "hangup":
		a.hangup()
	case "await":
		release(&a.starter)
		a.awaited = line(s.word(1))
	case "pause":
		say("paused", "")
		line("pause")
	case "idle":
		release(&a.starter)
		must(unix.SYS_PPOLL)
	default:
		return false
	}
	return true
}

func (a *actor) serverStep(s step) bool {
	switch s.words[0] {
	case "listen":
		a.listener = listen(s.word(1))
	case "connect":
		must(unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, 0)
	case "unlisten":
		release(&a.listener)
	case "serve":
		say("serves", strings.Join(strings.Fields(a.value), " "))
	case "work":
		release(&a.starter)
		readSome(a.dismissal)
		say("retires", "")
	case "dismiss":
		for range number(s.word(1)) {
			oldest := a.workers[0]
			a.workers = a.workers[1:]
			write(oldest.dismissal, "\n")
			must(unix.SYS_WAIT4, oldest.pid)
			release(&oldest.dismissal)
		}
	case "say":
		say(s.word(1), "")
	default:
		return false
	}
	return true
}

// child forks a process that prepares itself, plays the steps and exits.
func (a *actor) child(steps []step, prepare func()) uintptr {
	pid := fork()
	if pid == 0 {
		release(&a.starter)
		prepare()
		a.play(steps)
		exit(0)
	}
	return pid
}

// start returns once the child is at rest, which keeps the order of steps fixed.
func (a *actor) start(steps []step, dismissal uintptr) uintptr {
	from, to := pipe()
	pid := a.child(steps, func() {
		release(&from)
		a.starter, a.dismissal = to, dismissal
	})
	release(&to)
	drain(from)
	return pid
}

func (a *actor) trap() {
	if forked {
		must(unix.SYS_RT_SIGPROCMASK, unix.SIG_BLOCK, uintptr(unsafe.Pointer(&hangupSet)), 0, 8)
		return
	}
	a.hangups = make(chan os.Signal, 1)
	signal.Notify(a.hangups, unix.SIGHUP)
}

func (a *actor) hangup() {
	release(&a.starter)
	if forked {
		must(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&hangupSet)), 0, 0, 8)
		return
	}
	<-a.hangups
}

func line(name string) string {
	fd := open("/ctl/"+name, unix.O_RDONLY)
	defer release(&fd)
	return strings.TrimSpace(readSome(fd))
}

func number(word string) uintptr {
	n, err := strconv.Atoi(word)
	if err != nil || n < 1 {
		die("want a positive number, have " + word)
	}
	return uintptr(n)
}
