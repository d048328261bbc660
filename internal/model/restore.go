package model

import (
	"fmt"
	"time"

	"github.com/mountsight/mountsight/internal/model/coverage"
)

// Restore takes in the pods and the coverage of a checkpoint saved at savedAt, before
// any fact. After a reboot the processes are gone, and so is all that was known of them.
func (n *Node) Restore(pods map[string]*Pod, seen *coverage.Ledger, savedAt time.Time, sameBoot bool) {
	var gap coverage.Gap
	if sameBoot {
		gap = n.Coverage.Resume(seen, savedAt)
	}
	for uid, saved := range pods {
		pod := n.Follow(uid)
		if pod == nil {
			continue
		}
		pod.Namespace, pod.Name = saved.Namespace, saved.Name
		for name, v := range saved.Volumes {
			if !sameBoot {
				// The kubelet's cache is gone, and a tmpfs is written anew.
				v = &Volume{Name: v.Name, Type: v.Type}
			}
			pod.Volumes[name], v.pod = v, pod
		}
		if !sameBoot {
			continue
		}
		pod.Ends, pod.InitEnv = saved.Ends, saved.InitEnv
		pod.StopAt, pod.Copies, pod.CopiesDropped = saved.StopAt, saved.Copies, saved.CopiesDropped
		for id, c := range saved.Containers {
			pod.Containers[id], c.pod = c, pod
			c.doubt(gap)
		}
	}
}

// Validate finds what a damaged checkpoint could hold that the model never does.
func Validate(pods map[string]*Pod) error {
	for uid, pod := range pods {
		if !pod.valid() {
			return fmt.Errorf("pod %q has a null entry, or a read without a process", uid)
		}
	}
	return nil
}

func (p *Pod) valid() bool {
	if p == nil || hasNil(p.Volumes) || hasNil(p.Containers) || hasNil(p.Copies) || hasNil(p.Ends) {
		return false
	}
	for _, cp := range p.Copies {
		for _, source := range cp.Sources {
			if source == nil || len(source.Writes) == 0 {
				return false
			}
		}
	}
	for id, c := range p.Containers {
		if c.ID != id || !c.valid() {
			return false
		}
	}
	return true
}

func (c *Container) valid() bool {
	if hasNil(c.Uses) || hasNil(c.Processes) || !c.CopyReaders.valid(c) {
		return false
	}
	for pid, p := range c.Processes {
		if p.PID != pid {
			return false
		}
	}
	for _, use := range c.Uses {
		if hasNil(use.Watchers) || !use.Readers.valid(c) {
			return false
		}
	}
	return true
}

func (rs Readers) valid(c *Container) bool {
	for pid, reader := range rs {
		if reader == nil || c.Processes[pid] == nil || hasNil(reader.Reads) || hasNil(reader.Listings) {
			return false
		}
	}
	return true
}

func hasNil[K comparable, V any](m map[K]*V) bool {
	for _, v := range m {
		if v == nil {
			return true
		}
	}
	return false
}
