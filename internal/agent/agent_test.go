package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/source/tracer"
	"github.com/mountsight/mountsight/test/agenttest"
)

// A step of the wall clock must neither end a grace early nor restart one.
func TestClockStep(t *testing.T) {
	root := t.TempDir()
	broken := filepath.Join(root, "pods/broken/volumes/kubernetes.io~configmap/conf")
	agenttest.Must(
		t,
		errors.Join(os.MkdirAll(broken, 0o755), os.Symlink("x", broken+"/..data_tmp"),
			os.Mkdir(root+"/pods/young-orphan", 0o755)),
	)

	var step atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	a, err := New(ctx, Config{
		KubeletRoot: root,
		Procfs:      "/proc",
		Logs:        root,
		Etc:         root,
		Tracer:      tracer.None,
		Log:         slog.New(slog.DiscardHandler),
		Graces: model.Graces{
			Rearm:  time.Second,
			Reload: time.Hour,
			Sync:   time.Hour,
			Orphan: time.Hour,
			Plugin: time.Hour,
		},
		Wall: func() time.Time { return time.Now().Add(time.Duration(step.Load())) },
	})
	agenttest.Must(t, err)
	done := make(chan error)
	go func() { _, err := a.Run(ctx); done <- err }()
	defer func() { stop(); agenttest.Must(t, <-done) }()

	var since time.Time
	waitFor := func(count int) {
		agenttest.Eventually(t, func() error {
			findings := a.Snapshot(report.Request{}).Items()
			if len(findings) != count {
				return fmt.Errorf("want %d broken layouts and no orphan, got %+v", count, findings)
			}
			since = findings[0].Since
			return nil
		})
	}
	waitFor(1)
	began := since
	for i, by := range []time.Duration{48 * time.Hour, -48 * time.Hour} {
		step.Store(int64(by))
		// A new finding shows that the agent has judged the node since the step.
		another := fmt.Sprint(broken, i)
		agenttest.Must(t, errors.Join(os.Mkdir(another, 0o755), os.Symlink("x", another+"/..data_tmp")))
		if waitFor(2 + i); !since.Equal(began.Add(by)) {
			t.Errorf("after a step of %s the finding began at %s, not %s", by, since, began.Add(by))
		}
	}
}
