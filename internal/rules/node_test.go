package rules_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/pkg/api"
)

const id = 1048577

func (s scene) quotaCall(v *enginetest.Volume, project uint32, errno syscall.Errno) {
	path, _ := layout.Parse(v.Dir())
	if errno == 0 {
		v.ProjectID = project
	}
	s.Send(
		fact.QuotaCall{
			At:        s.Now(),
			Process:   api.Process{PID: 55, Name: "xfs_quota"},
			Operation: fact.SetProject,
			Path:      path,
			ID:        project,
			Errno:     errno,
		},
	)
	s.Look()
}

func (s scene) record(v *enginetest.Volume, project uint32) {
	s.Records.HasProjects = true
	s.Records.Dirs = append(s.Records.Dirs,
		fact.ProjectEntry{Line: len(s.Records.Dirs) + 1, ID: project, Name: v.Dir()})
}

func TestQuotaOwnerConflict(t *testing.T) {
	share := func(s scene) *enginetest.Volume {
		other := s.AddPod("other").AddVolume("data", first)
		s.quotaCall(s.v, id, 0)
		s.quotaCall(other, id, 0)
		return other
	}
	run(t, []row{
		{
			name: "on disk",
			play: func(s scene) { share(s) },
			want: "QuotaOwnerConflict/SharedProjectID",
			says: "ns/other, set by xfs_quota (pid 55) and volume conf of pod ns/web",
		},
		{
			name: "in the file",
			play: func(s scene) { s.record(s.v, id); s.record(s.AddPod("other").AddVolume("data", first), id) },
			want: "QuotaOwnerConflict/SharedProjectID",
		},
		{
			name: "reassigned",
			play: func(s scene) { s.record(s.v, id); s.quotaCall(s.v, id, 0); s.quotaCall(s.v, 7, 0) },
			want: "QuotaOwnerConflict/Reassigned",
			says: "from 1048577 to 7",
		},
		{name: "mended with a new ID", play: func(s scene) { s.quotaCall(share(s), 7, 0) }},
		{
			name: "set back",
			play: func(s scene) { s.quotaCall(s.v, id, 0); s.quotaCall(s.v, 7, 0); s.quotaCall(s.v, id, 0) },
		},
		{name: "teardown repeats the ID", play: func(s scene) { s.quotaCall(s.v, id, 0); s.quotaCall(s.v, id, 0) }},
		{name: "two filesystems", play: func(s scene) { share(s).Root.Dev++ }},
		{name: "inherited", play: func(s scene) { share(s).InheritedID, s.v.InheritedID = id, id }},
		{name: "one pod", play: func(s scene) { s.v.ProjectID, s.pod.AddVolume("data", first).ProjectID = id, id }},
	})
}

func TestQuotaRecordMismatch(t *testing.T) {
	run(t, []row{
		{
			name: "wrong ID",
			play: func(s scene) { s.v.ProjectID = id; s.record(s.v, id+1) },
			want: "QuotaRecordMismatch/WrongID",
			says: "line 1",
		},
		{
			name: "unlisted",
			play: func(s scene) { s.v.ProjectID, s.Records.HasProjects = id, true },
			want: "QuotaRecordMismatch/WrongID",
		},
		{name: "slow teardown", play: func(s scene) { s.c.Stop(); s.v.ProjectID, s.Records.HasProjects = id, true }},
		{
			name: "directory gone",
			play: func(s scene) { s.record(s.v, id); s.Pods = nil },
			want: "QuotaRecordMismatch/StaleEntry info",
		},
		{
			name: "name alone",
			play: func(s scene) { s.Records.Names = []fact.ProjectEntry{{Line: 1, ID: id, Name: "volume1048577"}} },
			want: "QuotaRecordMismatch/StaleEntry info",
		},
		{name: "agree", play: func(s scene) { s.v.ProjectID = id; s.record(s.v, id) }},
		{name: "another tool's ID", play: func(s scene) { s.v.ProjectID, s.Records.HasProjects = 7, true }},
		{
			name: "never set",
			play: func(s scene) { s.record(s.AddPod("new").AddVolume("data", first), id) },
			want: "QuotaRecordMismatch/WrongID",
		},
	})

	s := newScene()
	s.record(s.AddPod("new").AddVolume("data", first), id)
	if s.Wait(time.Minute); s.Findings() != "" {
		t.Errorf("during a slow set-up: got %q", s.Findings())
	}
	s.record(s.v, id+1)
	if s.Wait(time.Minute); s.Findings() != "QuotaRecordMismatch/WrongID" {
		t.Errorf("a running pod's directory has no ID: got %q", s.Findings())
	}
}

