package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

// survey takes from one namespace's pods what no agent says: whether they start, stay up and get replaced.
// It keeps only the few pods that are new or in trouble.
type survey struct {
	*round
	namespace string
	objects   []cluster.Object
	// watched are the pods that are not simply running, by UID, and order is as they were listed.
	watched map[string]*watchedPod
	order   []*watchedPod
	// runs has the newest pod of each Job, or of each CronJob's Jobs.
	runs map[cluster.Target]*watchedPod
	// families has the live pods of each controller, and draining the workloads with a terminating one.
	families map[string]*family
	draining map[string]bool
}

// watchedPod is a pod, and the objects of the wait that it uses.
type watchedPod struct {
	*corev1.Pod
	objects []cluster.Object
	// users are the containers that use them.
	users []string
}

// isNew says whether something that started then had the pod's objects as they are now.
func (p *watchedPod) isNew(startedAt time.Time) bool {
	return !slices.ContainsFunc(p.objects, func(o cluster.Object) bool {
		return startedAt.Before(o.Digests.DataWrittenAt)
	})
}

func newSurvey(r *round, objects []cluster.Object) *survey {
	return &survey{
		round: r, namespace: objects[0].Namespace, objects: objects, watched: map[string]*watchedPod{},
		runs: map[cluster.Target]*watchedPod{}, families: map[string]*family{}, draining: map[string]bool{},
	}
}

func (s *survey) visit(pod *corev1.Pod) {
	if !cluster.Finished(pod) {
		s.addToFamily(pod)
	}
	p := &watchedPod{}
	for _, o := range s.objects {
		uses := s.scope.UsesOf(pod, o)
		if cluster.Finished(pod) {
			// The uses of a pod that has ended are those that it was started with.
			uses = s.scope.UsesOf(&corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}, o)
		}
		if len(uses) > 0 && len(s.Containers) > 0 {
			s.noteContainers(&pod.Spec)
		}
		before := len(p.users)
		for _, u := range uses {
			if s.counts(u.Container) {
				p.users = append(p.users, u.Container)
			}
		}
		if len(p.users) > before {
			p.objects = append(p.objects, o)
		}
	}
	switch {
	case pod.DeletionTimestamp != nil && !cluster.Finished(pod):
		s.draining[workload.Of(pod)] = true
	case len(p.objects) == 0:
	case cluster.Finished(pod) || jobOf(pod).Name != "":
		p.Pod = pod.DeepCopy()
		s.addRun(p)
		if !cluster.Finished(pod) {
			s.watch(p)
		}
	case !s.isSteady(pod):
		p.Pod = pod.DeepCopy()
		s.watch(p)
	}
}

func (s *survey) watch(p *watchedPod) { s.watched[string(p.UID)], s.order = p, append(s.order, p) }

// counts says whether --container lets a container in. A row without one stands for its whole pod.
func (p *Poller) counts(container string) bool {
	return len(p.Containers) == 0 || container == "" || slices.Contains(p.Containers, container)
}

func (s *survey) ref(pod *corev1.Pod) cluster.Ref {
	return cluster.RefOf(s.namespace, workload.Of(pod))
}

// conclude adds the holds, and withdraws from the rows what has not been earned.
func (s *survey) conclude(ctx context.Context, reports []status.Report) {
	troubles := map[string]hold{}
	for _, p := range s.order {
		if h := s.trouble(ctx, p); h.state != "" {
			h.cause, troubles[string(p.UID)] = true, h
			s.hold(h)
		}
	}
	for i := range reports {
		one := &reports[i]
		one.Rows = slices.DeleteFunc(one.Rows, func(r status.Row) bool { return !s.counts(r.Container) })
		one.Findings = slices.DeleteFunc(one.Findings, func(f status.Finding) bool { return !s.counts(f.Container) })
		for i := range one.Rows {
			row := &one.Rows[i]
			s.applyGrace(row)
			s.failIfStuck(row)
			if h, troubled := troubles[row.PodUID]; troubled {
				s.blame(row, h)
			} else if p := s.watched[row.PodUID]; p != nil {
				s.settle(row, p)
			}
		}
		if len(one.Rows) > 0 || !one.LeftOut && len(s.Containers) == 0 {
			s.holdForOldPods(ctx, s.objects[i])
		}
	}
	s.judgeRuns(ctx)
}

// blame puts a pod's trouble on a row that has passed, or that only waits for the container.
func (s *survey) blame(row *status.Row, h hold) {
	name, stopped := row.Hops.Stop(s.goal)
	if stopped && !row.Hops.At(name).Unsettled {
		return
	}
	*hopOf(row, cmp.Or(name, s.goal)) = api.Hop{State: h.state, Reason: h.why, Unsettled: true}
	row.RollingOut = false
}

// failIfStuck has a row say what the gate does, which does not wait for the agent's finding.
func (s *survey) failIfStuck(row *status.Row) {
	if name, stopped := row.Hops.Stop(s.goal); stopped && gateState(*row, name) == api.Failed {
		hopOf(row, name).State = api.Failed
	}
}

func hopOf(row *status.Row, name api.HopName) *api.Hop {
	switch name {
	case api.HopDisk:
		return &row.Hops.Disk
	case api.HopContainer:
		return &row.Hops.Container
	default:
		return &row.Hops.Read
	}
}

// readOnceGrace is what a process that reads only once gets all the same.
const readOnceGrace = 7 * time.Second

// applyGrace holds a process that has not read a file to the caller's grace, in place of the agent's.
func (s *survey) applyGrace(row *status.Row) {
	read := &row.Hops.Read
	if name, _ := row.Hops.Stop(s.goal); name != api.HopRead || !read.Behind() || read.Unsettled || read.Stuck ||
		read.Since.IsZero() {
		return
	}
	grace, why := s.Grace, fmt.Sprintf("; --grace gave it %s", s.Grace)
	if grace == 0 && row.ReadsOnce && read.State == api.Pending {
		grace = readOnceGrace
		why = "; it has read the file only at its start, and nothing in its pod can make it reload"
	}
	switch left := grace - time.Duration(read.WaitedSeconds*float64(time.Second)); {
	case grace == 0:
	case left > 0:
		read.State, row.Until = api.Pending, time.Now().Add(left)
	case read.State == api.Pending:
		read.State, read.Reason, read.Stuck = api.Failed, read.Reason+why, s.Grace == 0
	}
}
