package rules_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

func (s scene) failWrite(step fact.Step, errno syscall.Errno) {
	generation := s.v.NewGeneration()
	s.v.Stalled = true
	s.v.Call(fact.Mkdir, generation, 0)
	if errno != 0 {
		s.v.Call(step, generation+"/k", errno)
	}
	s.v.Call(fact.Rmdir, "", syscall.ENOTEMPTY)
	s.v.Call(fact.Rmdir, generation, 0)
}

func TestWriteFailed(t *testing.T) {
	run(t, []row{
		{
			name: "full disk hides the stall",
			play: func(s scene) { s.failWrite(fact.Write, syscall.ENOSPC) },
			want: "WriteFailed/ENOSPC",
			says: "write of ..",
		},
		{name: "the teardown's errors are not the cause", play: func(s scene) {
			s.v.Stalled = true
			s.v.Call(fact.Mkdir, s.v.NewGeneration(), syscall.EPERM)
			s.v.Call(fact.Unlink, "k", syscall.EACCES)
		}, want: "WriteFailed/EPERM", says: "chattr"},
		{name: "old generation cannot be removed", play: func(s scene) {
			old := s.v.Content.Generation
			s.v.Write(second)
			s.v.Call(fact.Unlink, old+"/k", syscall.EPERM)
			s.v.Stalled = true
		}, want: "WriteFailed/EPERM", says: "unlink"},
		{
			name: "a later write succeeds",
			play: func(s scene) { s.failWrite(fact.Create, syscall.ENOSPC); s.v.Write(second); s.v.Stalled = false },
		},
		{
			name: "a later sync succeeds",
			play: func(s scene) { s.failWrite(fact.Chmod, syscall.EIO); s.v.Stalled = false },
		},
		{name: "routine clean-up", play: func(s scene) { s.swap(second) }},
		{
			name: "someone else's call",
			play: func(s scene) { s.v.Call(fact.Create, s.v.Content.Generation+"/k", syscall.EROFS) },
		},
	})
	run(t, []row{
		{name: "inferred without the write hook", play: func(s scene) {
			s.failWrite(fact.Write, 0)
			s.Send(fact.Space{Pod: s.pod.UID, Volume: "conf", Full: true})
		}, want: "WriteFailed/ENOSPC", says: "implies"},
		{name: "not guessed when there is room", play: func(s scene) {
			s.failWrite(fact.Write, 0)
			s.Send(fact.Space{Pod: s.pod.UID, Volume: "conf"})
		}, want: "WriteFailed/Unknown"},
	}, func(config *model.Config) { config.SeesWrites = false })
}

func TestSwapIncomplete(t *testing.T) {
	broken := func(cause api.Cause, at string) func(scene) {
		return func(s scene) { s.v.Fault, s.v.FaultAt = cause, at }
	}
	run(t, []row{
		{
			name: "temporary link",
			play: broken(api.LeftoverTmpLink, layout.TmpLink),
			want: "SwapIncomplete/LeftoverTmpLink",
		},
		{name: "dangling", play: broken(api.DanglingData, layout.DataLink), want: "SwapIncomplete/DanglingData"},
		{name: "key link", play: broken(api.KeyLinkMissing, "k"), want: "SwapIncomplete/KeyLinkMissing", says: "Key k"},
		{name: "seen in mid-swap", play: func(s scene) {
			broken(api.LeftoverTmpLink, layout.TmpLink)(s)
			if s.Look(); s.Findings() == "" {
				s.v.Fault = ""
			}
		}},
		{name: "seen in the middle of one swap after another", play: func(s scene) {
			broken(api.LeftoverTmpLink, layout.TmpLink)(s)
			for i := 0; i < 10 && s.Findings() == ""; i++ {
				s.v.Write(files{"k": fmt.Sprint(i)})
				s.Wait(2 * time.Second)
			}
			if s.Findings() == "" {
				s.v.Fault = ""
			}
		}},
	})
}

