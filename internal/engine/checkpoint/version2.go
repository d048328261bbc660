package checkpoint

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"path"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// format2 is frozen. It knew no forks, no failed look-ups, and only the copies that passed between containers.
type format2 struct {
	header
	Pods     map[string]pod2               `json:"pods"`
	Coverage *ledger                       `json:"coverage"`
	Projects map[string]map[string]project `json:"projects"`
	History  []api.Record                  `json:"history"`
}

type pod2 struct {
	podBase
	Containers    map[string]container2 `json:"containers"`
	Copies        map[string]copy2      `json:"copies"`
	CopiesDropped bool                  `json:"copiesDropped"`
}

type container2 struct {
	containerBase
	Processes map[int]process2 `json:"processes"`
	Uses      map[string]use2  `json:"uses"`
	// The reads of CopyReaders have the keys of pod2.Copies.
	CopyReaders map[int]reader2 `json:"copyReaders"`
}

type process2 struct {
	named
	Start     uint64    `json:"start"`
	StartedAt time.Time `json:"startedAt"`
	Parent    int       `json:"parent"`
	ExecAt    time.Time `json:"execAt"`
	Visitor   bool      `json:"visitor"`
}

type use2 struct {
	useBase
	Readers   map[int]reader2 `json:"readers"`
	FileStats stats2          `json:"fileStats"`
	LinkStats stats2          `json:"linkStats"`
}

type stats2 struct {
	Process named `json:"process"`
	Polls   bool  `json:"polls"`
}

type reader2 struct {
	Reads    map[string]read2    `json:"reads"`
	Listings map[string]opening2 `json:"listings"`
	Untold   bool                `json:"untold"`
}

type opening2 struct {
	At time.Time `json:"at"`
	By named     `json:"by"`
	// Via is "", "before-exec" or "child".
	Via    string `json:"via"`
	Unsure bool   `json:"unsure"`
}

type read2 struct {
	opening2
	Generation string    `json:"generation"`
	FirstAt    time.Time `json:"firstAt"`
	File       file      `json:"file"`
	StaleSince time.Time `json:"staleSince"`
	WasStale   struct {
		From time.Time `json:"from"`
		To   time.Time `json:"to"`
	} `json:"wasStale"`
	Habit  habit2    `json:"habit"`
	Denial *opening2 `json:"denial"`
}

type habit2 struct {
	LastOpen time.Time     `json:"lastOpen"`
	Again    bool          `json:"again"`
	Often    bool          `json:"often"`
	Period   time.Duration `json:"period"`
	Kept     time.Duration `json:"kept"`
}

type copy2 struct {
	Place struct {
		Dir  inode  `json:"dir"`
		Name string `json:"name"`
	} `json:"place"`
	Path       string    `json:"path"`
	Inode      uint64    `json:"inode"`
	Writer     string    `json:"writer"`
	WriterName string    `json:"writerName"`
	Process    named     `json:"process"`
	WrittenAt  time.Time `json:"writtenAt"`
	Sources    []source2 `json:"sources"`
	Opened     bool      `json:"opened"`
	Listed     bool      `json:"listed"`
	Partial    bool      `json:"partial"`
}

type source2 struct {
	Volume string `json:"volume"`
	Key    string `json:"key"`
	// Writes is oldest first.
	Writes []struct {
		At         time.Time `json:"at"`
		Generation string    `json:"generation"`
		File       file      `json:"file"`
	} `json:"writes"`
	Rewritten bool `json:"rewritten"`
}

// inOrder makes a migration come out the same each time.
func inOrder[K cmp.Ordered, V any](m map[K]V) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if !yield(key, m[key]) {
				return
			}
		}
	}
}

