package kubectl

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
)

func TestWaitAsksOnlyTheNodesThatMatter(t *testing.T) {
	c := newTestCluster(t, Run)
	c.addReplica("web-0", "n0", hopOK, hopOK)
	c.addReplica("web-1", "n1", hopPending, hopOK)
	c.addReplica("done", "n2", hopPending, hopOK).Status.Phase = corev1.PodSucceeded
	c.addReplica("unrelated", "n3", hopPending, hopOK).Spec.Volumes = nil
	c.beforeLook = func() {
		if len(c.asked) > 0 {
			c.answers["n1"].deliveries[0] = appDelivery("web-1", hopOK, hopOK)
		}
	}
	c.run("wait configmap/app", exitReached, "1 of 2 reached read; web-1/main is pending at disk",
		"configmap/app (resourceVersion 7) reached read in 2 pods\n")
	if slices.Sort(c.asked); !slices.Equal(c.asked, []string{"n0", "n1", "n1"}) {
		t.Errorf("asked %v", c.asked)
	}
}

func TestWaitExitCodes(t *testing.T) {
	c := newTestCluster(t, Run)
	c.run("wait cm app --timeout=0", exitCannotTell, "no live pod")

	c.addReplica("web-0", "n0", hopOK, hopOK).Labels = map[string]string{"track": "stable"}
	c.addReplica("web-1", "n1", hopOK, hopMissed, missedReload("web-1"))
	c.run("wait cm/app --timeout=0", exitNotReached, "failed: 1 of 2 reached read", "Fix: Reload it.")
	c.run("wait cm/app --timeout=0 --for=container", exitReached)
	c.run("wait cm/app --timeout=0 -l track=stable", exitReached, "in 1 pod\n")

	c.answers["n1"] = answer{deliveries: []api.Delivery{appDelivery("web-1", hopPending, hopOK)}}
	c.run("wait cm/app --timeout=1ms", exitNotReached, "timed out after 1ms")

	c.answers["n1"] = answer{err: errors.New("connection refused")}
	c.run("wait cm/app --timeout=0", exitCannotTell, "unknown on node n1", "agents/agent-n1", "connection refused")

	c.configMap.ResourceVersion = "8"
	c.run("wait cm/app --timeout=0 -l track=stable", exitCannotTell, "about resourceVersion 7, not 8")
}

func TestWaitHasNoEvidenceAboutVariables(t *testing.T) {
	c := newTestCluster(t, Run)
	main := &c.addReplica("web-0", "n0", hopOK, hopOK).Spec.Containers[0]
	main.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: appRef}}}
	c.run("wait cm/app --timeout=0", exitCannotTell, "--ignore-env")
	c.run("wait cm/app --timeout=0 --ignore-env", exitReached)
	c.run("wait cm/app --timeout=0 --for=disk", exitReached)

	main.VolumeMounts = nil
	c.run("wait cm/app --timeout=0 --ignore-env", exitCannotTell, "no live pod mounts")
	c.run("wait cm/app --timeout=0 --for=disk", exitCannotTell, "no live pod mounts")
}

func TestWaitForSomeKeys(t *testing.T) {
	c := newTestCluster(t, Run)
	c.configMap.Data, c.configMap.BinaryData = map[string]string{"a": "", "deaf": "1"}, map[string][]byte{"b": {0}}
	pod := c.addReplica("web-0", "n0", hopOK, hopMissed)
	read := appDelivery("web-0", hopOK, hopOK)
	c.byKeys = map[string][]api.Delivery{"a b": {read}}
	const wait = "wait cm/app --timeout=0 "
	c.run(wait+"--key b --key a --key a", exitReached, "reached read in 1 pod, for a, b\n")
	c.run(wait+"--key a --key b -o json", exitReached, `"keys": [`)
	c.run(wait+"--key a --key deaf", exitNotReached)
	c.run(wait+"--key a --key typo", exitError, `there is no key "typo" in configmap/app`)
	c.run(wait+"--key=", exitError, `there is no key ""`)

	// One of the objects is enough to have it.
	c.others["/api/v1/namespaces/shop/secrets/db"] = &corev1.Secret{}
	pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: appRef}},
			{Secret: &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: "db"}}},
		},
	}}
	db := read
	db.ObjectVersion = api.ObjectVersion{Object: "secret/db"}
	c.byKeys["a"] = []api.Delivery{read, db}
	c.run(wait+"secret/db --key a", exitReached, "reached read in 1 pod, for a\n", "reached disk in 1 pod\n")
	c.run(wait+"secret/db --key typo", exitError, "in configmap/app, secret/db")
}

