package kube

import (
	"maps"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/pkg/api"
)

// lastWriter follows the versions of one object, so that an edit is never put down to an earlier writer.
type lastWriter struct {
	keys map[string]digest.Sum
	// recorded is what managedFields said of the last version, and credited who changed its data.
	recorded, credited api.Write
}

func (w *lastWriter) of(version *fact.Object) api.Write {
	onlyRemoves := w.keys != nil
	for key, sum := range version.Keys {
		onlyRemoves = onlyRemoves && w.keys[key] == sum
	}
	switch {
	case w.keys != nil && maps.Equal(w.keys, version.Keys):
	case onlyRemoves && !version.Write.At.After(w.recorded.At):
		w.credited = api.Write{}
	default:
		w.credited = version.Write
	}
	w.keys, w.recorded = version.Keys, version.Write
	return w.credited
}
