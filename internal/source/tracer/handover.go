package tracer

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/keeper"
)

// maxTries keeps an event that crashes the agent from doing so for ever.
const maxTries = 8

// carriedOver are the globals that new programs take from the last ones.
var carriedOver = []string{bpfVarPodsInode, bpfVarPodsDev, bpfVarLayoutChanges, bpfVarStatsWanted, bpfVarFollowsMore}

// Handover is what lets a tracer go on where the last agent's stopped.
type Handover struct {
	// Parcel is what the keeper held. The tracer takes its own copies of the descriptors.
	Parcel keeper.Parcel
	// Saved says how far the checkpoint goes.
	Saved fact.Mark
	// PodsDir must be the same for both agents.
	PodsDir string
}

// note describes a parcel to the next agent, which may be of another release. Each number is a descriptor's place.
type note struct {
	Formats  formats
	Journal  int
	Maps     map[string]int
	Programs map[string]int
	Globals  map[string]span
}

// predecessor is the last agent's programs, which are still recording.
type predecessor struct {
	programSet
	journal *journal
	// shared are the maps that both agents' programs use.
	shared map[string]*ebpf.Map
}

// Parcel is all that a keeper must hold for the recording to go on. The caller closes it.
func (t *Tracer) Parcel() (parcel keeper.Parcel, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return parcel, os.ErrClosed
	}
	add := func(fd int) int {
		own, dupErr := dup(fd)
		parcel.FDs, err = append(parcel.FDs, own), errors.Join(err, dupErr)
		return len(parcel.FDs) - 1
	}
	n := note{
		Formats: t.formats, Journal: add(int(t.journal.file.Fd())), Globals: t.own.globals,
		Maps: map[string]int{}, Programs: map[string]int{},
	}
	for name, m := range t.collection.Maps {
		n.Maps[name] = add(m.FD())
	}
	for name, program := range t.collection.Programs {
		n.Programs[name] = add(program.FD())
	}
	for _, attached := range t.links {
		add(attached.FD())
	}
	if err == nil {
		parcel.Note, err = json.Marshal(n)
	}
	if err != nil {
		parcel.Close()
	}
	return parcel, err
}

func dup(fd int) (int, error) { return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }

// inherit opens the last agent's recording, or says why this tracer cannot go on with it.
func (h Handover) inherit(own formats) (_ *predecessor, err error) {
	var n note
	if len(h.Parcel.Note) == 0 {
		return nil, errors.New("no keeper held the last agent's programs")
	} else if err := json.Unmarshal(h.Parcel.Note, &n); err != nil {
		return nil, fmt.Errorf("the keeper's note is unreadable: %w", err)
	} else if name, differs := own.differsFrom(n.Formats); differs {
		return nil, fmt.Errorf("the last agent's programs differ in %s", name)
	}
	p, err := h.open(n, own)
	if err == nil {
		err = p.check(h.Saved)
	}
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// open returns something to close, even beside an error.
func (h Handover) open(n note, own formats) (p *predecessor, err error) {
	take := func(place int) int {
		if place < 0 || place >= len(h.Parcel.FDs) {
			return -1
		}
		fd, _ := dup(h.Parcel.FDs[place]) // whatever is given -1 says so
		return fd
	}
	p = &predecessor{
		programSet: programSet{globals: n.Globals, programs: map[string]*ebpf.Program{}},
		journal:    &journal{file: os.NewFile(uintptr(take(n.Journal)), "journal")}, shared: map[string]*ebpf.Map{},
	}
	for name, place := range n.Maps {
		if name == globalsMap {
			p.globalsMap, err = ebpf.NewMapFromFD(take(place))
		} else if own[mapPrefix+name] != "" && n.Formats[mapPrefix+name] != "" {
			p.shared[name], err = ebpf.NewMapFromFD(take(place))
		}
		if err != nil {
			return p, fmt.Errorf("open the map %s: %w", name, err)
		}
	}
	for name, place := range n.Programs {
		if p.programs[name], err = ebpf.NewProgramFromFD(take(place)); err != nil {
			return p, fmt.Errorf("open the program %s: %w", name, err)
		}
	}
	if p.globalsMap == nil || p.shared[bpfMapEvents] == nil {
		return p, errors.New("the keeper's note lacks the ring or the globals")
	}
	if p.memory, err = p.globalsMap.Memory(); err == nil {
		err = p.journal.readIndex()
	}
	return p, err
}

func (p *predecessor) check(saved fact.Mark) error {
	isSet := func(name string) bool { return slices.ContainsFunc(p.get(name), func(b byte) bool { return b != 0 }) }
	switch j := p.journal; {
	case isSet(bpfVarAgentPid):
		return errors.New("another agent with this state directory is still running")
	case !isSet(bpfVarReporting):
		return errors.New("the last agent ended while it was taking over")
	case j.Recording != saved.Recording || saved.Position < j.Start:
		return errors.New("the checkpoint is older than the events that were kept")
	case j.Tries >= maxTries:
		return fmt.Errorf("%d agents in a row ended before they saved these events", j.Tries)
	default:
		return nil
	}
}

func (p *predecessor) close() {
	if p.journal != nil {
		p.journal.file.Close()
	}
	p.globalsMap.Close()
	for _, m := range p.shared {
		m.Close()
	}
	for _, program := range p.programs {
		program.Close()
	}
}

// takeOver makes the tracer's programs report in place of p's. Both do for a moment, so that none is missed.
func (t *Tracer) takeOver(p *predecessor) error {
	saved := t.config.Handover.Saved
	t.journal, p.journal = p.journal, nil
	t.mark = saved
	t.journal.forgetLosses(saved)
	// A full ring has no room for the self-test.
	if err := t.setAside(func([]byte) {}); err != nil {
		return err
	}
	for _, name := range carriedOver {
		t.own.set(name, p.get(name))
	}
	t.own.set(bpfVarReporting, []byte{1})
	p.set(bpfVarReporting, []byte{0})

	last := lossReader{programSet: p.programSet, lossCounts: t.journal.Counts, table: p.shared[bpfMapLosses]}
	last.At = clock.Later(last.At, saved.At)
	if _, err := last.take(t.config.Clock, t.journal); err != nil {
		return err
	}
	t.unreported = slices.Clone(t.journal.Losses)
	t.journal.Tries++
	return nil
}

// Fresh says why the tracer has begun a new recording. It is nil if it goes on with the last agent's.
func (t *Tracer) Fresh() error { return t.fresh }

// Saved is told how far a checkpoint goes, once that is on disk.
func (t *Tracer) Saved(mark fact.Mark) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil
	}
	return t.journal.forget(mark)
}
