package checkpoint

import (
	"encoding/json"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/model/coverage"
	"github.com/mountsight/mountsight/internal/rules/quota"
	"github.com/mountsight/mountsight/pkg/api"
)

// version1 has the parts of format 1 that format 2 keeps elsewhere. The rest is the same in both.
type version1 struct {
	Pods map[string]struct {
		Projects   map[string]*quota.Project `json:"projects"`
		Containers map[string]struct {
			Uses map[string]useV1 `json:"uses"`
		} `json:"containers"`
	} `json:"pods"`
}

// useV1 had one read for each key: the container's last, whichever process made it.
type useV1 struct {
	Reads   map[string]readV1 `json:"reads"`
	Watched map[string]bool   `json:"watched"`
	Polls   bool              `json:"polls"`
}

type readV1 struct {
	Generation string        `json:"generation"`
	File       fact.File     `json:"file"`
	At         time.Time     `json:"at"`
	Process    api.Process   `json:"process"`
	StaleSince time.Time     `json:"staleSince"`
	LastOpen   time.Time     `json:"lastOpen"`
	Again      bool          `json:"again"`
	Often      bool          `json:"often"`
	Period     time.Duration `json:"period"`
	Denied     api.Process   `json:"denied"`
	DeniedAt   time.Time     `json:"deniedAt"`
}

// migrateVersion1 completes a state that was decoded from a format 1 file.
func migrateVersion1(data []byte, state *State) error {
	var old version1
	if err := json.Unmarshal(data, &old); err != nil {
		return err
	}
	if err := model.Validate(state.Pods); err != nil {
		return err
	}
	// Format 1 does not say which other processes had read, or what was copied.
	state.Coverage = &coverage.Ledger{Node: []coverage.Gap{
		{To: state.SavedAt, Streams: fact.AllStreams, Cause: coverage.NotRunning},
	}}
	state.Projects = quota.Projects{}
	for uid, pod := range state.Pods {
		if projects := old.Pods[uid].Projects; projects != nil {
			state.Projects[uid] = projects
		}
		for _, v := range pod.Volumes {
			v.SteadySince = v.ContentAt
			for _, change := range v.Changes {
				v.SteadySince = clock.Earlier(v.SteadySince, change.OldAt)
			}
		}
		for id, c := range pod.Containers {
			c.Processes = map[int]*model.Process{}
			for name, use := range c.Uses {
				old.Pods[uid].Containers[id].Uses[name].migrate(c, use)
			}
		}
	}
	return nil
}

// migrate gives each read to the process that made it. If the first scan does not
// find that process, it was a short-lived child, and the read passes to the container's first.
func (old useV1) migrate(c *model.Container, use *model.Use) {
	use.Readers, use.WatchedBy = model.Readers{}, map[string][]api.Process{}
	for key := range old.Watched {
		use.WatchedBy[key] = []api.Process{{}}
	}
	for key, read := range old.Reads {
		pid := read.Process.PID
		if c.Processes[pid] == nil {
			c.Processes[pid] = &model.Process{Process: read.Process}
		}
		// A process that started later than this has only taken over the PID.
		c.Processes[pid].StartedAt = clock.Later(c.Processes[pid].StartedAt, read.At, read.LastOpen)
		if use.Readers[pid] == nil {
			use.Readers[pid] = &model.Reader{Reads: map[string]*model.Read{}, Untold: old.Polls}
		}
		use.Readers[pid].Reads[key] = read.migrate()
	}
}

func (old readV1) migrate() *model.Read {
	read := &model.Read{
		Opening: model.Opening{At: old.At, By: old.Process}, FirstAt: old.At,
		Generation: old.Generation, File: old.File, StaleSince: old.StaleSince,
		Habit: model.Habit{LastOpen: old.LastOpen, Again: old.Again, Often: old.Often, Period: old.Period},
	}
	if !old.DeniedAt.IsZero() {
		read.Denial = &model.Opening{At: old.DeniedAt, By: old.Denied}
	}
	return read
}
