package model

import (
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model/coverage"
)

// What an init container wrote outlasts it, and so must the doubt about that.
// Its gaps pass to the pod, and are kept under the pod's UID.

// expireGaps keeps the gaps of the pods and their containers.
func (n *Node) expireGaps() {
	if len(n.Coverage.Containers) == 0 {
		return
	}
	for uid, pod := range n.Pods {
		// No scan may have found it.
		for _, spec := range pod.ContainerSpecs() {
			if spec.Init && spec.Done && pod.Containers[spec.ID] == nil {
				n.Coverage.Move(spec.ID, uid)
			}
		}
	}
	n.Coverage.Expire(n.Now, n.knows)
}

// knows says whether an ID is a pod's or a container's.
func (n *Node) knows(id string) bool {
	return n.Pods[id] != nil || n.containers[id] != nil
}

func (c *Container) dropGaps() {
	if spec := c.Spec(); spec == nil || spec.Init {
		c.pod.env.Coverage.Move(c.ID, c.pod.UID)
	}
	c.pod.env.Coverage.Forget(c.ID)
}

// loseAll puts in doubt everything that the pod has done until now.
func (p *Pod) loseAll() {
	gap := coverage.Gap{To: p.env.Now, Streams: fact.AllStreams, Cause: coverage.Lost}
	p.env.Coverage.Lose(p.UID, gap)
	for id := range p.Containers {
		p.env.Coverage.Lose(id, gap)
	}
}
