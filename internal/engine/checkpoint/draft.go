package checkpoint

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/mountsight/mountsight/internal/model"
)

// Draft is a checkpoint that shares no memory with the model, so that another goroutine can finish it.
type Draft struct {
	rest []byte
	err  error
	pods []entry
}

// entry returns a JSON object whose only member is a pod.
type entry func() ([]byte, error)

// Drafted keeps the heavy pods from one checkpoint to the next, by UID. Whoever changes a pod must delete its entry.
type Drafted map[string]entry

// Draft reads the model, so it belongs on the model's goroutine.
func (c Checkpoint) Draft() (d Draft) {
	pods := c.Pods
	c.Pods = map[string]*model.Pod{}
	d.rest, d.err = json.Marshal(save(c))
	maps.DeleteFunc(c.Drafted, func(uid string, _ entry) bool { return pods[uid] == nil })
	for _, uid := range slices.Sorted(maps.Keys(pods)) {
		d.pods = append(d.pods, c.Drafted.of(pods[uid]))
	}
	return d
}

// of encodes a light pod at once, as its copy takes four times the room. A heavy one would hold up the agent's answers.
func (d Drafted) of(p *model.Pod) entry {
	if kept := d[p.UID]; kept != nil {
		return kept
	}
	copied := map[string]pod{p.UID: savePod(p)}
	encode := sync.OnceValues(func() ([]byte, error) { return json.Marshal(copied) })
	if d == nil || !p.IsHeavy() {
		_, _ = encode() // it keeps its answer
	} else {
		d[p.UID] = encode
	}
	return encode
}

// Encode returns the file's bytes, in parts.
func (d Draft) Encode() ([][]byte, error) {
	// Only the header comes before, and a quote inside a string is escaped.
	const opening = `"pods":{`
	before, after, _ := bytes.Cut(d.rest, []byte(opening))
	parts := [][]byte{before, []byte(opening)}
	for i, encode := range d.pods {
		object, err := encode()
		if err != nil {
			return nil, err
		} else if i > 0 {
			parts = append(parts, []byte(","))
		}
		parts = append(parts, object[1:len(object)-1])
	}
	return append(parts, after), d.err
}
