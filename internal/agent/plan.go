package agent

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/source/inspect"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	ticksPerList = 10
	// A look that something asked for needs a census at most this old.
	freshCensus = 250 * time.Millisecond
	// gather lets the kubelet finish the calls of one write before the look.
	gather = 2 * time.Millisecond
	// followUp finds what comes just after a change and makes no event: a
	// re-arm without BPF, a log directory, a container's command.
	followUp = 400 * time.Millisecond

	// A heavy pod waits for the light ones, and is looked at alone.
	// longestWait keeps them from starving it, and bounds its rest between two looks.
	longestWait = 10 * time.Second

	maxPodsPerJob = 32
	maxPlaced     = 1024
)

// plan decides what the inspector looks at next.
type plan struct {
	pace  pace
	ticks int
	// looks has the time at which each pod is due; earliest is the least of them.
	looks    map[string]time.Time
	earliest time.Time
	// notBefore keeps a pod that is costly to read from taking all the time.
	notBefore map[string]time.Time
	followUps map[string]bool
	turns     turns

	// job collects everything but the pods that were asked for.
	job               inspect.Job
	hasJob            bool
	routinePods       []string
	busy, onlyRoutine bool
	busySince         time.Time
	// hurried is set if the job is for pods of the first list.
	hurried bool
	// unseen has the pods of the first list that have not had a look; it is nil before that list.
	unseen map[string]bool
}

func newPlan() plan {
	return plan{looks: map[string]time.Time{}, notBefore: map[string]time.Time{}, followUps: map[string]bool{}}
}

func (p *plan) look(uid string, at time.Time) {
	at = clock.Later(at, p.notBefore[uid])
	if due, asked := p.looks[uid]; !asked || at.Before(due) {
		p.looks[uid] = at
	}
	if len(p.looks) == 1 || at.Before(p.earliest) {
		p.earliest = p.looks[uid]
	}
}

// routine plans one tick's share of the scans that repair the model.
func (p *plan) routine(n *model.Node, pace pace, open []finding.Finding) {
	p.hasJob, p.pace = true, pace
	p.job.Node = p.job.Node || p.unseen == nil || p.ticks%ticksPerList == 0
	p.ticks++
	if rules.NeedKubelet(n) {
		p.job.KubeletName, p.job.KubeletPID = cmp.Or(n.Kubelet.Process.Name, "kubelet"), n.Kubelet.Process.PID
	}
	if n.Once {
		return
	}
	maps.DeleteFunc(p.notBefore, func(_ string, at time.Time) bool { return at.Before(n.Now) })
	pods := slices.Collect(maps.Values(n.Pods))
	p.routinePods = p.stalest(slices.DeleteFunc(pods, func(pod *model.Pod) bool {
		age := n.Now.Sub(pod.SeenAt)
		return age < pace.fresh || n.Traced && age < tracedCycle && pod.IsHeavy()
	}), pace.pods)
	// What is paging someone should clear soon after it is mended.
	troubled := map[*model.Pod]bool{}
	for _, f := range open {
		if pod := n.Pods[f.PodUID]; pod != nil && f.Severity != api.Info {
			troubled[pod] = true
		}
	}
	p.routinePods = append(p.routinePods, p.stalest(slices.Collect(maps.Keys(troubled)), max(4, 2*pace.pods))...)
	p.routinePods = slices.DeleteFunc(p.routinePods, func(uid string) bool {
		heavy := n.Pods[uid].IsHeavy()
		if heavy {
			p.look(uid, n.Now) // so that it waits for its turn
		}
		return heavy
	})
}

// stalest leaves out the pods that are resting after a look, and heavy ones that wait for their turn.
func (p *plan) stalest(pods []*model.Pod, count int) []string {
	pods = slices.DeleteFunc(pods, func(pod *model.Pod) bool {
		_, planned := p.looks[pod.UID]
		return planned && pod.IsHeavy() || !p.notBefore[pod.UID].IsZero()
	})
	slices.SortFunc(pods, func(a, b *model.Pod) int { return a.SeenAt.Compare(b.SeenAt) })
	var uids []string
	for _, pod := range pods[:min(count, len(pods))] {
		uids = append(uids, pod.UID)
	}
	return uids
}

// take adds what the model has asked for.
func (p *plan) take(n *model.Node) {
	wants := n.TakeWants()
	for uid := range wants.Pods {
		p.look(uid, n.Now.Add(gather))
		if !n.Once && p.listedAll() {
			p.followUps[uid] = true
		}
	}
	p.job.Node = p.job.Node || wants.Node
	p.job.Place = append(p.job.Place, wants.PIDs[:min(len(wants.PIDs), maxPlaced-len(p.job.Place))]...)
	p.job.Space = append(p.job.Space, wants.Space...)
	p.hasJob = p.hasJob || wants.Node || len(wants.PIDs)+len(wants.Space) > 0
}

