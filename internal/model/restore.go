package model

import (
	"time"

	"github.com/mountsight/mountsight/internal/model/coverage"
)

// Restore takes in the pods and the coverage of a checkpoint saved at savedAt, before
// any fact. After a reboot the processes are gone, and so is all that was known of them.
func (n *Node) Restore(pods map[string]*Pod, seen *coverage.Ledger, savedAt time.Time, sameBoot bool) {
	if sameBoot {
		n.Coverage.Resume(seen, savedAt)
	}
	for uid, saved := range pods {
		pod := n.Follow(uid)
		if pod == nil {
			continue
		}
		pod.Namespace, pod.Name = saved.Namespace, saved.Name
		for name, v := range saved.Volumes {
			if v.Place != nil && !sameBoot {
				continue
			} else if v.Place != nil {
				put(&pod.Places, v.Place.Origin, v.Place)
			}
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
		pod.StopAt, pod.Flow = saved.StopAt, saved.Flow
		pod.Flow.Log = flowLog{n.Env}
		for id, c := range saved.Containers {
			pod.Containers[id], c.pod, c.restored = c, pod, true
			c.Tree = pod.Flow.Tree(id)
		}
		for id := range pod.Flow.Trees {
			pod.Flow.Tree(id) // ties it to this pod
		}
	}
}
