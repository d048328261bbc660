package model

import (
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/pkg/api"
)

// Old versions of an object are kept just long enough to learn which one a new
// container started with.
const (
	maxVersions = 8
	keepVersion = time.Minute
)

const unanswered = "it has not answered yet"

// Cluster is what the Kubernetes API says.
type Cluster struct {
	// Specs is keyed by the name of the pod's directory.
	Specs   map[string]*fact.PodSpec
	Objects map[fact.Ref]*Object
	// Namespaces has the ignore annotation of each namespace of those pods, once it has been asked for.
	Namespaces map[string]string
	// Problem says why the list of pods is not current; otherwise it has been since Since.
	Problem string
	Since   time.Time

	enabled  bool
	watching fact.Watching
	tables   wantedTables
}

func newCluster(config Config) Cluster {
	return Cluster{
		Specs: map[string]*fact.PodSpec{}, Objects: map[fact.Ref]*Object{}, Problem: unanswered,
		Namespaces: map[string]string{}, enabled: config.API, watching: config.Watching(),
	}
}

// Object is a ConfigMap or Secret that a pod on this node uses.
type Object struct {
	// Object is its latest version, or nil before the first answer.
	*fact.Object
	Problem string
	Since   time.Time
	// Fetching is set while a later version may exist. What is behind this one still is, but nothing passes.
	Fetching bool
	// Refused is set while the agent has no room to watch it.
	Refused bool
	// Existed is set if it has been seen at all.
	Existed bool
	// WasImmutable is set if any version that has been seen was.
	WasImmutable bool
	// Earlier has its recent versions, oldest first.
	Earlier []*fact.Object

	// files are what a volume of the whole object should hold.
	files map[string]WantedFile
	// users names the directories of the pods that use it.
	users []string
}

// Connected says whether the list of pods is current.
func (c *Cluster) Connected() bool { return c.enabled && c.Problem == "" }

// Answered says whether every watch has given its first answer, good or bad.
func (c *Cluster) Answered() bool {
	for _, o := range c.Objects {
		if o.Since.IsZero() && o.Problem == "" {
			return false
		}
	}
	for _, spec := range c.Specs {
		if _, answered := c.Namespaces[spec.Namespace]; !answered {
			return false
		}
	}
	return !c.enabled || c.Problem != unanswered
}

// Uncompared says why an object cannot be compared with the disk now, or is "".
func (c *Cluster) Uncompared(ref fact.Ref) string {
	switch o := c.Objects[ref]; {
	case ref.Kind == fact.Secret && !c.watching.Secrets:
		return "not compared: the agent may not read Secrets, and was sent no digests of this one"
	case ref.Kind == fact.ConfigMap && !c.watching.ConfigMaps:
		return "not compared: the agent watches no ConfigMaps, and was sent no digests of this one"
	case c.Problem != "":
		return api.WatchIsDown + "pods is down: " + c.Problem
	case o == nil:
		return "not compared: the pod has finished"
	case o.Object == nil && o.Problem == "":
		return BeingFetched(ref)
	case o.Refused:
		return "not compared: the agent was sent no digests of " + ref.String() + ", and does not watch it: " + o.Problem
	case o.Problem != "":
		return api.WatchIsDown + ref.String() + " is down: " + o.Problem
	default:
		return ""
	}
}

// BeingFetched says why an object cannot be compared yet.
func BeingFetched(ref fact.Ref) string {
	return "not compared yet: " + ref.String() + " is being fetched"
}

// Fetching says whether the version that is compared may no longer be the API's.
func (c *Cluster) Fetching(ref fact.Ref) bool {
	o := c.Objects[ref]
	return o != nil && o.Fetching && c.Uncompared(ref) == ""
}

func (n *Node) applyAPI(f fact.Fact) {
	switch f := f.(type) {
	case fact.PodSpecs:
		n.applySpecs(f)
	case *fact.Object:
		n.applyObject(f)
	case fact.Outdated:
		if o := n.Cluster.Objects[f.Ref]; o != nil {
			o.Fetching = true
		}
	case fact.Namespace:
		n.Cluster.Namespaces[f.Name] = f.Ignore
	case fact.WatchState:
		n.applyWatchState(f)
	case fact.MountErrors:
		if pod := n.Pods[f.Pod]; pod != nil {
			for name, v := range pod.Volumes {
				// An event from before the last good sync is history. Event times are whole seconds.
				if e, ok := f.Volumes[name]; ok && (v.Failure != nil || e.At.Add(time.Second).After(v.LastSync)) {
					v.MountError = e
				}
			}
		}
	}
}

