package remedy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/pkg/api"
)

// Action is what a step does.
type Action string

// Actions, mildest first. The first two are no steps: they say why there is none.
const (
	Unknown Action = "unknown"
	Wait    Action = "wait"
	Sync    Action = "sync"
	Reload  Action = "reload"
	Restart Action = "restart"
	Manual  Action = "manual"
)

// Pod is what the planner needs of one.
type Pod struct {
	Name, UID  string
	Deliveries []api.Delivery
	Findings   []api.Finding
	// Reloads has each container's command, and BadReloads says why the annotation gave none.
	Reloads    map[string][]string
	BadReloads error
}

// Step is one action on one workload.
type Step struct {
	Namespace string   `json:"namespace"`
	Workload  string   `json:"workload"`
	Action    Action   `json:"action"`
	Reason    string   `json:"reason"`
	Pods      []string `json:"pods"`
	Command   string   `json:"command"`
	// Needs are what it is for.
	Needs []Need `json:"-"`
}

// Need is one object that one container lacks.
type Need struct {
	Pod               *Pod
	Container, Object string
	Action            Action
	// Why is the evidence.
	Why string
}

// Plan gives the fewest steps that make a workload's pods current, in their order. unsafe is asked,
// if a process is to be touched, why it should not load its files now.
func Plan(w Workload, pods []*Pod, unsafe func() string) (steps []Step) {
	needs := map[Action][]Need{}
	for _, pod := range pods {
		for _, d := range pod.Deliveries {
			if n := needOf(pod, d); n.Action != "" {
				needs[n.Action] = append(needs[n.Action], n)
			}
		}
	}
	if w.Rolling && len(needs) > 0 {
		all := slices.Concat(needs[Restart], needs[Reload], needs[Sync], needs[Manual], needs[Wait], needs[Unknown])
		all[0].Why = "a rollout is replacing its pods"
		s := w.step(Wait, all)
		s.Command = kubectl("-n", w.Namespace, "rollout", "status", w.Name)
		return []Step{s}
	}
	if touched := slices.Concat(needs[Restart], needs[Reload]); len(touched) > 0 {
		if why := cmp.Or(harm(w, pods), unsafe()); why != "" {
			s := w.step(Manual, touched)
			s.Reason = "nothing is restarted or reloaded, since " + why
			steps, needs[Restart], needs[Reload] = append(steps, s), nil, nil
		}
	}
	if len(needs[Restart]) > 0 && w.Manner != ByHand {
		absorb(w, needs)
	}
	for _, action := range []Action{Sync, Reload, Restart, Manual, Wait, Unknown} {
		if len(needs[action]) > 0 {
			steps = append(steps, w.step(action, needs[action]))
		}
	}
	return steps
}

// absorb drops the milder needs of the pods that a restart replaces anyway.
func absorb(w Workload, needs map[Action][]Need) {
	replaced := map[*Pod]bool{}
	for _, n := range needs[Restart] {
		replaced[n.Pod] = true
	}
	for _, action := range []Action{Sync, Reload, Wait, Unknown} {
		needs[action] = slices.DeleteFunc(needs[action], func(n Need) bool {
			covered := w.Manner == ByRollout || replaced[n.Pod]
			if covered && action != Unknown {
				needs[Restart] = append(needs[Restart], n)
			}
			return covered
		})
	}
}

