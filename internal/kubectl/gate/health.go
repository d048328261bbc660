package gate

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/release"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/internal/view/remedy"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/internal/view/workload"
	"github.com/mountsight/mountsight/pkg/api"
)

const (
	// staysUp is how long a new container that has its content must run, and afterRead how long after its last read.
	staysUp   = 10 * time.Second
	afterRead = 5 * time.Second
	// crashLoop is the number of restarts after which one more exit fails the gate. Many programs exit once or twice
	// while what they need is starting.
	crashLoop = 2
	// startGrace is how long a pod may lack a node, an image or an object, unless --grace says otherwise.
	startGrace = 30 * time.Second
	// recent is how long a start or an end has to do with a release. It is a Deployment's default progress deadline.
	recent = 10 * time.Minute
)

// container is one container's spec and status.
type container struct {
	corev1.ContainerStatus
	spec *corev1.Container
	init bool
}

func containersOf(pod *corev1.Pod) (all []container) {
	add := func(specs []corev1.Container, statuses []corev1.ContainerStatus, init bool) {
		for _, state := range statuses {
			if at := slices.IndexFunc(specs, func(c corev1.Container) bool { return c.Name == state.Name }); at >= 0 {
				all = append(all, container{state, &specs[at], init})
			}
		}
	}
	add(pod.Spec.InitContainers, pod.Status.InitContainerStatuses, true)
	add(pod.Spec.Containers, pod.Status.ContainerStatuses, false)
	return all
}

func (c container) lastExit() *corev1.ContainerStateTerminated {
	return cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
}

// done says whether it has ended as it was meant to, or by a policy of its own.
func (c container) done(pod *corev1.Pod) bool {
	exit := c.State.Terminated
	return exit != nil && workload.StaysEnded(pod, c.spec, exit.ExitCode, c.init) &&
		(exit.ExitCode == 0 || c.spec.RestartPolicy != nil && !c.init)
}

// exitWords leaves out the termination message, which is the program's own and can have a value in it.
func (c container) exitWords(pod *corev1.Pod) string {
	exit, reason := c.lastExit(), ""
	if exit.Reason != "" && exit.Reason != "Error" {
		reason = " (" + exit.Reason + ")"
	}
	return fmt.Sprintf("%s/%s exited with code %d%s, after %s", pod.Name, c.Name, exit.ExitCode, reason,
		text.Count(int(c.RestartCount), "restart"))
}

func (c container) logs(pod *corev1.Pod) string {
	return remedy.Log(pod.Namespace, pod.Name, c.Name)
}

// isSteady spares the survey a copy of a pod that has nothing to show.
func (s *survey) isSteady(pod *corev1.Pod) bool {
	young := s.client.Now().Add(-2 * s.Settle)
	return pod.Status.Phase == corev1.PodRunning && !slices.ContainsFunc(containersOf(pod), func(c container) bool {
		running := c.State.Running
		return !c.done(pod) && (running == nil || running.StartedAt.After(young) || c.unready())
	})
}

// unready covers a running container whose probes have not passed.
func (c container) unready() bool {
	return c.State.Running != nil && !c.Ready && (c.spec.ReadinessProbe != nil || c.spec.StartupProbe != nil)
}

// trouble says what keeps a pod from running, if anything does. One that a rollout is replacing fails nothing.
func (s *survey) trouble(ctx context.Context, p *watchedPod) (worst hold) {
	worst = s.unscheduled(p)
	named := slices.Contains(s.targets, s.ref(p.Pod))
	all := containersOf(p.Pod)
	if p.Status.Phase == corev1.PodPending || slices.ContainsFunc(all, container.lacksConfig) {
		for _, o := range p.objects {
			if key := release.MissingKey(&p.Spec, o); key != "" {
				worst = hold{state: api.Failed, why: missingKey("pod "+p.Name, key, o)}
			}
		}
	}
	for _, c := range all {
		// An init container keeps the others from starting, and any container keeps a rollout from ending.
		counts := c.init && p.Status.Phase == corev1.PodPending || named && s.counts(c.Name) ||
			slices.Contains(p.users, c.Name)
		if !counts || s.goal == api.HopDisk || c.done(p.Pod) {
			continue
		}
		if h := s.containerTrouble(
			ctx,
			p,
			c,
		); h.state != "" &&
			(worst.state == "" || h.state.Rank() > worst.state.Rank()) {
			worst = h
		}
	}
	if worst.state == api.Failed {
		if w := s.rollout(ctx, s.ref(p.Pod)); w != nil && w.Replaces(p.Pod) {
			return hold{}
		}
	}
	return worst
}

func (c container) lacksConfig() bool {
	return c.State.Waiting != nil && c.State.Waiting.Reason == "CreateContainerConfigError"
}

func (s *survey) unscheduled(p *watchedPod) hold {
	for _, c := range p.Status.Conditions {
		if c.Type != corev1.PodScheduled || c.Reason != corev1.PodReasonUnschedulable || p.Spec.NodeName != "" {
			continue
		}
		h := s.stalled(p, c.LastTransitionTime.Time, "pod "+p.Name+" cannot be scheduled: "+c.Message)
		// Room is being made for it.
		if p.Status.NominatedNodeName != "" || s.draining[workload.Of(p.Pod)] {
			h.state, h.until = api.Pending, time.Time{}
		}
		return h
	}
	return hold{}
}