func TestAPassEndsWithTheHopAndNoMore(t *testing.T) {
	const plain = "ok: 1 of 1 reached read"
	for name, test := range map[string]struct {
		change func(*api.Delivery)
		want   string
	}{
		"read":     {func(d *api.Delivery) { d.OnChange, d.Hops.Read.Reason = api.Reloads, "it reloaded" }, plain},
		"unused":   {func(d *api.Delivery) { d.Hops.Read.State = api.Unused }, plain},
		"in doubt": {func(d *api.Delivery) { d.Hops.Read.Doubt = "it may not have reloaded" }, plain},
		"a copy":   {func(d *api.Delivery) { d.Copies = []api.Copy{{Path: "/applied"}} }, plain},
		"accepted": {func(d *api.Delivery) {
			d.Hops.Read = api.Hop{State: api.Failed, Accepted: true, Reason: "it has not reloaded"}
		}, plain + ", counting 1 accepted"},
	} {
		c := newTestCluster(t, Run)
		_, d := c.addWebPod("web-a", "new", hopOK)
		test.change(d)
		if out := c.run("wait cm/app --timeout=0", exitReached); !strings.HasSuffix(out, "\n"+test.want+"\n") {
			t.Errorf("%s:\n%s", name, out)
		}
	}
}

func TestWaitFollowsOnlyTheContentThatItFound(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*corev1.ConfigMap)
		code int
		want string
	}{
		"metadata":   {func(m *corev1.ConfigMap) { m.Labels = map[string]string{"a": "b"} }, exitReached, "(resourceVersion 8) reached"},
		"data":       {func(m *corev1.ConfigMap) { m.Data = map[string]string{"a": "b"} }, exitCannotTell, "from resourceVersion 7 to 8"},
		"binaryData": {func(m *corev1.ConfigMap) { m.BinaryData = map[string][]byte{"a": {0}} }, exitCannotTell, "changed during"},
		"made again": {func(m *corev1.ConfigMap) { m.UID = "newer" }, exitCannotTell, "changed during"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newTestCluster(t, Run)
			c.addReplica("web-0", "n0", hopPending, hopOK)
			c.beforeLook = func() {
				if len(c.asked) > 0 {
					test.edit(&c.configMap)
					delivered := appDelivery("web-0", hopOK, hopOK)
					c.configMap.ResourceVersion, delivered.ResourceVersion = "8", "8"
					c.answers["n0"].deliveries[0] = delivered
				}
			}
			c.run("wait cm/app", test.code, test.want)
		})
	}
}

func TestBadCommandLinesAreErrors(t *testing.T) {
	c := newTestCluster(t, Run)
	for commandLine, want := range map[string]string{
		"wait":                      "want -f FILE, or configmap/NAME",
		"wait pod/web":              `got "pod/web"`,
		"wait cm/app cm/other":      "get configmap/other in namespace shop",
		"wait service/web":          `got "service/web"`,
		"status cm/app cm/other":    "want one",
		"wait cm/":                  `got "cm/"`,
		"wait cm/app --for=applied": "--for must be disk, container or read",
		"wait cm/app --timeout=-1s": "negative",
		"wait cm/app --timeout=5":   "missing unit",
		"wait secret/absent":        "namespace shop",
		"wait cm/app --context=x":   "load the kubeconfig",
		"status cm/app -A":          "no namespace has a live pod",
		"status -o yaml":            "table or json",
		"status -l a=b":             "--selector needs",
		"stats":                     "unknown command",
	} {
		c.run(commandLine, exitError, want)
	}
}

func TestWaitAddsUpDeliveries(t *testing.T) {
	c := newTestCluster(t, Run)
	pod := c.addReplica("web-0", "n0", hopOK, hopOK)
	answers := func(deliveries ...api.Delivery) { c.answers["n0"] = answer{deliveries: deliveries} }
	to := func(container string, read api.Hop) api.Delivery {
		d := appDelivery("web-0", hopOK, read)
		d.Container = container
		return d
	}
	const wait = "wait cm/app --timeout=0"

	answers(to("main", hopOK))
	c.run(wait, exitReached)
	answers(to("main", hopMissed))
	c.run(wait, exitNotReached, "web-0/main is failed at read")
	answers(to("main", hopOK), to("uses-a-copy", hopMissed))
	c.run(wait, exitNotReached, "web-0/uses-a-copy is failed at read")
	c.run("status pod/web-0", exitReached, "web-0/uses-a-copy")
	answers(to("another", hopOK))
	c.run(wait, exitCannotTell, "does not see this volume")

	older := to("main", hopOK)
	older.ResourceVersion = "6"
	answers(older)
	c.run(wait, exitCannotTell, "about resourceVersion 6, not 7")

	exported := to("main", hopOK)
	exported.Copies = []api.Copy{{Key: "app.yaml", Path: "/etc/cni/net.d/10.conf", Writer: "main"}}
	answers(exported)
	c.run(wait, exitReached, "Not followed:", "10.conf (from app.yaml, by container main)")

	pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
		{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: appRef}},
	}
	answers(to("main", hopOK))
	c.run(wait, exitCannotTell, "--ignore-env")
	variables := to("main", api.Hop{State: api.Unused})
	variables.Volume, variables.Env = "", true
	answers(to("main", hopOK), variables)
	c.run(wait, exitReached)
}