func (f *format2) migrate() *format3 {
	out := &format3{header: f.header, Pods: eachValue(f.Pods, pod2.migrate), Projects: f.Projects, History: f.History}
	if f.Coverage == nil {
		return out
	}
	gaps := func(gaps []gap) []gap { return each(gaps, migrateGap) }
	out.Coverage = &ledger{gaps(f.Coverage.Node), map[string][]gap{}, gaps(f.Coverage.Strangers)}
	maps.Copy(out.Coverage.Containers, eachValue(f.Coverage.Containers, gaps))
	// Where something had read, any process may have been handed that by a fork.
	for _, p := range f.Pods {
		for id, c := range p.Containers {
			if c.hasRead() {
				forks := gap{To: c.StartedAt.Add(2 * fact.Tick), Streams: processesBit, Cause: "not-running"}
				out.Coverage.Containers[id] = append([]gap{forks}, out.Coverage.Containers[id]...)
			}
		}
	}
	return out
}

// Bits of a gap's streams. Format 2 had the first four, with other meanings for the second and the fourth.
const (
	kubeletBit = 1 << iota
	opensBit
	watchesBit
	copiesBit
	writesBit
	processesBit
	lookupsBit
)

func migrateGap(g gap) gap {
	if g.Streams&copiesBit != 0 {
		g.Streams |= writesBit
	}
	if g.Streams&opensBit != 0 {
		g.Streams |= copiesBit | processesBit | lookupsBit
	}
	return g
}

func (c container2) hasRead() bool {
	for name, u := range c.Uses {
		if len(u.Readers) > 0 && !layout.IsServiceAccountVolume(name) {
			return true
		}
	}
	return len(c.CopyReaders) > 0
}

func (p pod2) migrate() pod {
	out := pod{
		podBase:    p.podBase,
		Containers: map[string]container{},
		Trees:      map[string]tree{},
		Forgetful:  p.CopiesDropped,
	}
	for id, c := range inOrder(p.Containers) {
		out.Containers[id] = container{containerBase: c.containerBase, Uses: eachValue(c.Uses, use2.migrate)}
		t := tree{Origin: c.First}
		for _, pid := range slices.Sorted(maps.Keys(c.Processes)) {
			t.Processes = append(t.Processes, p.migrateProcess(&out, c, c.Processes[pid]))
		}
		out.Trees[id] = t
	}
	for _, cp := range p.Copies {
		out.Copies = append(out.Copies, copied{
			writer:  cp.writer(),
			File:    inode{cp.Place.Dir.Dev, cp.Inode},
			Path:    cp.Path,
			Opened:  cp.Opened,
			Partial: cp.Partial,
			Has:     out.add(p.carried(cp, cp.WrittenAt)...),
		})
	}
	return out
}

func (p *pod) add(holdings ...holding) (places []int) {
	for _, h := range holdings {
		v := p.Volumes[h.Volume]
		isToken := v.Type == string(layout.Projected) && h.File.Credential != nil && h.File.Credential.Kind == "token"
		h.KubeletMade = isToken || v.Type == string(layout.DownwardAPI) || layout.IsServiceAccountVolume(h.Volume)
		places, p.Holdings = append(places, len(p.Holdings)), append(p.Holdings, h)
	}
	return places
}

