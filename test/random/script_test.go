//go:build linux

package random

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

const (
	keyPath      = "/config/k"
	upstreamPath = "/shared/upstream"
)

// program is a plan as the actor's scripts. Its fast and slow forms differ only in pauses.
type program struct {
	plan
	slow bool
	// init and sidecar are empty if the pod has no such container.
	init, sidecar script
	// runs has one script for each start of the server's container.
	runs []script
	// doubt says why the agent may hold this program even when it is current. Without one it is healthy.
	doubt string

	dice
	serverName string
}

type script struct{ name, text string }

func (s script) command() []string { return []string{"/opt/" + s.name, s.text} }

func steps(list ...string) string {
	return strings.Join(slices.DeleteFunc(list, func(s string) bool { return s == "" }), "\n")
}

func block(head string, list ...string) string {
	body := steps(list...)
	if !strings.Contains(body, "\n") {
		return head + " { " + body + " }"
	}
	return head + " {\n  " + strings.ReplaceAll(body, "\n", "\n  ") + "\n}"
}

func when(condition bool, step string) string {
	if condition {
		return step
	}
	return ""
}

func shell(command string) string { return "exec /bin/sh -c '" + command + "'" }

func newProgram(seed uint64, slow bool) *program {
	p := &program{plan: newPlan(seed), slow: slow, dice: dice{rand.New(rand.NewPCG(seed, 2))}}
	p.serverName = pick(p.dice, serverNames...)
	switch p.upstream {
	case byInit:
		p.init = script{pick(p.dice, toolNames...), steps(p.copy(keyPath, upstreamPath), "say done")}
	case bySidecar:
		p.sidecar = p.sidecarScript(p.copy(keyPath, upstreamPath))
	}
	if p.sidecarSignals() && p.upstream != bySidecar {
		p.sidecar = p.sidecarScript("")
	}
	start := 0
	for i, c := range p.changes {
		if c.reaction == restarts {
			p.runs, start = append(p.runs, p.container(p.changes[start:i])), i+1
		}
	}
	p.runs = append(p.runs, p.container(p.changes[start:]))
	return p
}

func (p *program) String() string {
	text := fmt.Sprintf("the key begins as %q; hostPID %t\n", p.first, p.hostPID)
	for i, s := range append([]script{p.init, p.sidecar}, p.runs...) {
		if s.text != "" {
			text += block([]string{"init", "sidecar", "app", "app again"}[min(i, 3)]+": /opt/"+s.name, s.text) + "\n"
		}
	}
	return text
}

// No pause may come between a server's getting new bytes and its serving them.
func (p *program) pause() string { return when(p.slow, "pause") }

func (p *program) shellPause() string { return when(p.slow, "echo paused >&2; read _ </ctl/pause; ") }

func (p *program) tool() string { return "exec /opt/" + pick(p.dice, toolNames...) }

// cued says whether the server is told of a change.
func (p *program) cued(c change) bool {
	return c.reaction != restarts && (c.reaction != ignores || p.local == byServer && c.localRenewed)
}

// source is what the local copy is made from, and file what the server takes.
func (p *program) source() string {
	if p.upstream == noUpstream {
		return keyPath
	}
	return upstreamPath
}

func (p *program) file() string {
	if p.local == noLocal {
		return p.source()
	}
	return p.localDir + "/conf"
}

// copy returns steps that make one file from another, in this process or below it.
func (p *program) copy(from, to string) string {
	if p.chance(55) {
		return block("run", shell(p.shellCopy(from, to)))
	}
	read := "read " + from
	if p.chance(25) {
		read = block("call", "exec /bin/cat "+from)
	}
	body := pick(p.dice,
		steps(read, p.pause(), "create "+to, "put"),
		steps("create "+to, p.pause(), read, p.pause(), "put"),
		steps(read, "create "+to+".new", "put", p.pause(), "rename "+to+".new "+to),
		steps("create "+to, "put header", read, p.pause(), "append "+to, "put"),
		steps(read, p.pause(), block("run", "create "+to, "put")),
		steps(read, p.pause(), block("run", block(p.tool(), "create "+to, p.pause(), "put"))),
	)
	return pick(p.dice, body, block("run", body), block("run", block(p.tool(), body)))
}

