package rules_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

type files = enginetest.Files

// scene is a running pod whose container mounts the volume "conf", with keys k and other.
type scene struct {
	*enginetest.World
	pod *enginetest.Pod
	v   *enginetest.Volume
	c   *enginetest.Container
}

// row is a history, and what holds ten minutes later: past every grace.
type row struct {
	name string
	play func(s scene)
	want string
	// says is part of a message or remedy.
	says string
	// verdict is the state that a gate would find, if the row is about that. Its reason can hold says too.
	verdict api.State
	// wait replaces the ten minutes, in a row with so many keys that they would be slow.
	wait time.Duration
}

var (
	first  = files{"k": "1", "other": "1"}
	second = files{"k": "2", "other": "1"}
	third  = files{"k": "3", "other": "1"}
)

func newScene(options ...func(*model.Config)) scene {
	s := scene{World: enginetest.New(options...)}
	s.pod = s.AddPod("web")
	s.v = s.pod.AddVolume("conf", first)
	s.c = s.pod.Start("app")
	if s.Node.API {
		s.pod.Declare()
		s.Object("conf", "one", false, first)
	}
	s.Wait(10 * time.Second)
	return s
}

// swap lets the agent see the write, as it does within milliseconds.
func (s scene) swap(content files) {
	s.v.Write(content)
	s.Look()
}

func run(t *testing.T, rows []row, options ...func(*model.Config)) {
	t.Helper()
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			s := newScene(options...)
			row.play(s)
			s.Wait(cmp.Or(row.wait, 10*time.Minute))
			if got := s.Findings(); got != row.want {
				t.Fatalf("findings: got %q, want %q\n%+v", got, row.want, s.Engine.Findings.Open)
			}
			verdict := s.Verdict(s.v.Name)
			if row.verdict != "" && verdict.State != row.verdict {
				t.Errorf("verdict: got %+v, want %s", verdict, row.verdict)
			}
			words := verdict.Reason + " "
			for _, f := range s.Engine.Findings.Open {
				words += f.Message + " " + f.Remedy + " "
				checkCatalogue(t, f.Finding)
			}
			if !strings.Contains(words, row.says) {
				t.Errorf("no %q in: %s", row.says, words)
			}
		})
	}
}

func checkCatalogue(t *testing.T, f api.Finding) {
	t.Helper()
	catalogue := api.Catalogue()
	entry := catalogue[slices.IndexFunc(catalogue, func(d api.Description) bool { return d.Reason == f.Reason })]
	if entry.Causes != nil && !slices.Contains(entry.Causes, f.Cause) || f.Severity.Rank() > entry.Worst.Rank() {
		t.Errorf("the catalogue does not allow %s/%s at %s", f.Reason, f.Cause, f.Severity)
	}
	if f.Remedy == "" || !strings.HasSuffix(f.Message, ".") || strings.Contains(f.Message, "%!") || f.Since.IsZero() {
		t.Errorf("incomplete finding: %+v", f)
	}
}
