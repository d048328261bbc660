package remedy

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
)

func TestANameStaysOneWord(t *testing.T) {
	for _, name := range []string{"web", "web; echo oops #", "it's", "$(id) `id` *", "a  b"} {
		script := `kubectl() { printf '%s|' "$@"; }; ` + Named("shop", "deployment/"+name).Restart()
		out, err := exec.Command("sh", "-c", script).Output()
		if want := "-n|shop|rollout|restart|deployment/" + name + "|"; err != nil || string(out) != want {
			t.Errorf("got %q and %v, want %q", out, err, want)
		}
	}
}

func TestPlans(t *testing.T) {
	ok, pending := api.Hop{State: api.OK}, api.Hop{State: api.Pending}
	heldBack, failed := api.Hop{State: api.Pending, Unsettled: true}, api.Hop{State: api.Failed}
	stuck, accepted := api.Hop{State: api.Failed, Stuck: true}, api.Hop{State: api.Failed, Stuck: true, Accepted: true}
	unknown := api.Hop{State: api.Unknown}
	d := func(disk, container, read api.Hop, onChange api.OnChange) api.Delivery {
		return api.Delivery{
			Container: "app", ObjectVersion: api.ObjectVersion{Object: "configmap/app"}, OnChange: onChange,
			Hops: api.Hops{Disk: disk, Container: container, Read: read},
		}
	}
	pod := func(deliveries ...api.Delivery) Pod { return Pod{Name: "p", Deliveries: deliveries} }
	with := func(p Pod, change func(*Pod)) Pod { change(&p); return p }
	reloading := func(p *Pod) { p.Reloads = map[string][]string{"app": {"reload"}} }
	behind, missed := d(pending, heldBack, heldBack, api.Watches), d(ok, ok, failed, api.Broken)
	frozen := d(ok, stuck, ok, api.NeedsRestart)
	for name, c := range map[string]struct {
		pod              Pod
		workload, unsafe string
		want             string
	}{
		"current":              {pod: pod(d(ok, ok, ok, api.NeedsRestart))},
		"never read":           {pod: pod(d(ok, ok, api.Hop{State: api.Unused}, api.OnChangeUnused))},
		"accepted":             {pod: pod(d(ok, accepted, accepted, api.NeedsRestart))},
		"disk":                 {pod: pod(behind), want: "sync"},
		"a poller":             {pod: pod(d(ok, ok, pending, api.Watches)), want: "wait"},
		"read once":            {pod: pod(d(ok, ok, pending, api.NeedsRestart)), want: "restart"},
		"missed":               {pod: pod(missed), want: "restart"},
		"has a command":        {pod: with(pod(missed, behind), reloading), want: "sync reload"},
		"a command is no help": {pod: with(pod(frozen, missed, behind), reloading), want: "restart"},
		"a bad annotation": {
			pod: with(pod(missed), func(p *Pod) { p.BadReloads = errors.New("bad") }), want: "manual",
		},
		"unknown":           {pod: pod(d(ok, ok, unknown, api.NeedsRestart)), want: "unknown"},
		"an unknown disk":   {pod: pod(d(unknown, ok, failed, api.Broken)), want: "unknown"},
		"a missing key":     {pod: pod(frozen, d(stuck, heldBack, heldBack, api.Broken)), want: "manual manual"},
		"an invalid source": {pod: with(pod(missed), reloading), unsafe: "it is empty", want: "manual"},
		"an invalid credential": {
			pod:  with(pod(missed), func(p *Pod) { p.Findings = []api.Finding{{Reason: api.CredentialInvalid}} }),
			want: "manual",
		},
		"a bare pod":        {pod: pod(frozen), workload: "pod/p", want: "manual"},
		"a bare pod's disk": {pod: pod(behind), workload: "pod/p", want: "sync"},
		"a Job":             {pod: pod(frozen), workload: "job/j", want: "manual"},
		"an operator":       {pod: pod(frozen), workload: "cluster/db", want: "restart"},
	} {
		if c.workload == "" {
			c.workload = "deployment/web"
		}
		var got []string
		for _, step := range Plan(Named("shop", c.workload), []*Pod{&c.pod}, func() string { return c.unsafe }) {
			got = append(got, string(step.Action))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestReloadAnnotations(t *testing.T) {
	for annotation, want := range map[string]string{
		"":                               "map[]",
		"nginx -s reload":                `map["app":["sh" "-c" "nginx -s reload"]]`,
		"app=kill -HUP 1\n":              `map["app":["sh" "-c" "kill -HUP 1"]]`,
		`app: ["/reload", "a b"]`:        `map["app":["/reload" "a b"]]`,
		`{"app": "kill -HUP 1"}`:         `map["app":["sh" "-c" "kill -HUP 1"]]`,
		"{\"app\": [\n  \"/reload\"\n]}": `map["app":["/reload"]]`,
		`{"app": []}`:                    "no command",
		`{"app"`:                         "no JSON",
		"other=reload":                   "which the pod lacks",
		"app=reload\nand something":      "not CONTAINER=COMMAND",
	} {
		commands, err := ParseReloads(annotation, []string{"app"})
		if got := fmt.Sprintf(
			"%q",
			commands,
		); err == nil && got != want ||
			err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s and %v, want %s", annotation, got, err, want)
		}
	}
}

func TestGateFlagsGo(t *testing.T) {
	for words, want := range map[string]string{
		"it is idle; send it a request, or wait with --for=container":       "it is idle; send it a request",
		"it is too deep; wait with --for=container":                         "it is too deep",
		"restart the pod once, or pass --ignore-env":                        "restart the pod once",
		"Reload it. If it has no use for it, gate it with --for=container.": "Reload it.",
		"Raise --grace.reload.":                                             "Raise --grace.reload.",
	} {
		if got := WithoutGateFlags(words); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