func (p *program) shellCopy(from, to string) string {
	command := pick(p.dice,
		"cp FROM TO; PAUSE:",
		"cat FROM >TO; PAUSE:",
		"sed s/^/value=/ FROM >TO; PAUSE:",
		"cp FROM TO.new; PAUSEmv TO.new TO",
		"cp FROM TO; PAUSEsed -i s/^/value=/ TO",
		"cat FROM | sed s/^/value=/ >TO; PAUSE:",
		"cat FROM | (PAUSEsed s/^/value=/) | cat >TO.new; mv TO.new TO",
		`x=$(cat FROM); PAUSEecho "$x" >TO`,
		`while read l; do x=$l; done <FROM; PAUSEecho "$x" >TO`,
		"(PAUSEcat FROM) >TO",
		"printf header= >TO; PAUSEcat FROM >>TO",
		"cat FROM >>TO; PAUSE:",
	)
	if strings.HasPrefix(command, "cat FROM >>") {
		p.doubt = "a copy keeps its old values: the shell's read takes the first, and other readers the last"
	}
	return strings.NewReplacer("FROM", from, "TO", to, "PAUSE", p.shellPause()).Replace(command)
}

func (p *program) sidecarScript(copying string) script {
	list := []string{copying, "say done"}
	for _, c := range p.changes {
		if copying != "" && c.upstreamRenews {
			list = append(list, "await sidecar", copying, "say done")
		}
		list = append(list, when(p.sidecarSignals() && p.cued(c), "await sidecar; kill"))
	}
	return script{pick(p.dice, toolNames...), steps(append(list, "idle")...)}
}

// container is one run of the server's container, which lives through these changes.
func (p *program) container(changes []change) script {
	var copying, firstCopy string
	if p.local != noLocal {
		copying = p.copy(p.source(), p.file())
		firstCopy = copying
		// A launcher that stays would be a reader like any other.
		if p.launch != execs {
			firstCopy = block("run", copying)
		}
		if p.kept {
			firstCopy = block("missing "+p.file(), firstCopy)
		}
	}
	helper := p.helper(copying, changes)
	before := steps(when(p.localDir != "/shared", "mkdir "+p.localDir), p.bystanding(changes),
		pick(p.dice, steps(helper, firstCopy), steps(firstCopy, helper)), p.pause())
	return script{pick(p.dice, launcherNames...), steps(before, p.launcher(p.server(copying, changes)))}
}

func (p *program) helper(copying string, changes []change) string {
	if p.local != byHelper {
		return ""
	}
	var list []string
	for _, c := range changes {
		if c.localRenewed {
			list = append(list, "await helper", copying, "say done")
		}
		list = append(list, when(p.signalled && p.cued(c), "await helper; kill"))
	}
	list = append(list, "idle")
	return block("fork", pick(p.dice, steps(list...), block(p.tool(), list...)))
}

func (p *program) bystanding(changes []change) string {
	if !p.bystander {
		return ""
	}
	look := pick(p.dice, "read "+keyPath, "call { exec /bin/cat "+keyPath+" }",
		block("run", shell("md5sum "+keyPath+" >/checksum")))
	list := []string{look}
	for range changes {
		list = append(list, "await bystander", look, "say done")
	}
	return block("fork", append(list, "idle")...)
}

func (p *program) launcher(server string) string {
	path := "/opt/" + p.serverName
	start := pick(p.dice, block("exec "+path, server), block(shell("exec "+path+` "$0"`), server))
	if p.load == fromLauncher {
		take := pick(p.dice, "V=$(cat FILE); PAUSE", "read V <FILE; PAUSE", "V=$(read x <FILE; PAUSEecho $x); ",
			"V=$(cat FILE | sed s/^/value=/); PAUSE")
		take = strings.NewReplacer("FILE", p.file(), "PAUSE", p.shellPause()).Replace(take)
		start = pick(p.dice, steps("read "+p.file(), p.pause(), start),
			block(shell("V=; "+take+"exec "+path+` "$0"`), server))
	}
	switch p.launch {
	case supervises:
		return pick(p.dice, block("run", start), steps(block("fork", start), "idle"))
	case daemonizes:
		rest := pick(p.dice, "exec /bin/sleep inf", "exec /usr/bin/tail -f /dev/null", "idle")
		return steps(block("run", start), rest)
	default:
		return start
	}
}