func TestSyncStalled(t *testing.T) {
	neighbour := func(s scene) *enginetest.Volume {
		pod := s.AddPod("other")
		v := pod.AddVolume("conf", first)
		pod.Start("app")
		return v
	}
	askToStop := func(s scene) {
		s.Look()
		s.Send(fact.OutsideSignal{At: s.Now(), Container: s.c.ID, Target: s.c.First})
		s.v.Stalled = true
	}
	run(t, []row{
		{name: "one volume", play: func(s scene) { neighbour(s); s.v.Stalled = true }, want: "SyncStalled/Unknown"},
		{
			name: "names the quota bug",
			play: func(s scene) { s.v.Stalled, s.v.ProjectID = true, 1048577 },
			want: "SyncStalled/Unknown",
			says: "requesting quota",
		},
		{
			name: "stopped kubelet",
			play: func(s scene) { neighbour(s); s.Wait(time.Minute); s.KubeletStopped = true },
			want: "SyncStalled/KubeletDown",
			says: "2 volumes",
		},
		{
			name: "hung kubelet",
			play: func(s scene) { neighbour(s).Stalled, s.v.Stalled = true, true },
			want: "SyncStalled/KubeletDown",
			says: "still there",
		},
		{name: "no process", play: func(s scene) { s.c.Stop(); s.v.Stalled = true }},
		{name: "asked to stop", play: askToStop},
		{name: "a hook runs", play: func(s scene) { s.c.Visit("hook"); s.v.Stalled = true }},
		{name: "kubectl exec long after the stall", play: func(s scene) {
			s.v.Stalled = true
			s.Wait(5 * time.Minute)
			s.c.Visit("sh")
		}, want: "SyncStalled/Unknown"},
		{
			name: "a sync ends after the signal",
			play: func(s scene) { askToStop(s); s.v.Call(fact.Readlink, layout.DataLink, 0) },
		},
		{
			name: "another container is slower to stop",
			play: func(s scene) { s.pod.Start("slow"); askToStop(s); s.c.Stop() },
		},
		{
			name: "restarted after the signal",
			play: func(s scene) { askToStop(s); s.c.Stop(); s.pod.Start("app") },
			want: "SyncStalled/Unknown",
		},
		{name: "synced after the signal", play: func(s scene) {
			askToStop(s)
			s.Wait(time.Minute)
			s.v.Call(fact.Readlink, layout.DataLink, 0)
		}, want: "SyncStalled/Unknown"},
		{
			name: "stalled before the signal",
			play: func(s scene) { s.v.Stalled = true; s.Wait(5 * time.Minute); askToStop(s) },
			want: "SyncStalled/Unknown",
		},
		{name: "a sidecar is asked later", play: func(s scene) { askToStop(s); s.Wait(5 * time.Minute); askToStop(s) }},
		{name: "a signal to what kubectl exec started", play: func(s scene) {
			s.Send(fact.OutsideSignal{At: s.Now(), Container: s.c.ID, Target: fact.ProcessID{PID: 999}})
			s.v.Stalled = true
		}, want: "SyncStalled/Unknown"},
	})
	run(t, []row{
		{name: "terminating", play: func(s scene) {
			s.pod.Declare(func(spec *fact.PodSpec) { spec.Deadline = s.Now().Add(time.Hour) })
			s.v.Stalled = true
		}},
		{name: "stopped by the kubelet itself", play: askToStop},
		{name: "a long postStart hook", play: func(s scene) {
			s.c.Stop()
			s.pod.Start("app")
			s.pod.Declare(
				func(spec *fact.PodSpec) { spec.Containers[0].StartHook, spec.Containers[0].Running = true, false })
			s.v.Stalled = true
		}},
		{name: "a long preStop hook", play: func(s scene) {
			s.pod.Declare(func(spec *fact.PodSpec) { spec.StopHook = time.Hour })
			s.Object("conf", "one", false, second)
			s.v.Stalled = true
		}},
		{name: "stalled for longer than a hook can run", play: func(s scene) {
			s.pod.Declare(func(spec *fact.PodSpec) { spec.StopHook = time.Minute })
			s.v.Stalled = true
		}, want: "SyncStalled/Unknown"},
		{name: "kubectl exec in a pod without hooks", play: func(s scene) { s.c.Visit("sh"); s.v.Stalled = true },
			want: "SyncStalled/Unknown"},
		{
			name: "edited while it drains",
			play: func(s scene) { askToStop(s); s.Object("conf", "one", false, second) },
			want: "VolumeStale/PodTerminating info",
		},
		{name: "asked to stop while the API is down", play: func(s scene) {
			s.Send(fact.WatchState{Resource: fact.Pods, Problem: "refused"})
			askToStop(s)
		}},
	}, enginetest.WithAPI)

	s := newScene(enginetest.WithAPI)
	s.pod.Start("sidecar")
	neighbour(s)
	askToStop(s)
	s.Object("conf", "one", false, second)
	s.Wait(10 * time.Minute)
	s.c.Stop()
	s.pod.Start("app")
	if s.Wait(time.Minute); s.Findings() != "" {
		t.Errorf("between a slow restart and the next sync: got %q", s.Findings())
	}
}

