// Package engine is the middle of the agent: facts go in, and findings and
// snapshots come out. It does no I/O, so tests can play whole histories on it.
package engine

import (
	"time"

	"github.com/mountsight/mountsight/internal/delivery"
	"github.com/mountsight/mountsight/internal/engine/checkpoint"
	"github.com/mountsight/mountsight/internal/engine/history"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/rules"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/rules/orphan"
	"github.com/mountsight/mountsight/internal/rules/quota"
	"github.com/mountsight/mountsight/internal/rules/registration"
)

// Engine is for one goroutine. Set Model.Now before each call.
type Engine struct {
	rules.Node
	Findings finding.Tracker
	history  *history.Log
	stored   map[string]stored
	drafted  checkpoint.Drafted
	// kept are the findings that shed pods had.
	kept      []finding.Finding
	resumedAt time.Time
}

// New returns an engine that knows nothing. BPF events are complete from now on.
func New(config model.Config, now time.Time) *Engine {
	n := model.New(config, now)
	return &Engine{
		history: history.New(n),
		stored:  map[string]stored{},
		drafted: checkpoint.Drafted{},
		Node: rules.Node{
			Model:   n,
			Quotas:  quota.New(n),
			Orphans: orphan.New(n),
			Plugins: registration.New(n),
			Memo:    rules.NewMemo(),
		},
	}
}

// Apply takes in one fact.
func (e *Engine) Apply(f fact.Fact) {
	e.Model.Apply(f)
	e.Quotas.Apply(f)
	e.Orphans.Apply(f)
	e.Plugins.Apply(f)
	e.Model.EachConcerned(f, func(pod *model.Pod) {
		e.Memo.Touch(pod, f)
		delete(e.drafted, pod.UID)
	})
}

// Update runs the rules.
func (e *Engine) Update() finding.Changes {
	changes, _, _ := e.UpdateWithin(len(e.Model.Pods))
	return changes
}

// UpdateWithin judges at most so many heavy pods anew. Those that are left waiting keep their findings for now.
func (e *Engine) UpdateWithin(mostHeavy int) (changes finding.Changes, judged, waiting int) {
	e.Model.Expire()
	heavy, waiting := e.Memo.Refresh(e.Model, mostHeavy)
	changes = e.Findings.Update(e.Model, append(rules.Suspicions(e.Node), e.keptFindings()...))
	e.store(heavy)
	e.history.Update(changes)
	return changes, len(heavy), waiting
}

// Snapshot is the answer as of the last Update.
func (e *Engine) Snapshot(request report.Request) (s *report.Snapshot) {
	if request.Scrape {
		s = e.scrape(request)
	} else {
		s = report.Take(e.Model, e.judge, e.Findings.Open, request)
	}
	if request.Sizes && request.Rest == nil {
		s.Sizes = e.Model.Sizes()
		s.Sizes["quota_failures"] = e.Quotas.Failures()
	}
	if request.History {
		s.History = e.history.Matching(request.Covers)
	}
	return s
}

// judge counts what a verdict would give away of a Secret, and keeps what it has learnt from the caller.
func (e *Engine) judge(pod *model.Pod, question delivery.Question) delivery.Verdict {
	n := e.Model
	verdict := delivery.Of(n, pod, question)
	question.Withheld = map[fact.Ref]bool{}
	for _, guess := range verdict.Guesses {
		if !n.TryGuess(guess) {
			question.Withheld[guess.Ref] = true
		}
	}
	if len(question.Withheld) > 0 {
		verdict = delivery.Of(n, pod, question)
	}
	for _, match := range verdict.Matches {
		match.Container.NoteEnvKeys(match.Ref, match.Keys)
	}
	return verdict
}

// maxSavedCost bounds a checkpoint, and the memory and time that writing or reading it takes.
// A pod that is left out is, to the next agent, one that is older than itself.
const maxSavedCost = 16 << 20

// State is what a checkpoint should hold. It shares the engine's memory.
func (e *Engine) State() checkpoint.State {
	n := e.Model
	return checkpoint.State{
		Saved:    n.Save(n.Cheapest(maxSavedCost)),
		Drafted:  e.drafted,
		Projects: e.Quotas.Projects,
		Guesses:  n.Guesses.Wrong,
		History:  e.history.Saved(e.Findings.Open),
	}
}

// Restore takes in a checkpoint, before any fact.
func (e *Engine) Restore(saved checkpoint.State, since model.Continuity) {
	e.Model.Restore(saved.Saved, since)
	e.Model.RestoreGuesses(saved.Guesses, since != model.Rebooted)
	e.history.Restore(saved.History)
	if saved.Projects != nil {
		e.Quotas.Projects = saved.Projects
	}
}