func TestQuotaOperationFailed(t *testing.T) {
	quotactl := func(operation string, query bool, errno syscall.Errno) func(scene) {
		return func(s scene) {
			s.quotaCall(s.v, id, 0)
			s.Send(
				fact.QuotaCall{
					At:        s.Now(),
					Operation: operation,
					Query:     query,
					Dev:       enginetest.Dev,
					ID:        id,
					Errno:     errno,
				},
			)
		}
	}
	run(t, []row{
		{
			name: "ioctl",
			play: func(s scene) { s.quotaCall(s.v, id, syscall.EOPNOTSUPP) },
			want: "QuotaOperationFailed/EOPNOTSUPP",
			says: "prjquota",
		},
		{
			name: "limit",
			play: quotactl("Q_XSETQLIM", false, syscall.ENOSYS),
			want: "QuotaOperationFailed/ENOSYS",
			says: "ns/web",
		},
		{name: "retried", play: func(s scene) { s.quotaCall(s.v, id, syscall.EIO); s.quotaCall(s.v, id, 0) }},
		{name: "search for a free ID", play: quotactl("Q_XGETQUOTA", true, syscall.ENOENT)},
	})
}

func TestOrphanedPod(t *testing.T) {
	stuck := func(s scene, blocker fact.Blocker) {
		s.c.Stop()
		s.v.Stalled, s.pod.Blocker = true, blocker
		s.Look()
	}
	subPath := fact.Blocker{Cause: api.SubPathFile, Path: "uid-web/volume-subpaths/v/app/0"}
	deleted := func(s scene) { s.Send(fact.PodSpecs{Listed: true}) }
	run(t, []row{
		{
			name: "not in the API",
			play: func(s scene) { stuck(s, subPath); deleted(s) },
			want: "OrphanedPod/SubPathFile",
			says: "/k/pods/uid-web/volume-subpaths/v/app/0",
		},
		{name: "past its deadline", play: func(s scene) {
			stuck(s, fact.Blocker{Cause: api.StillMounted, Path: "uid-web/volumes/x/y", Data: true})
			s.pod.Declare(func(spec *fact.PodSpec) { spec.Deadline = s.Now() })
		}, want: "OrphanedPod/StillMounted", says: "destroy live data"},
		{name: "held by a finalizer", play: func(s scene) {
			stuck(s, fact.Blocker{})
			s.pod.Declare(func(spec *fact.PodSpec) { spec.Deadline = s.Now() })
		}},
		{
			name: "completed",
			play: func(s scene) { stuck(s, subPath); s.pod.Declare(func(spec *fact.PodSpec) { spec.Finished = true }) },
		},
		{name: "still running", play: deleted},
		{name: "static", play: func(s scene) { s.AddPod("static").UID = "0123456789abcdef0123456789abcdef" }},
	}, enginetest.WithAPI)
	run(t, []row{
		{
			name: "no logs",
			play: func(s scene) { stuck(s, subPath); s.pod.NoLogs = true },
			want: "OrphanedPod/SubPathFile info",
		},
		{name: "logs", play: func(s scene) { stuck(s, subPath) }},
	})

	s := newScene()
	stuck(s, subPath)
	for range 70 {
		s.v.Call(fact.Rmdir, "", syscall.ENOTDIR)
		s.Wait(2 * time.Second)
	}
	if s.Findings() != "OrphanedPod/SubPathFile" {
		t.Errorf("the kubelet keeps failing: got %q", s.Findings())
	}
	if stuck(s, fact.Blocker{}); s.Findings() != "" {
		t.Errorf("just after the remedy: got %q", s.Findings())
	}
}