// loading returns the steps by which the server takes the file.
func (p *program) loading() string {
	file := p.file()
	if p.load != fromChild {
		return pick(p.dice, "read ", "read ", "look ") + file
	}
	// Without a socket, nothing shows that the waiting parent matters more than its child.
	pause := when(p.listen != "", p.pause())
	return block("call", pick(p.dice,
		"exec /bin/cat "+file,
		steps("read "+file, pause, "print"),
		block(p.tool(), "read "+file, pause, "print"),
		steps(block("call", "read "+file, "print"), pause, "print"),
		shell("cat "+file+" | sed s/^/value=/"),
	))
}

func (p *program) server(copying string, changes []change) string {
	loading := p.loading()
	first, listen := when(p.load != fromLauncher && !p.lazy, loading), when(p.listen != "", "listen "+p.listen)
	setUp := pick(p.dice, steps(first, p.pause(), listen), steps(listen, first, p.pause()))
	serving := "serve"
	if p.workers > 0 {
		serving = steps(slices.Repeat([]string{p.worker(loading)}, p.workers)...)
	}
	life := steps(p.idleChild(), when(p.signalled, "trap"), serving, "say server", "say done",
		p.reactions(loading, copying, changes))
	if p.launch != daemonizes {
		return steps(setUp, life)
	}
	return steps(setUp, block("fork", "setsid", pick(p.dice, life, block("fork", life))))
}

func (p *program) worker(loading string) string {
	return block("worker", when(p.lazy, loading), "serve; work")
}

// idleChild has the first value for ever, and serves nobody.
func (p *program) idleChild() string {
	switch p.IntN(20) {
	case 0, 1:
		return "fork { unlisten; idle }"
	case 2, 3:
		return "fork { unlisten; append " + p.localDir + "/log; put started; append " + p.localDir + "/log; idle }"
	case 4, 5:
		return "fork { exec /bin/sleep inf }"
	case 6:
		if p.listen != "" {
			p.doubt = "an idle child keeps the listening socket"
		}
		return "fork { idle }"
	default:
		return ""
	}
}

func (p *program) reactions(loading, copying string, changes []change) string {
	if len(changes) == 0 {
		return "idle"
	}
	c, rest := changes[0], p.reactions(loading, copying, changes[1:])
	if !p.cued(c) {
		return rest
	}
	cue := "await server"
	if p.signalled {
		cue = "hangup"
	}
	begin := steps(cue, when(p.local == byServer && c.localRenewed, block("run", copying)), p.pause())
	if c.reaction == reloads && p.workers == 0 && p.chance(20) {
		return steps(begin, block("exec /opt/"+p.serverName, when(p.listen != "", "listen "+p.listen),
			when(p.signalled, "trap"), loading, "serve", "say done", rest))
	}
	return steps(begin, p.reaction(loading, c.reaction), "say done", rest)
}

func (p *program) reaction(loading string, r reaction) string {
	if r == ignores {
		return ""
	}
	if p.workers == 0 {
		return steps(loading, "serve")
	}
	reread, count := when(!p.lazy && r != respawnsUnread, loading), p.workers
	switch r {
	case keepsWorkers:
		return reread
	case replacesOneWorker:
		count = 1
	}
	fresh, dismiss := steps(slices.Repeat([]string{p.worker(loading)}, count)...), fmt.Sprint("dismiss ", count)
	return steps(reread, p.pause(), pick(p.dice, steps(fresh, p.pause(), dismiss), steps(dismiss, fresh)))
}
