package agent

import (
	"context"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/mountsight/mountsight/internal/keeper"
	"github.com/mountsight/mountsight/internal/source/tracer"
)

// keeping has the keeper hold the tracer's programs, so that they outlast the agent.
type keeping struct {
	*Agent
	// client is nil while no keeper has been reached.
	client atomic.Pointer[keeper.Client]
	kept   atomic.Bool
	// problem is the last that was logged.
	problem string
}

func (k *keeping) connect() (client *keeper.Client, err error) {
	if client = k.client.Load(); client == nil {
		client, err = keeper.Dial(filepath.Join(k.StateDir, k.StateName))
		k.client.Store(client)
	}
	return client, err
}

// borrow returns what the last agent left, if anything.
func (k *keeping) borrow() (parcel keeper.Parcel) {
	client, err := k.connect()
	if err == nil {
		parcel, err = client.Borrow()
	}
	if err != nil {
		k.note(err)
	}
	return parcel
}

// give replaces what the keeper holds. An agent without a tracer gives nothing, and so ends the last one's programs.
func (k *keeping) give() {
	var parcel keeper.Parcel
	client, err := k.connect()
	if err == nil && k.tracer != nil {
		parcel, err = k.tracer.Parcel()
	}
	if err == nil {
		err = client.Keep(parcel)
		parcel.Close()
	}
	k.note(err)
}

func (k *keeping) note(err error) {
	if k.tracer != nil {
		k.kept.Store(err == nil)
		k.Metrics.SetKept(err == nil)
	}
	switch {
	case err == nil && k.problem != "":
		k.problem = ""
		k.Log.Info("the keeper holds the programs")
	case err != nil && err.Error() != k.problem && k.Tracer != tracer.None:
		k.problem = err.Error()
		k.Log.Info("until mountsight-keeper runs, a restart of the agent will miss events", "why", err)
	}
	if err != nil {
		k.drop()
	}
}

func (k *keeping) drop() {
	if client := k.client.Swap(nil); client != nil {
		client.Close()
	}
}

// run gives the programs to each new keeper, until ctx ends and drop is called.
func (k *keeping) run(ctx context.Context) {
	for ctx.Err() == nil {
		if client := k.client.Load(); client != nil {
			client.Wait()
			k.drop()
		} else {
			select {
			case <-ctx.Done():
			case <-time.After(k.tick):
			}
		}
		if ctx.Err() == nil {
			k.give()
		}
	}
}