// next returns a job if one is due and the inspector is free.
func (p *plan) next(n *model.Node) (inspect.Job, bool) {
	if p.take(n); p.busy || !p.hasJob && !p.overdue(n.Now) {
		return inspect.Job{}, false
	}
	due := p.takeDue(n)
	if !p.hasJob && len(due) == 0 {
		return inspect.Job{}, false
	}
	job := p.job
	job.Hurry = !p.listedAll()
	p.hurried = job.Hurry && p.unseen != nil
	switch {
	case job.Hurry:
		job.CensusAge = time.Minute // a census for each batch would make start-up quadratic
	case len(due) > 0 && !n.Traced: // otherwise events have named the new processes
		job.CensusAge = freshCensus
	default:
		job.CensusAge = p.pace.census - p.pace.tick/2
	}
	p.onlyRoutine = len(due) == 0 && len(job.Space) == 0

	pods := append(due, p.routinePods...)
	slices.Sort(pods)
	for _, uid := range slices.Compact(pods) {
		delete(p.unseen, uid)
		job.Pods = append(job.Pods, n.Query(uid))
	}
	p.job, p.hasJob, p.routinePods, p.busy, p.busySince = inspect.Job{}, false, nil, true, n.Now
	return job, true
}

// takeDue picks the pods for the next job, longest waiting first.
func (p *plan) takeDue(n *model.Node) []string {
	var light, heavy []string
	for uid, at := range p.looks {
		if pod := n.Pods[uid]; at.After(n.Now) {
			continue
		} else if pod != nil && pod.IsHeavy() {
			heavy = append(heavy, uid)
		} else {
			light = append(light, uid)
		}
	}
	byTime := func(a, b string) int { return p.looks[a].Compare(p.looks[b]) }
	slices.SortFunc(light, byTime)
	due := light[:min(len(light), maxPodsPerJob)]
	// Nobody waits for an answer before the first list is done.
	inTurn := p.turns.mayScan(n.Now) || !p.listedAll() || n.Once
	if len(heavy) > 0 && inTurn {
		first := slices.MinFunc(heavy, byTime)
		if len(light) == 0 || n.Now.Sub(clock.Later(p.looks[first], p.turns.scanFrom)) > longestWait {
			due, p.turns.scanning = append(due, first), true
		}
	}
	for _, uid := range due {
		delete(p.looks, uid)
	}
	p.earliest = time.Time{}
	for uid, at := range p.looks {
		if !inTurn && slices.Contains(heavy, uid) {
			at = p.turns.scanFrom
		}
		p.earliest = clock.Earlier(cmp.Or(p.earliest, at), at)
	}
	return due
}

// finish says whether the job was only routine.
func (p *plan) finish(n *model.Node, r result) bool {
	if p.busy = false; p.turns.scanning {
		p.turns.scanned(p.busySince, n.Now)
	}
	for _, f := range r.facts {
		switch f := f.(type) {
		case fact.NodeScan:
			if p.unseen == nil {
				p.unseen = map[string]bool{}
				for uid := range n.Pods {
					p.unseen[uid] = true
				}
			}
		case fact.PutOff:
			if p.look(f.Pod, n.Now); p.hurried {
				p.unseen[f.Pod] = true
			}
		case *fact.PodScan:
			rest := min(dutyCycle*f.Took, time.Second)
			if pod := n.Pods[f.UID]; pod != nil && pod.IsHeavy() {
				rest = min(5*dutyCycle*f.Took, longestWait)
			}
			p.notBefore[f.UID] = n.Now.Add(rest)
			if p.followUps[f.UID] && !f.Gone {
				p.look(f.UID, n.Now.Add(followUp))
			}
			delete(p.followUps, f.UID)
		}
	}
	p.take(n)
	return p.onlyRoutine
}

// listedAll says whether every pod of the first list has been handed to the inspector.
func (p *plan) listedAll() bool { return p.unseen != nil && len(p.unseen) == 0 }

func (p *plan) overdue(now time.Time) bool { return len(p.looks) > 0 && !p.earliest.After(now) }

// wakeAt returns the time of the next look, if that is before latest.
func (p *plan) wakeAt(latest time.Time) time.Time {
	if p.busy || len(p.looks) == 0 {
		return latest
	}
	return clock.Earlier(latest, p.earliest)
}