func (n *Node) applySpecs(specs fact.PodSpecs) {
	if specs.Listed {
		clear(n.Cluster.Specs)
	}
	for _, spec := range specs.Deleted {
		if old := n.Cluster.Specs[spec.Dir]; old != nil && old.UID == spec.UID {
			delete(n.Cluster.Specs, spec.Dir)
		}
	}
	for _, spec := range specs.Present {
		n.Cluster.Specs[spec.Dir] = spec
	}
	for _, o := range n.Cluster.Objects {
		o.users = o.users[:0]
	}
	inUse := map[string]bool{}
	for dir, spec := range n.Cluster.Specs {
		inUse[spec.Namespace] = true
		for _, ref := range spec.Watched(n.Watching()) {
			if n.Cluster.Objects[ref] == nil {
				n.Cluster.Objects[ref] = &Object{}
			}
			n.Cluster.Objects[ref].users = append(n.Cluster.Objects[ref].users, dir)
		}
	}
	maps.DeleteFunc(n.Cluster.Objects, func(_ fact.Ref, o *Object) bool { return len(o.users) == 0 })
	maps.DeleteFunc(n.Cluster.Namespaces, func(name, _ string) bool { return !inUse[name] })
	for _, pod := range n.Pods {
		if pod.Spec != n.Cluster.Specs[pod.UID] {
			pod.attachSpec()
		}
	}
}

func (n *Node) applyObject(version *fact.Object) {
	o := n.Cluster.Objects[version.Ref]
	if o == nil {
		return
	}
	waited := o.Fetching
	o.Fetching = version.Outdated
	if o.Object != nil && o.UID == version.UID && o.ResourceVersion == version.ResourceVersion {
		if waited {
			n.recompareUsers(o, false)
		}
		return
	}
	if o.Object != nil {
		o.Earlier = append(o.Earlier[max(0, len(o.Earlier)+1-maxVersions):], o.Object)
	}
	o.Object, o.files, o.Existed = version, nil, o.Existed || version.UID != ""
	o.WasImmutable = o.WasImmutable || version.Immutable
	n.recompareUsers(o, version.Live)
}

func (n *Node) recompareUsers(o *Object, live bool) {
	for _, dir := range o.users {
		if pod := n.Pods[dir]; pod != nil {
			pod.recompare(live)
		}
	}
}

func (c *Cluster) expireVersions(now time.Time) {
	for _, o := range c.Objects {
		for len(o.Earlier) > 1 && now.Sub(o.Earlier[1].At) > keepVersion {
			o.Earlier = slices.Delete(o.Earlier, 0, 1)
		}
	}
}

func (n *Node) applyWatchState(state fact.WatchState) {
	set := func(problem *string, since *time.Time) {
		if state.Problem == "" && (*problem != "" || since.IsZero()) {
			*since = n.Now
		}
		*problem = state.Problem
	}
	switch o := n.Cluster.Objects[state.Ref]; {
	case state.Resource == fact.Pods:
		set(&n.Cluster.Problem, &n.Cluster.Since)
	case state.Resource == fact.Objects && o != nil:
		set(&o.Problem, &o.Since)
		if o.Refused = state.Refused; o.Refused && o.Object != nil {
			o.Object, o.Earlier, o.files = nil, nil, nil
			n.recompareUsers(o, false)
		}
	}
}

// Watches says whether the agent means to watch an object.
func (c *Cluster) Watches(ref fact.Ref) bool {
	return c.watching.Covers(ref) && (c.Objects[ref] == nil || !c.Objects[ref].Refused)
}

// LostKeys says whether a recent version had a key that the latest lacks.
func (o *Object) LostKeys() bool {
	for _, version := range o.Earlier {
		for key := range version.Keys {
			if _, kept := o.Keys[key]; !kept {
				return true
			}
		}
	}
	return false
}
