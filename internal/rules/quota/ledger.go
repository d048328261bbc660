// Package quota follows the project IDs of the pods' directories, and finds
// conflicts among them, the project files and the calls that set them.
package quota

import (
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	maxQuotaFailures = 256
	// keepQuotaFailure is how long a failure lasts that no directory's state can confirm.
	keepQuotaFailure = 5 * time.Minute
)

// Projects holds each directory's entry, by its pod's UID and then its path. It is part of the checkpoint.
type Projects map[string]map[string]*Project

// Ledger is what is known of the node's project quotas.
type Ledger struct {
	Projects Projects

	n        *model.Node
	records  fact.ProjectFiles
	failures map[subject]*failure
	// local has each pod's local persistent volumes, by its UID.
	local map[string][]fact.LocalVolume
}

// New returns an empty ledger for the pods of n.
func New(n *model.Node) *Ledger {
	return &Ledger{
		n: n, Projects: Projects{}, failures: map[subject]*failure{}, local: map[string][]fact.LocalVolume{},
		records: fact.ProjectFiles{ProjectRecords: &fact.ProjectRecords{}},
	}
}

// Apply takes in a fact that the model has already had.
func (l *Ledger) Apply(f fact.Fact) {
	switch f := f.(type) {
	case fact.QuotaCall:
		l.applyCall(f)
	case fact.ProjectFiles:
		l.records = f
	case fact.PathCall:
		if f.Step == fact.Rmdir && f.Errno == 0 {
			delete(l.Projects[f.Path.Pod], f.Path.Relative)
		}
	case *fact.PodScan:
		if pod := l.n.Pods[f.UID]; pod != nil && pod.SeenAt.Equal(f.At) {
			l.applyScan(f)
		}
	}
}

// IDOf is the project ID of a volume's directory, or 0.
func (l *Ledger) IDOf(pod *model.Pod, v *model.Volume) uint32 {
	if project := l.Projects[pod.UID][v.Type.Dir(pod.UID, v.Name)]; project != nil {
		return project.ID
	}
	return 0
}

// Failures counts the failed calls that are remembered.
func (l *Ledger) Failures() int { return len(l.failures) }

// Project is a directory's entry in the ledger.
type Project struct {
	// ID is the directory's own, or 0 if it has none or only inherits one.
	ID uint32
	// Original is the ID that it had before it was given another.
	Original uint32
	SetBy    api.Process
	SetAt    time.Time
	// Found is what the last look read.
	Found fact.Project
}

// subject is an operation on a directory, or for a quotactl on a project.
type subject struct {
	Operation, Path string
	Dev             fact.Dev
	ID              uint32
}

// failure is a failed call that has not succeeded since.
type failure struct {
	fact.QuotaCall
	Since time.Time
}

func (l *Ledger) applyScan(scan *fact.PodScan) {
	if delete(l.local, scan.UID); len(scan.LocalVolumes) > 0 {
		l.local[scan.UID] = scan.LocalVolumes
	}
	maps.DeleteFunc(l.Projects[scan.UID], func(path string, p *Project) bool {
		found := slices.ContainsFunc(scan.Projects, func(found fact.Project) bool { return found.Path == path })
		return p.SetAt.Before(scan.At) && !found
	})
	for _, found := range scan.Projects {
		p := l.project(scan.UID, found.Path)
		p.Found = found
		if p.SetAt.Before(scan.At) && found.Readable && l.assign(scan.UID, p, found.ID) {
			p.SetBy, p.SetAt = api.Process{}, time.Time{}
		}
	}
}

func (l *Ledger) project(pod, path string) *Project {
	if l.Projects[pod] == nil {
		l.Projects[pod] = map[string]*Project{}
	}
	if l.Projects[pod][path] == nil {
		l.Projects[pod][strings.Clone(path)] = &Project{}
	}
	return l.Projects[pod][path]
}