// stalled fails a pod that has been unable to start for too long. A change gives it a new chance.
func (s *survey) stalled(p *watchedPod, since time.Time, why string) hold {
	h := hold{state: api.Pending, why: why, command: remedy.DescribePod(p.Namespace, p.Name)}
	for _, o := range p.objects {
		if o.Digests.DataWrittenAt.After(since) {
			since = o.Digests.DataWrittenAt
		}
	}
	if left := since.Add(cmp.Or(s.Grace, startGrace)).Sub(s.client.Now()); left > 0 {
		h.until = time.Now().Add(left)
	} else {
		h.state = api.Failed
	}
	return h
}

var (
	cannotStart = []string{
		"CreateContainerConfigError", "CreateContainerError", "ErrImagePull", "ImagePullBackOff", "InvalidImageName",
		"ErrImageNeverPull",
	}
	// onlyNames are the kubelet's messages that are known to quote no value.
	onlyNames = regexp.MustCompile(`^(couldn't find key \S+ in \w+ \S+|(secret|configmap) "\S+" not found)$`)
)

func (s *survey) containerTrouble(ctx context.Context, p *watchedPod, c container) hold {
	exit, waiting, running := c.lastExit(), c.State.Waiting, c.State.Running
	switch {
	case waiting != nil && slices.Contains(cannotStart, waiting.Reason):
		why := fmt.Sprintf("%s/%s cannot start: %s", p.Name, c.Name, waiting.Reason)
		if onlyNames.MatchString(waiting.Message) {
			why += ": " + waiting.Message
		}
		return s.stalled(p, waitingSince(p.Pod, c), why)
	case running == nil && exit != nil:
		h := hold{state: api.Pending, why: c.exitWords(p.Pod), command: c.logs(p.Pod)}
		// A run from before the change says nothing of it, and the change may be the repair. Times are in whole
		// seconds.
		if c.RestartCount >= crashLoop && p.isNew(exit.StartedAt.Add(-time.Second)) &&
			exit.FinishedAt.Sub(exit.StartedAt.Time) < recent {
			h.state, h.why = api.Failed, h.why+": a crash loop"
		}
		return h
	case c.unready() && p.isNew(running.StartedAt.Time) && s.goal == api.HopRead:
		return s.unreadyTrouble(ctx, p, c)
	}
	return hold{}
}

// waitingSince is the last thing to have happened to a pod before a container's start.
func waitingSince(pod *corev1.Pod, c container) time.Time {
	times := []time.Time{pod.CreationTimestamp.Time}
	for _, condition := range pod.Status.Conditions {
		times = append(times, condition.LastTransitionTime.Time)
	}
	if exit := c.lastExit(); exit != nil {
		times = append(times, exit.FinishedAt.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// unreadyTrouble lets be a container that has long been unready, as a standby is, unless its rollout has failed.
func (s *survey) unreadyTrouble(ctx context.Context, p *watchedPod, c container) hold {
	h := hold{state: api.Pending, why: fmt.Sprintf("%s/%s is not Ready", p.Name, c.Name), command: c.logs(p.Pod)}
	if w := s.rollout(ctx, s.ref(p.Pod)); w != nil && w.Failure != "" {
		h.state, h.why = api.Failed, fmt.Sprintf("%s, and %s %s", h.why, workload.Of(p.Pod), w.Failure)
	} else if s.Settle == 0 || s.client.Now().Sub(c.State.Running.StartedAt.Time) >= recent {
		return hold{}
	}
	return h
}

// settle holds back a row that has passed while its container is too young to be believed.
func (s *survey) settle(row *status.Row, p *watchedPod) {
	all := containersOf(p.Pod)
	at := slices.IndexFunc(all, func(c container) bool { return c.Name == row.Container })
	switch _, stopped := row.Hops.Stop(api.HopRead); {
	case stopped || s.goal != api.HopRead || s.Settle == 0:
		return
	case at >= 0 && all[at].done(p.Pod), at < 0 && p.Status.Phase != corev1.PodPending:
		return
	case at < 0 || all[at].State.Running == nil:
		// The agent sees a start before the API does.
		row.Hops.Read = api.Hop{State: api.Pending, Reason: "it is starting", Unsettled: true}
		return
	}
	c, startedAt := all[at], all[at].State.Running.StartedAt.Time
	needs, why := s.Settle, "it has only just started, and has not opened the file"
	if row.Env || row.Hops.Read.State != api.Unused {
		if !p.isNew(startedAt) {
			return // it has outlived a change
		}
		needs = min(s.Settle, max(staysUp, row.ReadAt.Add(afterRead).Sub(startedAt)))
		why = "it has only just started, and must stay up"
	}
	if exit := c.lastExit(); exit != nil && p.isNew(exit.StartedAt.Time) {
		// It must get further than last time.
		needs = max(needs, min(exit.FinishedAt.Sub(exit.StartedAt.Time)+afterRead, 2*s.Settle))
		why = fmt.Sprintf("it exited with code %d, has had %s, and must now stay up", exit.ExitCode,
			text.Count(int(c.RestartCount), "restart"))
	}
	if left := startedAt.Add(needs).Sub(s.client.Now()); left > 0 {
		row.Hops.Read = api.Hop{State: api.Pending, Reason: why, Unsettled: true}
		row.Until = time.Now().Add(left)
	}
}