func TestPlugins(t *testing.T) {
	registered := map[string]fact.DriverInfo{"disk": {NodeID: "n", Limit: 256}}
	plugin := func(drivers map[string]fact.DriverInfo, change func(*fact.Plugin)) func(scene) {
		return func(s scene) {
			s.Plugins = []fact.Plugin{
				{
					Path:      "/k/plugins_registry/disk-reg.sock",
					Driver:    "disk",
					Exists:    true,
					Listening: true,
					CreatedAt: s.Now(),
				},
			}
			change(&s.Plugins[0])
			s.Send(fact.CSINode{Drivers: drivers})
		}
	}
	reports := func(nodeID string, limit int64) func(*fact.Plugin) {
		return func(p *fact.Plugin) { p.Reported = &fact.DriverInfo{NodeID: nodeID, Limit: limit} }
	}
	none := map[string]fact.DriverInfo{}
	run(t, []row{
		{
			name: "unlinked",
			play: plugin(none, func(p *fact.Plugin) { p.Exists = false }),
			want: "PluginNotRegistered/SocketUnlinked",
		},
		{
			name: "dead",
			play: plugin(registered, func(p *fact.Plugin) { p.Listening = false }),
			want: "PluginNotRegistered/SocketDead",
		},
		{
			name: "no handshake",
			play: plugin(none, func(p *fact.Plugin) { p.Uncontacted = true }),
			want: "PluginNotRegistered/NoHandshake",
		},
		{
			name: "no handshake, no API",
			play: plugin(nil, func(p *fact.Plugin) { p.Uncontacted = true }),
			want: "PluginNotRegistered/NoHandshake info",
		},
		{name: "unlisted", play: plugin(none, func(*fact.Plugin) {}), want: "PluginNotRegistered/MissingFromCSINode"},
		{name: "not a CSI driver", play: plugin(none, func(p *fact.Plugin) { p.Driver = "" })},
		{
			name: "count",
			play: plugin(registered, reports("n", 10)),
			want: "CSINodeStale/AllocatableCount",
			says: "256 volumes on this node, but the driver now reports 10",
		},
		{name: "node ID", play: plugin(registered, reports("m", 256)), want: "CSINodeStale/NodeID"},
		{
			name: "restarted",
			play: plugin(registered, func(p *fact.Plugin) { p.DriverStartedAt = p.CreatedAt.Add(time.Minute) }),
			want: "CSINodeStale/DriverRestarted info",
		},
		{name: "healthy", play: plugin(registered, reports("n", 256))},
	}, enginetest.WithAPI)
}

func TestRestartedRegistrarGetsTimeForItsHandshake(t *testing.T) {
	s := newScene(enginetest.WithAPI)
	s.Send(fact.CSINode{Drivers: map[string]fact.DriverInfo{}})
	after := func(d time.Duration, plugin fact.Plugin, want string) {
		t.Helper()
		plugin.Path, plugin.Driver = "/k/plugins_registry/disk-reg.sock", "disk"
		s.Plugins = []fact.Plugin{plugin}
		s.Wait(d)
		if got := s.Findings(); got != "PluginNotRegistered/"+want {
			t.Fatalf("%v with %+v: got %q, want the cause %s", d, plugin, got, want)
		}
	}
	unanswered := fact.Plugin{Exists: true, Listening: true, Uncontacted: true}
	after(10*time.Minute, fact.Plugin{Listening: true}, "SocketUnlinked")
	after(20*time.Second, unanswered, "SocketUnlinked")
	after(20*time.Second, fact.Plugin{Exists: true, Listening: true}, "SocketUnlinked")
	after(20*time.Second, unanswered, "SocketUnlinked")
	after(20*time.Second, unanswered, "NoHandshake")
}