func TestStoppedKubeletIsNeverReportedVolumeByVolume(t *testing.T) {
	s := newScene(enginetest.WithAPI)
	late := s.pod.AddVolume("late", first)
	s.v.Stalled = true // its last sync comes a whole period before the other's
	s.Object("conf", "one", false, second)
	s.Wait(90 * time.Second)
	s.KubeletStopped = true
	watch := func(allowed string) {
		for range 100 {
			if s.Wait(3 * time.Second); s.Findings() != "" && s.Findings() != allowed {
				t.Fatalf("got %s", s.Findings())
			}
		}
		if s.Findings() != allowed {
			t.Fatalf("got %q, want %q", s.Findings(), allowed)
		}
	}
	watch("SyncStalled/KubeletDown")
	s.KubeletStopped, late.Stalled = false, false
	s.Wait(time.Minute) // it takes its time to get round
	s.v.Stalled = false
	s.v.Write(second)
	watch("")
}

func TestKubeletInsideAPodIsNotTheNodes(t *testing.T) {
	s := newScene()
	s.KubeletStopped = true
	path, _ := layout.Parse(layout.ConfigMap.Dir("uid-nested", "conf") + "/" + layout.DataLink)
	for range 30 {
		s.Send(
			fact.PathCall{
				Via:     fact.BPF,
				At:      s.Now(),
				Process: api.Process{PID: 777, Name: "kubelet"},
				Step:    fact.Readlink,
				Path:    path,
			},
		)
		s.Wait(10 * time.Second)
	}
	if s.Findings() != "SyncStalled/KubeletDown" {
		t.Errorf("got %q, want SyncStalled/KubeletDown", s.Findings())
	}
}

func TestKubeletRefused(t *testing.T) {
	refused := func(text string) func(scene) {
		return func(s scene) {
			s.v.Stalled, s.v.ProjectID = true, 1048577
			s.Send(
				fact.MountErrors{
					Pod:     s.pod.UID,
					Volumes: map[string]fact.MountError{"conf": {At: s.Now(), Text: text}},
				},
			)
		}
	}
	run(t, []row{
		{
			name: "first form",
			play: refused("requesting quota on existing directory V but different pod"),
			want: "QuotaOwnerConflict/KubeletRefused",
			says: "1.25.9",
		},
		{
			name: "after a restart",
			play: refused("attempt to reassign project ID for V"),
			want: "QuotaOwnerConflict/KubeletRefused",
		},
		{
			name: "another error",
			play: refused("failed to sync cache"),
			want: "SyncStalled/Unknown",
			says: "failed to sync cache",
		},
		{
			name: "syncing again",
			play: func(s scene) { refused("requesting quota on existing directory")(s); s.v.Stalled = false },
		},
	}, enginetest.WithAPI)
}

func (s scene) project(optional bool, items ...fact.Item) {
	s.pod.Declare(func(spec *fact.PodSpec) {
		spec.Volumes["conf"] = []fact.Projection{{Ref: enginetest.Ref("conf"), Optional: optional, Items: items}}
	})
}

func TestVolumeStale(t *testing.T) {
	run(t, []row{
		{
			name: "never delivered",
			play: func(s scene) { s.Object("conf", "one", false, second) },
			want: "VolumeStale/Unknown",
			says: "(k)",
		},
		{name: "dropped item", play: func(s scene) {
			s.project(false, fact.Item{Key: "k", Path: "k"}, fact.Item{Key: "other", Path: "other"})
			s.Object("conf", "one", false, files{"k": "1"})
			s.v.Stalled = true
		}, want: "VolumeStale/MissingKey", says: "key other"},
		{name: "immutable", play: func(s scene) {
			s.Object("conf", "one", true, first)
			s.Object("conf", "", false, nil)
			s.Object("conf", "two", false, second)
		}, want: "VolumeStale/ImmutableRecreated"},
		{name: "terminating", play: func(s scene) {
			s.pod.Declare(func(spec *fact.PodSpec) { spec.Deadline = s.Now().Add(time.Hour) })
			s.Object("conf", "one", false, second)
		}, want: "VolumeStale/PodTerminating info"},
		{
			name: "delivered",
			play: func(s scene) { s.Object("conf", "one", false, second); s.Wait(80 * time.Second); s.swap(second) },
		},
		{
			name: "the kubelet heard first",
			play: func(s scene) { s.swap(second); s.Object("conf", "one", false, second) },
		},
		{
			name: "undone",
			play: func(s scene) { s.Object("conf", "one", false, second); s.Object("conf", "one", false, first) },
		},
		{name: "metadata", play: func(s scene) { s.Object("conf", "one", false, first) }},
		{name: "API down", play: func(s scene) {
			s.Object("conf", "one", false, second)
			s.Send(fact.WatchState{Resource: fact.Pods, Problem: "refused"})
		}},
	}, enginetest.WithAPI)
}

