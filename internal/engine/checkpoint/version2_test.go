package checkpoint_test

import (
	"fmt"
	"maps"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/checkpoint"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/pkg/api"
)

// busyNode2 is what format 2 has beyond a busyNode, read without the code under test.
type busyNode2 struct {
	History []api.Record
	Pods    map[string]struct {
		Name       string
		Copies     map[string]busyCopy
		Containers map[string]struct {
			CopyReaders map[int]busyReader
			Uses        map[string]struct {
				Readers  map[int]busyReader
				Watchers map[int]struct {
					Watches []fact.Watch
					Loss    *struct{ Watch fact.Watch }
				}
			}
		}
	}
}

type busyReader struct{ Reads, Listings map[string]busyRead }

type busyRead struct {
	At         time.Time
	By         api.Process
	Generation string
	File       fact.File
}

type busyCopy struct {
	Place   struct{ Dir fact.Inode }
	Path    string
	Inode   uint64
	Sources []struct {
		Volume, Key string
		Writes      []busyRead
	}
}

func openVersion2(t *testing.T) (busyNode2, *checkpoint.Checkpoint) {
	t.Helper()
	node, data := readFixture[busyNode2](t, "v2-busy.json")
	saved, err := checkpoint.Decode(data, noProcess)
	if err != nil {
		t.Fatal(err)
	}
	return node, saved
}

func (r busyRead) isVersionOf(h *process.Holding) bool {
	return h != nil && h.Generation == r.Generation && h.File.Digest == r.File.Digest
}

func TestVersion2KeepsEveryReadListingAndWatch(t *testing.T) {
	node, saved := openVersion2(t)
	counts := map[string]int{}
	for uid, pod := range node.Pods {
		kept := func(what string, is bool) {
			if counts[what]++; !is {
				t.Errorf("pod %s: a %s is lost or changed", pod.Name, what)
			}
		}
		for id, c := range pod.Containers {
			for volume, use := range c.Uses {
				for pid, reader := range use.Readers {
					has := &saved.Pods[uid].Flow.Trees[id].Processes[pid].Has
					for key, want := range reader.Reads {
						h := has.Get(process.Slot{Volume: volume, Key: key})
						kept("read", want.isVersionOf(h) && h.At.Equal(want.At) && h.OpenedBy == want.By)
					}
					for dir, want := range reader.Listings {
						h := has.Get(process.Slot{Volume: volume, Key: dir, Kind: process.Listing})
						kept("listing", h != nil && h.At.Equal(want.At) && h.OpenedBy == want.By)
					}
				}
				for pid, want := range use.Watchers {
					got := saved.Pods[uid].Containers[id].Uses[volume].Watchers[pid]
					for i, watch := range want.Watches {
						kept("watch", got.Watches[i].Watch == watch)
					}
					if want.Loss != nil {
						kept("lost watch", got.Loss != nil && got.Loss.Watch == want.Loss.Watch)
					}
				}
			}
		}
	}
	if len(counts) != 4 || counts["read"] < 40 {
		t.Errorf("the fixture has only %v", counts)
	}
}

func TestVersion2KeepsEveryCopy(t *testing.T) {
	node, saved := openVersion2(t)
	opens := 0
	for uid, pod := range node.Pods {
		flow := saved.Pods[uid].Flow
		for name, want := range pod.Copies {
			got := flow.Copies[fact.Inode{Dev: want.Place.Dir.Dev, Number: want.Inode}]
			for _, source := range want.Sources {
				slot := process.Slot{Volume: source.Volume, Key: source.Key}
				if got == nil || got.Path != want.Path ||
					!source.Writes[len(source.Writes)-1].isVersionOf(got.Has.Get(slot)) {
					t.Errorf("pod %s: the copy is %+v", pod.Name, got)
				}
				for id, c := range pod.Containers {
					for pid, reader := range c.CopyReaders {
						// Format 2 named the version of a copy by the time of its write.
						open, h := reader.Reads[name], flow.Trees[id].Processes[pid].Has.Get(slot)
						write := slices.IndexFunc(source.Writes,
							func(w busyRead) bool { return w.At.Format(time.RFC3339Nano) == open.Generation })
						if opens++; !source.Writes[write].isVersionOf(h) || h.Copy == nil || !h.At.Equal(open.At) {
							t.Errorf("pod %s: the copy's reader has %+v", pod.Name, h)
						}
					}
				}
			}
		}
	}
	if opens < 3 {
		t.Errorf("the fixture has only %d opens of copies", opens)
	}
}

func TestVersion2KeepsItsHistory(t *testing.T) {
	node, saved := openVersion2(t)
	if len(node.History) != 106 || !reflect.DeepEqual(saved.History, node.History) {
		t.Errorf("got %d records of %d, or other ones", len(saved.History), len(node.History))
	}
}

