//go:build linux

package random

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// plan is the shape of one pod's program. The key travels
//
//	/config/k -> upstream's copy -> the local copy -> the server -> its workers
//
// and all but the server may be left out. The plan does not know who ends up stale.
type plan struct {
	seed uint64
	// first is the key's first value. An empty value is an absent key.
	first  string
	secret bool
	// early starts the containers before the agent is known to have the volume.
	early bool

	upstream upstream
	local    local
	localDir string
	// kept makes the local copy only if there is none.
	kept bool

	launch launch
	load   load
	// listen is "tcp", "unix" or empty.
	listen  string
	workers int
	// lazy workers load the value themselves, and their master never does.
	lazy bool
	// signalled servers reload on SIGHUP from the helper, or else from the sidecar.
	signalled bool
	// bystander reads the key at each change, and serves nothing.
	bystander bool
	hostPID   bool

	changes []change
}

// upstream is the other container that copies the key to an emptyDir.
type upstream int

const (
	noUpstream upstream = iota
	byInit
	bySidecar
)

// local says who renews the copy that the server's container makes as it starts.
type local int

const (
	noLocal local = iota
	byNobody
	byHelper
	byServer
)

// launch is how the container's first process starts the server.
type launch int

const (
	execs launch = iota
	supervises
	daemonizes
)

// load is how the server comes by its first value.
type load int

const (
	opens load = iota
	fromChild
	fromLauncher
)

type reaction int

const (
	ignores reaction = iota
	reloads
	restarts
	// These need workers.
	keepsWorkers
	replacesOneWorker
	respawnsUnread
)

type change struct {
	// value may be the one before, and then only another key changes.
	value                        string
	upstreamRenews, localRenewed bool
	reaction                     reaction
}

type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func newPlan(seed uint64) plan {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	p := plan{
		seed: seed, first: "v1", secret: d.chance(15), early: d.chance(30),
		upstream: pick(d, noUpstream, noUpstream, noUpstream, noUpstream, byInit, bySidecar, bySidecar),
		local:    pick(d, noLocal, noLocal, noLocal, noLocal, byNobody, byHelper, byHelper, byServer),
		localDir: pick(d, "/tmp", "/etc", "/run", "/shared", "/shared"), kept: d.chance(35),
		launch: pick(d, execs, execs, supervises, daemonizes),
		load:   pick(d, opens, opens, opens, fromChild, fromLauncher),
		listen: pick(d, "tcp", "tcp", "unix", ""), workers: pick(d, 0, 0, 0, 1, 2, 3),
		signalled: d.chance(30), bystander: d.chance(20), hostPID: d.chance(25),
	}
	p.lazy = p.workers > 0 && p.load != fromLauncher && d.chance(30)
	if p.direct() && d.chance(25) {
		p.first = ""
	}
	p.keepVisible()
	p.addChanges(d)
	return p
}

func (p *plan) direct() bool { return p.upstream == noUpstream && p.local == noLocal }

// handed says whether the server got its first value from another process.
func (p *plan) handed() bool { return p.load != opens || p.launch == daemonizes && !p.lazy }

func (p *plan) sidecarSignals() bool { return p.signalled && p.local != byHelper }

// keepVisible leaves out the programs whose staleness nothing on the node could show.
func (p *plan) keepVisible() {
	// A child's new bytes would look like the way in which this server reloads.
	if p.local == byServer && p.handed() {
		p.local = byHelper
	}
	// Only a socket tells a worker, or a server that was handed its value, from an idle process.
	if p.listen == "" && (p.workers > 0 || p.handed() && (p.bystander || p.local == byHelper)) {
		p.listen = "tcp"
	}
	p.hostPID = p.hostPID || p.sidecarSignals()
}

func (p *plan) addChanges(d dice) {
	reactions := []reaction{ignores, ignores, reloads, reloads, reloads, reloads, reloads, restarts, restarts}
	if p.workers > 0 {
		reactions = append(reactions, keepsWorkers, replacesOneWorker, respawnsUnread)
	}
	values, masterAhead := []string{p.first}, false
	for i := range pick(d, 1, 1, 2, 2, 3) {
		before := values[i]
		c := change{fmt.Sprint("v", i+2), d.chance(85), d.chance(85), pick(d, reactions...)}
		switch {
		case d.chance(8):
			c.value = before
		case d.chance(10):
			c.value = pick(d, values...)
		case d.chance(8) && p.direct():
			c.value = ""
		}
		// An old value that comes back must not leave only a copier or a master behind.
		if c.value != before && slices.Contains(values, c.value) {
			c.upstreamRenews, c.localRenewed = true, true
			if masterAhead {
				c.reaction = reloads
			}
		}
		masterAhead = masterAhead || c.reaction == keepsWorkers
		values, p.changes = append(values, c.value), append(p.changes, c)
	}
}