func needOf(pod *Pod, d api.Delivery) Need {
	name, stopped := d.Hops.Stop(api.HopRead)
	currency, decides := d.Hops.Currency()
	// Files of no known object are tokens and labels.
	if d.Container == "" || d.Object == "" || !stopped && currency != api.CurrencyUnknown {
		return Need{}
	}
	hop := d.Hops.At(name)
	if !stopped {
		hop = d.Hops.At(decides)
	}
	n := Need{Pod: pod, Container: d.Container, Object: d.Object}
	n.Why = strings.TrimSuffix(cmp.Or(hop.Why(), string(hop.Finding), string(hop.State)), ".")
	frozen := func(h api.Hop) bool { return h.Stuck && !h.Accepted }
	switch {
	case !stopped && hop.Accepted:
		return Need{}
	case !hop.Behind():
		n.Action = Unknown
	case name == api.HopDisk && (hop.Stuck || hop.State == api.Failed && hop.Finding != api.VolumeStale):
		n.Action = Manual
	case frozen(d.Hops.Container) || frozen(d.Hops.Read):
		n.Action = Restart
	case name == api.HopDisk && !hop.Unsettled:
		n.Action = Sync
	case hop.Unsettled || name == api.HopContainer && hop.State == api.Pending:
		n.Action = Wait
	case name == api.HopContainer:
		n.Action = Restart
	default:
		n.Action = forReader(pod, d)
	}
	if n.Action == Restart && name == api.HopRead && !hop.Stuck && pod.BadReloads != nil {
		n.Action, n.Why = Manual, pod.BadReloads.Error() // its owner meant it not to be restarted
	}
	return n
}

// forReader covers a process that has not read what its container has.
func forReader(pod *Pod, d api.Delivery) Action {
	denied := func(f api.Finding) bool { return f.Cause == api.ReadDenied && f.Container == d.Container }
	switch {
	case slices.ContainsFunc(pod.Findings, denied):
		return Manual
	case d.Hops.Read.State == api.Pending && d.OnChange != api.NeedsRestart && d.OnChange != api.Broken &&
		pod.Reloads[d.Container] == nil:
		return Wait
	case pod.Reloads[d.Container] != nil:
		return Reload
	default:
		return Restart
	}
}

// harm says what the agents or the controller know against loading the files afresh.
func harm(w Workload, pods []*Pod) string {
	if w.Abandoned {
		return "its last rollout has passed its progress deadline"
	}
	for _, pod := range pods {
		for _, f := range pod.Findings {
			if f.Reason == api.CredentialInvalid || f.Reason == api.SourceMissing && !f.Accepted ||
				f.Reason == api.RestartedOnUpdate && f.Cause == api.Looping {
				return fmt.Sprintf("pod %s has %s", pod.Name, f.Reason)
			}
		}
		for _, d := range pod.Deliveries {
			if disk := d.Hops.Disk; disk.State == api.Failed && (disk.Stuck || disk.Finding != api.VolumeStale) {
				return fmt.Sprintf("the kubelet cannot write volume %s of pod %s", d.Volume, pod.Name)
			}
		}
	}
	return ""
}

func (w Workload) step(action Action, needs []Need) Step {
	s := Step{Namespace: w.Namespace, Workload: w.Name, Action: action, Needs: needs}
	s.Reason = fmt.Sprintf("%s in container %s: %s", needs[0].Object, needs[0].Container, needs[0].Why)
	for _, n := range needs {
		s.Pods = append(s.Pods, n.Pod.Name)
	}
	switch s.Pods = group.Distinct(s.Pods); action {
	case Sync:
		s.Command = kubectl(slices.Concat([]string{"mountsight", "wait", "-n", w.Namespace, "--sync", "--for=disk"},
			s.Objects())...)
	case Reload:
		var commands []string
		for _, n := range s.Containers() {
			commands = append(commands, kubectl(slices.Concat(
				[]string{
					"-n",
					w.Namespace,
					"exec",
					n.Pod.Name,
					"-c",
					n.Container,
					"--",
				},
				n.Pod.Reloads[n.Container],
			)...))
		}
		s.Command = strings.Join(commands, " && ")
	case Restart:
		if s.Command = w.Restart(s.Pods...); w.Note != "" {
			s.Reason += "; " + w.Note
		}
		if w.Manner == ByHand {
			s.Action = Manual
		}
	case Manual:
		s.Command = DescribePod(w.Namespace, s.Pods[0])
	}
	return s
}

// Objects names what the step brings.
func (s Step) Objects() (objects []string) {
	for _, n := range s.Needs {
		objects = append(objects, n.Object)
	}
	return group.Distinct(objects)
}

// Containers has one need for each container of each pod.
func (s Step) Containers() (needs []Need) {
	for _, alike := range group.By(s.Needs, func(n Need) [2]string { return [2]string{n.Pod.Name, n.Container} }) {
		needs = append(needs, alike[0])
	}
	return needs
}