func TestObjectThatAlwaysRunsAheadOfTheKubeletIsNotStale(t *testing.T) {
	s := newScene(enginetest.WithAPI)
	for i := range 20 {
		synced := files{"k": string(rune('a' + i))}
		s.Object("conf", "one", false, synced)
		s.Wait(30 * time.Second)
		s.Object("conf", "one", false, files{"k": string(rune('A' + i))})
		s.swap(synced)
		if s.Wait(30 * time.Second); s.Findings() != "" {
			t.Fatalf("round %d: %s", i, s.Findings())
		}
	}
	if hop := s.Snapshot().Volumes[0].Hops.Disk; hop.State != api.Pending || hop.WaitedSeconds > 31 {
		t.Errorf("disk hop: %+v", hop)
	}
}

func TestSourceMissing(t *testing.T) {
	run(t, []row{
		{
			name: "required",
			play: func(s scene) { s.Object("conf", "", false, nil); s.v.Stalled = true },
			want: "SourceMissing/Frozen",
		},
		{
			name: "optional",
			play: func(s scene) { s.project(true); s.Object("conf", "", false, nil); s.swap(nil) },
			want: "SourceMissing/Emptied",
		},
		{name: "a pod that came after the deletion", play: func(s scene) {
			s.project(true)
			s.Object("conf", "", false, nil)
			s.swap(nil)
			next := s.AddPod("next")
			next.AddVolume("conf", nil)
			next.Start("app")
			next.Declare(func(spec *fact.PodSpec) { spec.Volumes["conf"][0].Optional = true })
			s.Pods = s.Pods[1:]
		}},
		{name: "made again", play: func(s scene) {
			s.Object("conf", "", false, nil)
			s.Wait(time.Minute)
			s.Object("conf", "two", false, first)
		}},
		{name: "optional that never existed", play: func(s scene) {
			s.pod.Declare(func(spec *fact.PodSpec) {
				spec.Volumes["conf"] = []fact.Projection{
					{Ref: enginetest.Ref("conf")},
					{Ref: enginetest.Ref("extra"), Optional: true},
				}
			})
			s.Object("extra", "", false, nil)
		}},
	}, enginetest.WithAPI)
}

func TestMendedSourceWaitsOutTheKubeletsBackoff(t *testing.T) {
	s := newScene(enginetest.WithAPI)
	s.Object("conf", "", false, nil)
	s.v.Stalled = true
	s.Wait(10 * time.Minute)
	s.Object("conf", "two", false, second)
	if s.Wait(2 * time.Minute); s.Findings() != "" {
		t.Fatalf("during the back-off: got %s", s.Findings())
	}
	if s.Wait(2 * time.Minute); s.Findings() != "SyncStalled/Unknown" {
		t.Fatalf("after the back-off: got %q, want SyncStalled/Unknown", s.Findings())
	}
}

func TestKeyThatMovesToAnotherSource(t *testing.T) {
	s := newScene(enginetest.WithAPI)
	s.pod.Declare(func(spec *fact.PodSpec) {
		spec.Volumes["conf"] = []fact.Projection{{Ref: enginetest.Ref("defaults")}, {Ref: enginetest.Ref("conf")}}
	})
	s.Object("defaults", "two", false, files{"k": "2"})
	s.Object("conf", "one", false, files{"other": "1"})
	s.swap(second)
	keys := s.Snapshot().Volumes[0].Keys
	if k, other := keys[0], keys[1]; k.Object != "configmap/defaults" || k.FormerObject != "configmap/conf" ||
		other.FormerObject != "" {
		t.Errorf("got %+v", keys)
	}
}