// migrateProcess leaves ForkedBy empty, so that the first scan gives the process what its parent had.
func (p pod2) migrateProcess(out *pod, c container2, old process2) proc {
	out.Programs += 2
	now := proc{
		run: run{
			processID{old.PID, old.Start},
			out.Programs,
		},
		Name:      old.Name,
		StartedAt: old.StartedAt,
		Parent:    old.Parent,
		Origin:    c.First,
		ExecAt:    old.ExecAt,
	}
	if old.Visitor {
		now.Origin = now.processID
	}
	take := func(h holding, o opening2) {
		h.Taker, h.Via, h.At, h.Unsure, h.Versions = now.run, "open", o.At, o.Unsure, max(h.Versions, 1)
		h.LastOpen = cmp.Or(h.LastOpen, o.At)
		if o.Via == "child" {
			h.Via = "child"
		}
		if o.Via == "before-exec" || o.At.Before(old.ExecAt) {
			h.Taker.Program--
		}
		now.Has = append(now.Has, out.add(h)...)
	}
	// A later holding of a key takes the place of an earlier one, so the process's own reads come last.
	for id, read := range inOrder(c.CopyReaders[old.PID].Reads) {
		cp := p.Copies[id]
		for _, h := range p.carried(cp, read.At) {
			h.Copy = &passage{writer: cp.writer(), Dir: path.Dir(cp.Path), Name: cp.Place.Name, Size: math.MaxUint32}
			take(read.Habit.into(h), read.opening2)
		}
	}
	for volume, u := range c.Uses {
		for key, read := range u.Readers[old.PID].Reads {
			take(read.Habit.into(holding{
				Volume:     volume,
				Key:        key,
				Generation: read.Generation,
				File:       read.File,
				OpenedAt:   read.At,
				OpenedBy:   read.By,
				ReplacedAt: cmp.Or(read.WasStale.From, read.StaleSince),
			}), read.opening2)
		}
		for dir, listing := range u.Readers[old.PID].Listings {
			take(
				holding{Volume: volume, Key: dir, Kind: "listing", OpenedAt: listing.At, OpenedBy: listing.By},
				listing,
			)
		}
	}
	return now
}

func (cp copy2) writer() writer {
	return writer{Container: cp.Writer, ContainerName: cp.WriterName, Process: cp.Process, WrittenAt: cp.WrittenAt}
}

// carried is what a copy held at a time.
func (p pod2) carried(cp copy2, at time.Time) (holdings []holding) {
	for _, source := range cp.Sources {
		if len(source.Writes) == 0 {
			continue
		}
		write := source.Writes[0]
		for _, later := range source.Writes {
			if !later.At.After(at) {
				write = later
			}
		}
		h := holding{
			Volume:   source.Volume,
			OpenedAt: write.At,
			OpenedBy: cp.Process,
			At:       write.At,
			Via:      "open",
			Versions: 1,
		}
		if listing := h; cp.Listed {
			listing.Kind = "listing"
			holdings = append(holdings, listing)
		}
		h.Key, h.Generation, h.File = source.Key, write.Generation, write.File
		holdings = append(holdings, h)
	}
	return holdings
}

// into gives a holding counts from which the same habit follows. Format 2 kept only the conclusion.
func (old habit2) into(h holding) holding {
	h.LastOpen = old.LastOpen
	if old.Again {
		h.Versions = 2
	}
	if old.Often {
		h.Opens = repeats{First: old.LastOpen.Add(-old.Kept), Last: old.LastOpen, Opens: 8, Spaced: 1}
	}
	if old.Kept > 0 {
		h.Opens.Spaced, h.Opens.Gaps = 3, 7
	}
	if old.Period > 0 {
		h.Opens.Spaced, h.Opens.Gaps, h.Opens.Steady, h.Opens.Period = 8, 7, 6, old.Period
	}
	return h
}

func (old use2) migrate() use {
	out := use{
		useBase:   old.useBase,
		FileStats: old.FileStats.migrate(),
		LinkStats: old.LinkStats.migrate(),
		Failures:  map[string]failure{},
	}
	for pid, reader := range inOrder(old.Readers) {
		if reader.Untold {
			out.Unprompted = [2]int{pid, out.Unprompted[0]}
		}
		for key, read := range reader.Reads {
			if read.Denial != nil {
				out.Failures[key] = failure{At: read.Denial.At, By: read.Denial.By}
			}
		}
	}
	return out
}

func (old stats2) migrate() stats {
	if !old.Polls {
		return stats{}
	}
	// Only the length of time counts.
	first := time.Unix(0, 0).UTC()
	return stats{old.Process, repeats{First: first, Last: first.Add(time.Minute), Opens: 3, Spaced: 3}}
}
