package checkpoint_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine"
	"github.com/mountsight/mountsight/internal/engine/checkpoint"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/pkg/api"
)

// busyNode is the fixture as the test reads it, without the code under test.
type busyNode struct {
	SavedAt time.Time
	Pods    map[string]struct {
		Name    string
		Volumes map[string]struct {
			Content   *fact.Content
			SwappedAt time.Time
		}
		Containers map[string]busyContainer
	}
}

type busyContainer struct {
	Name      string
	First     fact.ProcessID
	StartedAt time.Time
	Mounts    []fact.Mount
	Env       map[string]map[string]digest.Sum
	Uses      map[string]struct {
		Reads map[string]struct {
			Generation string
			File       fact.File
			At         time.Time
			Process    api.Process
		}
		Watchers map[int]struct{ Watches []fact.Watch }
	}
}

func readFixture[T any](t *testing.T, name string) (decoded T, data []byte) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	if err != nil {
		t.Fatal(err)
	}
	return decoded, data
}

func openBusyNode(t *testing.T) (busyNode, *checkpoint.Checkpoint) {
	t.Helper()
	node, data := readFixture[busyNode](t, "v1-busy.json")
	saved, err := checkpoint.Decode(data, noProcess)
	if err != nil {
		t.Fatal(err)
	}
	return node, saved
}

func TestVersion1KeepsEveryRead(t *testing.T) {
	node, saved := openBusyNode(t)
	reads := 0
	for uid, pod := range node.Pods {
		for id, old := range pod.Containers {
			c := saved.Pods[uid].Containers[id]
			if !maps.EqualFunc(old.Env, c.Env, maps.Equal) {
				t.Errorf("pod %s: its environment changed", pod.Name)
			}
			for volume, use := range old.Uses {
				for key, want := range use.Reads {
					reads++
					// A child that has gone read for the container's first process.
					holder := saved.Pods[uid].Flow.Trees[id].Processes[old.First.PID]
					got := holder.Has.Get(process.Slot{Volume: volume, Key: key})
					if got == nil {
						t.Fatalf("pod %s: the read of %s is lost", pod.Name, key)
					}
					sameVersion := got.Generation == want.Generation && got.File.Digest == want.File.Digest
					if !sameVersion || !got.At.Equal(want.At) || got.OpenedBy != want.Process {
						t.Errorf("pod %s, key %s: got %+v, want %+v", pod.Name, key, got, want)
					}
				}
			}
		}
	}
	if reads < 15 {
		t.Errorf("the fixture has only %d reads", reads)
	}
}

// scan is what the node would show of a container whose first process has gone on as it was.
func (c busyContainer) scan(id string) fact.ContainerScan {
	first := fact.ProcessScan{
		Process:   api.Process{PID: c.First.PID, Name: "sh"},
		Start:     c.First.Start,
		StartedAt: c.StartedAt,
	}
	for volume, use := range c.Uses {
		for key, read := range use.Reads {
			if read.Process.PID == first.PID {
				first.Name = read.Process.Name
			}
			for _, watch := range use.Watchers[first.PID].Watches {
				// Only an open descriptor keeps the watch on a replaced file alive.
				if watch.Key == key && watch.Generation == read.Generation {
					first.Held = append(first.Held,
						fact.HeldFile{Volume: volume, Generation: read.Generation, Key: key})
				}
			}
		}
		for _, watch := range use.Watchers[first.PID].Watches {
			watch.Volume = volume
			first.Watches, first.Instances = append(first.Watches, watch), []int{watch.FD}
		}
	}
	return fact.ContainerScan{
		ID: id, Name: c.Name, First: c.First, StartedAt: c.StartedAt, Infra: c.Name == "", Mounts: c.Mounts,
		Processes: []fact.ProcessScan{first},
	}
}

func upgradeVersion1(t *testing.T) *report.Snapshot {
	t.Helper()
	node, saved := openBusyNode(t)
	return upgrade(node, saved, func(_, id string, c busyContainer) fact.ContainerScan { return c.scan(id) })
}

// upgrade starts an agent on the checkpoint, and lets it scan the unchanged node for half a minute.
func upgrade(
	node busyNode, saved *checkpoint.Checkpoint, scanOf func(uid, id string, c busyContainer) fact.ContainerScan,
) *report.Snapshot {
	graces := model.Graces{
		Rearm:  2 * time.Second,
		Reload: 6 * time.Second,
		Sync:   3 * time.Minute,
		Settle: 5 * time.Second,
	}
	config := model.Config{Graces: graces, Traced: true, Observer: model.Unobserved{}}
	e := engine.New(config, node.SavedAt.Add(5*time.Second))
	e.Restore(saved.State, model.Interrupted)
	for range 15 {
		now := e.Model.Now.Add(2 * time.Second)
		e.Model.Now = now
		for uid, pod := range node.Pods {
			scan := &fact.PodScan{UID: uid, At: now, Name: pod.Name, HasLogs: true}
			for name, v := range pod.Volumes {
				kind := saved.Pods[uid].Volumes[name].Type
				scan.Volumes = append(scan.Volumes,
					fact.VolumeScan{Name: name, Type: kind, Content: v.Content, SwappedAt: v.SwappedAt})
			}
			for id, c := range pod.Containers {
				scan.Containers = append(scan.Containers, scanOf(uid, id, c))
			}
			e.Apply(scan)
		}
		e.Apply(fact.CaughtUp{At: now})
		e.Update()
	}
	return e.Snapshot(report.Request{Volumes: true, Details: true})
}

func describeFindings(findings []api.Finding) (lines []string) {
	// These rest on the API or on files that the fixture does not hold, and each start finds them anew.
	foundAnew := []api.Reason{api.OrphanedPod, api.SubPathStale, api.EnvStale}
	for _, f := range findings {
		// Nor does it hold what a subPath mount shows, which hides that key's reload finding.
		cutOff := f.Pod == "subpath" && f.Reason == api.ReloadMissed
		if !slices.Contains(foundAnew, f.Reason) && !cutOff {
			lines = append(lines, fmt.Sprintln(f.Pod, f.Container, f.Reason, f.Cause, f.Severity, f.Process))
		}
	}
	slices.Sort(lines)
	return lines
}

func findingsOf(s *report.Snapshot) (findings []api.Finding) {
	for _, f := range s.Findings {
		findings = append(findings, f.Finding)
	}
	return findings
}

func TestVersion1KeepsEveryFinding(t *testing.T) {
	before, _ := readFixture[api.FindingList](t, "v1-busy-findings.json")
	want, got := describeFindings(before.Items), describeFindings(findingsOf(upgradeVersion1(t)))
	if len(want) != 15 || !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func passes(volumes []api.Volume) (places []string) {
	for _, v := range volumes {
		for _, key := range v.Keys {
			for _, c := range key.Containers {
				if c.Read.State == api.OK && c.Container.State == api.OK && !c.ReadAt.IsZero() {
					places = append(places, fmt.Sprintln(v.Pod, v.Name, key.Name, c.Name, c.ReadAt.UTC()))
				}
			}
		}
	}
	slices.Sort(places)
	return places
}

func TestVersion1KeepsEveryPass(t *testing.T) {
	before, _ := readFixture[api.VolumeList](t, "v1-busy-volumes.json")
	want, got := passes(before.Items), passes(upgradeVersion1(t).Volumes)
	if len(want) == 0 || !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
