package engine_test

import (
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

// staticPod has one process, and one file that the node writes.
type staticPod struct {
	*enginetest.World
	site    fact.Site
	file    fact.LooseFile
	started time.Time
}

const staticUID = "0123456789abcdef0123456789abcdef"

var staticProcess = fact.ProcessID{PID: 7, Start: 1}

func newStaticPod() *staticPod {
	s := &staticPod{World: enginetest.New(enginetest.WithAPI)}
	s.site = fact.Site{Name: "etc-pki", Type: layout.Other, Origin: fact.Origin{Dev: 1, Path: "/etc/pki"}}
	s.write("one")
	s.Wait(time.Second)
	s.Node.Follow(staticUID)
	s.started = s.Now().Add(-500 * time.Millisecond)
	s.scan()
	return s
}

func (s *staticPod) write(content string) {
	now := s.Now()
	s.file = fact.LooseFile{Stamp: fact.Stamp{Inode: 5, Changed: now.UnixNano()}, ChangedAt: now, WrittenAt: now}
	s.file.Digest = enginetest.Key.Both([]byte(content)).Value
}

func (s *staticPod) open() {
	by := fact.Caller{At: s.Now(), Pod: staticUID, Container: "id", Start: 1, Top: staticProcess}
	by.Process = api.Process{PID: staticProcess.PID, Name: "server"}
	s.Deliver(fact.LooseOpened{Caller: by, Origin: fact.Origin{Dev: 1, Path: "/etc/pki/a.crt"}, Stamp: s.file.Stamp})
}

func (s *staticPod) scan() {
	s.Node.Query(staticUID)
	process := fact.ProcessScan{
		Process:   api.Process{PID: staticProcess.PID, Name: "server"},
		Start:     1,
		StartedAt: s.started,
	}
	s.Deliver(&fact.PodScan{
		UID: staticUID, At: s.Now(),
		Places: []fact.Place{{Site: s.site, Files: map[string]fact.LooseFile{"a.crt": s.file}}},
		Containers: []fact.ContainerScan{
			{
				ID:        "id",
				Name:      "server",
				First:     staticProcess,
				StartedAt: s.started,
				Processes: []fact.ProcessScan{process},
				Mounts:    []fact.Mount{{Volume: s.site.Name, Path: "/etc/pki", Loose: true}},
			},
		},
	})
	s.Deliver(fact.CaughtUp{At: s.Now()})
}

func (s *staticPod) require(t *testing.T, object string, read api.State) {
	t.Helper()
	if all := s.Snapshot().Deliveries; len(all) != 1 || all[0].Object != object || all[0].Hops.Read.State != read {
		t.Fatalf("want %s to be %s, have %+v", object, read, all)
	}
}

func TestAStaticPodsReadsOutlastTheComingAndGoingOfTheAPI(t *testing.T) {
	s := newStaticPod()
	s.open()
	s.scan()
	s.require(t, "file/etc-pki", api.OK)

	spec := &fact.PodSpec{Dir: staticUID, UID: "mirror", Name: "server-node"}
	spec.Containers = []fact.ContainerSpec{{Name: "server"}} // it has no ID yet
	s.Deliver(fact.PodSpecs{Present: []*fact.PodSpec{spec}})
	s.site.Name = "certs"
	s.write("two")
	s.scan()
	s.require(t, "file/certs", api.Pending)

	s.Deliver(fact.PodSpecs{Deleted: []*fact.PodSpec{spec}})
	s.site.Name = "etc-pki"
	s.scan()
	s.require(t, "file/certs", api.Pending)
	s.open()
	s.require(t, "file/certs", api.OK)
}

func TestALooseVersionThatNoScanReadIsUnknown(t *testing.T) {
	s := newStaticPod()
	s.write("two")
	s.open()
	s.write("one")
	s.scan()
	s.require(t, "file/etc-pki", api.Unknown)
}

func TestALostOpenOfALooseFileIsNoPass(t *testing.T) {
	s := newStaticPod()
	s.Deliver(fact.Lost{Via: fact.Busy, From: s.Now(), At: s.Now(), Streams: fact.LooseOpens, Container: "id"})
	s.write("two")
	s.scan()
	s.require(t, "file/etc-pki", api.Unknown)
}

// runc forks a container's first process inside its cgroup, and a busy agent can hear of that after a scan.
func TestAFirstProcessIsNoOutsiderWhenItsForkComesLate(t *testing.T) {
	s := newStaticPod()
	runc := fact.Caller{At: s.started, Pod: staticUID, Container: "id", Start: 1, Top: fact.ProcessID{PID: 6, Start: 1}}
	runc.Process = api.Process{PID: 6, Name: "runc:[1:CHILD]"}
	s.Deliver(fact.Forked{Caller: runc, Child: staticProcess})
	s.Deliver(fact.Exited{Caller: runc})
	s.open()
	s.scan()
	s.require(t, "file/etc-pki", api.OK)
}
