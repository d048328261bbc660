package disk

import (
	"path/filepath"
	"sync"

	"github.com/mountsight/mountsight/internal/fact/layout"
)

// Logs learns names from the kubelet's log directories, which it lists at most
// once. A missing directory only leaves things unnamed. It is safe for concurrent use.
type Logs struct {
	// Dir is usually /var/log/pods.
	Dir                      string
	pods, containers         map[string]string
	listPods, listContainers sync.Once
}

// Pod finds a pod's log directory, and names the pod from it.
func (l *Logs) Pod(uid string) (namespace, name string, found bool) {
	l.listPods.Do(func() {
		l.pods = map[string]string{}
		dirs, _ := Subdirs(l.Dir)
		for _, dir := range dirs {
			if _, _, uid, ok := layout.ParseLogDir(dir); ok {
				l.pods[uid] = dir
			}
		}
	})
	namespace, name, _, found = layout.ParseLogDir(l.pods[uid])
	return namespace, name, found
}

// Container names a container by its ID, or returns "".
func (l *Logs) Container(id string) string {
	l.listContainers.Do(func() {
		l.containers = map[string]string{}
		links, _ := Entries(filepath.Join(l.Dir, "..", "containers"))
		for _, link := range links {
			if name, id, ok := layout.ParseContainerLog(link.Name()); ok {
				l.containers[id] = name
			}
		}
	})
	return l.containers[id]
}

// OnlyContainer names a pod's container if it has just one, or returns "".
func (l *Logs) OnlyContainer(uid string) string {
	if _, _, found := l.Pod(uid); found {
		if names, _ := Subdirs(filepath.Join(l.Dir, l.pods[uid])); len(names) == 1 {
			return names[0]
		}
	}
	return ""
}