// busyProcesses returns each container's processes, as they were on the node.
func busyProcesses(t *testing.T) map[string][]fact.ProcessScan {
	t.Helper()
	table, err := os.ReadFile("testdata/v2-busy-processes.txt")
	if err != nil {
		t.Fatal(err)
	}
	containers, names := map[string][]fact.ProcessScan{}, map[int]string{}
	for _, line := range slices.Collect(strings.Lines(string(table)))[1:] {
		var p fact.ProcessScan
		var id string
		if _, err := fmt.Sscan(line, &p.PID, &p.Parent, &p.Start, &p.Name, &id, &p.Listens); err != nil {
			t.Fatal(err)
		}
		names[p.PID], p.Execed, p.Sockets, p.OnNetwork = p.Name, names[p.Parent] != p.Name, p.Listens, p.Listens
		if !fact.IsWrapper(p.Name) {
			p.Writes = math.MaxUint64
		}
		containers[id] = append(containers[id], p)
	}
	return containers
}

func upgradeVersion2(t *testing.T) *report.Snapshot {
	t.Helper()
	node, _ := readFixture[busyNode](t, "v2-busy.json")
	details, saved := openVersion2(t)
	processes := busyProcesses(t)
	return upgrade(node, saved, func(uid, id string, c busyContainer) fact.ContainerScan {
		scan := fact.ContainerScan{
			ID: id, Name: c.Name, First: c.First, StartedAt: c.StartedAt, Infra: c.Name == "", Mounts: c.Mounts,
		}
		for _, p := range processes[id] {
			p.StartedAt = c.StartedAt.Add(time.Duration(p.Start-c.First.Start) * fact.Tick)
			for volume, use := range details.Pods[uid].Containers[id].Uses {
				for _, watch := range use.Watchers[p.PID].Watches {
					watch.Volume = volume
					p.Watches, p.Instances = append(p.Watches, watch), []int{watch.FD}
					// Only an open descriptor keeps the watch on a replaced file alive.
					if read, has := use.Readers[p.PID].Reads[watch.Key]; has && read.Generation == watch.Generation {
						p.Held = append(
							p.Held,
							fact.HeldFile{Volume: volume, Generation: read.Generation, Key: watch.Key},
						)
					}
				}
			}
			scan.Processes = append(scan.Processes, p)
		}
		return scan
	})
}

// without returns the lines that another list lacks.
func without(lines, other []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(other, line) })
}

func TestVersion2KeepsEveryFinding(t *testing.T) {
	before, _ := readFixture[api.FindingList](t, "v2-busy-findings.json")
	// That agent blamed the shell. Its child, which was handed the old value, is the one that uses it.
	for i, f := range before.Items {
		if f.Pod == "child-read" {
			before.Items[i].Process = &api.Process{PID: 3893, Name: "app"}
		}
	}
	want, got := describeFindings(before.Items), describeFindings(findingsOf(upgradeVersion2(t)))
	if len(want) != 26 || !slices.Equal(got, want) {
		t.Errorf("of %d, lost\n%s\nand gained\n%s", len(want), without(want, got), without(got, want))
	}
}

func TestVersion2KeepsEveryPass(t *testing.T) {
	states := func(volumes []api.Volume) map[string]api.Hop {
		hops := map[string]api.Hop{}
		for _, v := range volumes {
			for _, key := range v.Keys {
				for _, c := range key.Containers {
					hops[strings.Join([]string{v.Pod, v.Name, key.Name, c.Name}, " ")] = c.Read
				}
			}
		}
		return hops
	}
	before, _ := readFixture[api.VolumeList](t, "v2-busy-volumes.json")
	after := upgradeVersion2(t).Volumes
	// Its workers have an old version by their forks, which format 2 did not see.
	const rejected = "nginx-rejected config key app"
	old, now := states(before.Items), states(after)
	// The container does not mount the volume, and its copy is of another key. So it is no longer listed for this one.
	const unlisted = "init-copy config other app"
	if _, listed := now[unlisted]; !listed {
		delete(old, unlisted)
	}
	for _, place := range slices.Sorted(maps.Keys(old)) {
		if want := old[place].Crossed() && place != rejected; now[place].Crossed() != want {
			t.Errorf("%s: was %+v, is %+v", place, old[place], now[place])
		}
	}
	// The loop ran once more between the agent's answer and its checkpoint.
	for _, v := range before.Items {
		for _, key := range v.Keys {
			if v.Pod == "cat-loop" && key.Name == "key" {
				key.Containers[0].ReadAt = time.Date(2026, 12, 30, 0, 15, 17, 713460369, time.UTC)
			}
		}
	}
	want := slices.DeleteFunc(passes(before.Items), func(line string) bool { return strings.HasPrefix(line, rejected) })
	if lost := without(want, passes(after)); len(want) == 0 || len(lost) > 0 {
		t.Errorf("of %d passes, these are lost or have another time:\n%s", len(want), lost)
	}
}