// assign says whether the ID changed. The kubelet's teardown sets the same one again.
func (l *Ledger) assign(pod string, p *Project, id uint32) bool {
	if id == p.Found.Inherited {
		id = 0
	}
	switch {
	case id == p.ID:
		return false
	case id == 0 || p.ID == 0 || id == p.Original || l.sharesID(pod, p):
		// Moving off a shared ID is the repair, not a new fault.
		p.Original = 0
	case p.Original == 0:
		p.Original = p.ID
	}
	p.ID = id
	l.n.Revision++
	return true
}

func (l *Ledger) sharesID(pod string, p *Project) bool {
	for other, projects := range l.Projects {
		for _, q := range projects {
			if other != pod && q.ID == p.ID && q.Found.Dev == p.Found.Dev {
				return true
			}
		}
	}
	return false
}

func (l *Ledger) applyCall(call fact.QuotaCall) {
	n := l.n
	on := subject{Operation: call.Operation, Path: call.Path.Relative}
	var pod *model.Pod
	if on.Path == "" {
		on.Dev, on.ID = call.Dev, call.ID
		pod, _ = l.owner(call.Dev, call.ID)
	} else {
		pod = n.Follow(call.Path.Pod)
		n.WantLook(call.Path.Pod)
	}
	// The kubelet finds a free ID by asking for quotas that do not exist.
	failed := call.Errno != 0 && (!call.Query || call.Errno != syscall.ENOENT && call.Errno != syscall.ESRCH)
	n.Observer.QuotaCalled(call, pod, failed)

	// Anyone may ask a filesystem about quotas that it lacks.
	probe := call.Query &&
		slices.Contains(
			[]syscall.Errno{syscall.ENOTTY, syscall.EOPNOTSUPP, syscall.ENOSYS, syscall.EPERM, syscall.EINVAL},
			call.Errno)
	switch old := l.failures[on]; {
	case !failed:
		delete(l.failures, on)
	case old != nil:
		old.QuotaCall = call
	case !probe && len(l.failures) < maxQuotaFailures:
		l.failures[on] = &failure{call, call.At}
	}

	if call.Operation == fact.SetProject && !failed && pod != nil && layout.CarriesProject(on.Path) {
		if p := l.project(pod.UID, on.Path); l.assign(pod.UID, p, call.ID) || p.SetAt.IsZero() {
			p.SetBy, p.SetAt = call.Process, call.At
		}
	}
}

// owner finds a directory that has the ID, on disk or in /etc/projects.
// A zero dev matches any filesystem.
func (l *Ledger) owner(dev fact.Dev, id uint32) (*model.Pod, string) {
	n := l.n
	if id == 0 {
		return nil, ""
	}
	for _, pod := range n.Pods {
		for path, p := range l.Projects[pod.UID] {
			if p.ID == id && (dev == 0 || dev == p.Found.Dev) {
				return pod, path
			}
		}
	}
	for _, entry := range l.records.Dirs {
		uid, _, _ := strings.Cut(entry.Name, "/")
		if pod := n.Pods[uid]; entry.ID == id && pod != nil && l.Projects[pod.UID][entry.Name] != nil {
			if dev == 0 || dev == l.Projects[pod.UID][entry.Name].Found.Dev {
				return pod, entry.Name
			}
		}
	}
	return nil, ""
}

func (l *Ledger) expire() {
	n := l.n
	maps.DeleteFunc(l.Projects, func(uid string, _ map[string]*Project) bool { return n.Pods[uid] == nil })
	maps.DeleteFunc(l.local, func(uid string, _ []fact.LocalVolume) bool { return n.Pods[uid] == nil })
	maps.DeleteFunc(l.failures, func(on subject, f *failure) bool {
		old := n.Now.Sub(f.At) > keepQuotaFailure
		if on.Path == "" {
			owner, _ := l.owner(on.Dev, on.ID)
			return old && (owner == nil || f.Query)
		}
		pod := n.Pods[f.Path.Pod]
		if pod == nil || old && (f.Query || !layout.CarriesProject(on.Path)) {
			return true
		}
		return pod.SeenAt.After(f.At) && layout.CarriesProject(on.Path) && l.Projects[pod.UID][on.Path] == nil
	})
}
