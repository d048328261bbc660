package kubectl

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/gate"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

func TestWaitAsksOnlyTheNodesThatMatter(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.AddReplica("web-0", "n0", fake.OK, fake.OK)
	c.AddReplica("web-1", "n1", fake.Pending, fake.OK)
	c.AddReplica("done", "n2", fake.Pending, fake.OK).Status.Phase = corev1.PodSucceeded
	c.AddReplica("unrelated", "n3", fake.Pending, fake.OK).Spec.Volumes = nil
	c.BeforeGet = func() {
		if len(c.Asked) > 0 {
			c.Answers["n1"].Deliveries[0] = fake.Delivery("web-1", fake.OK, fake.OK)
		}
	}
	c.Run("wait configmap/app", gate.ExitReached, "1 of 2 reached read; web-1/main is pending at disk",
		"configmap/app (resourceVersion 7) reached read in 2 pods\n")
	if slices.Sort(c.Asked); !slices.Equal(c.Asked, []string{"n0", "n1", "n1"}) {
		t.Errorf("asked %v", c.Asked)
	}
}

func TestWaitExitCodes(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.Run("wait cm app --timeout=0", gate.ExitCannotTell, "no live pod")

	c.AddReplica("web-0", "n0", fake.OK, fake.OK).Labels = map[string]string{"track": "stable"}
	c.AddReplica("web-1", "n1", fake.OK, fake.Missed, fake.MissedReload("web-1"))
	c.Run("wait cm/app --timeout=0", gate.ExitNotReached, "failed: 1 of 2 reached read", "Fix: Reload it.")
	c.Run("wait cm/app --timeout=0 --for=container", gate.ExitReached)
	c.Run("wait cm/app --timeout=0 -l track=stable", gate.ExitReached, "in 1 pod\n")

	c.Answers["n1"] = agents.Answer{Deliveries: []api.Delivery{fake.Delivery("web-1", fake.Pending, fake.OK)}}
	c.Run("wait cm/app --timeout=1ms", gate.ExitNotReached, "timed out after 1ms")

	stuck := api.Hop{State: api.Pending, Reason: "it has a copy", Stuck: true}
	c.Answers["n1"] = agents.Answer{Deliveries: []api.Delivery{fake.Delivery("web-1", fake.OK, stuck)}}
	c.Run("wait cm/app --timeout=0", gate.ExitNotReached, "is failed at read", "failed at read: web-1/main")

	c.Answers["n1"] = agents.Answer{Err: errors.New("connection refused")}
	c.Run("wait cm/app --timeout=0", gate.ExitCannotTell, "unknown on node n1", "agents/agent-n1", "connection refused")

	c.ConfigMap.ResourceVersion = "8"
	c.Run("wait cm/app --timeout=0 -l track=stable", gate.ExitCannotTell, "about resourceVersion 7, not 8")
}

func TestWaitHasNoEvidenceAboutVariables(t *testing.T) {
	c := fake.NewCluster(t, Run)
	main := &c.AddReplica("web-0", "n0", fake.OK, fake.OK).Spec.Containers[0]
	main.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: fake.Ref}}}
	c.Run("wait cm/app --timeout=0", gate.ExitCannotTell, "--ignore-env")
	c.Run("wait cm/app --timeout=0 --ignore-env", gate.ExitReached)
	c.Run("wait cm/app --timeout=0 --for=disk", gate.ExitReached)

	main.VolumeMounts = nil
	c.Run("wait cm/app --timeout=0 --ignore-env", gate.ExitCannotTell, "no live pod mounts")
	c.Run("wait cm/app --timeout=0 --for=disk", gate.ExitCannotTell, "no live pod mounts")
}

func TestWaitForSomeKeys(t *testing.T) {
	c := fake.NewCluster(t, Run)
	c.ConfigMap.Data, c.ConfigMap.BinaryData = map[string]string{"a": "", "deaf": "1"}, map[string][]byte{"b": {0}}
	pod := c.AddReplica("web-0", "n0", fake.OK, fake.Missed)
	read := fake.Delivery("web-0", fake.OK, fake.OK)
	c.ByKeys = map[string][]api.Delivery{"a b": {read}}
	const wait = "wait cm/app --timeout=0 "
	c.Run(wait+"--key b --key a --key a", gate.ExitReached, "reached read in 1 pod, for a, b\n")
	c.Run(wait+"--key a --key b -o json", gate.ExitReached, `"keys": [`)
	c.Run(wait+"--key a --key deaf", gate.ExitNotReached)
	c.Run(wait+"--key a --key typo", gate.ExitError, `there is no key "typo" in configmap/app`)
	c.Run(wait+"--key=", gate.ExitError, `there is no key ""`)

	// One of the objects is enough to have it.
	c.Others["/api/v1/namespaces/shop/secrets/db"] = &corev1.Secret{}
	pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: fake.Ref}},
			{Secret: &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: "db"}}},
		},
	}}
	db := read
	db.ObjectVersion = api.ObjectVersion{Object: "secret/db"}
	c.ByKeys["a"] = []api.Delivery{read, db}
	c.Run(wait+"secret/db --key a", gate.ExitReached, "reached read in 1 pod, for a\n", "reached disk in 1 pod\n")
	c.Run(wait+"secret/db --key typo", gate.ExitError, "in configmap/app, secret/db")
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
		c := fake.NewCluster(t, Run)
		_, d := c.AddWebPod("web-a", "new", fake.OK)
		test.change(d)
		if out := c.Run("wait cm/app --timeout=0", gate.ExitReached); !strings.HasSuffix(out, "\n"+test.want+"\n") {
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
		"metadata": {
			func(m *corev1.ConfigMap) { m.Labels = map[string]string{"a": "b"} },
			gate.ExitReached, "(resourceVersion 8) reached",
		},
		"data": {
			func(m *corev1.ConfigMap) { m.Data = map[string]string{"a": "b"} },
			gate.ExitCannotTell, "from resourceVersion 7 to 8",
		},
		"binaryData": {
			func(m *corev1.ConfigMap) { m.BinaryData = map[string][]byte{"a": {0}} },
			gate.ExitCannotTell, "changed during",
		},
		"made again": {func(m *corev1.ConfigMap) { m.UID = "newer" }, gate.ExitCannotTell, "changed during"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := fake.NewCluster(t, Run)
			c.AddReplica("web-0", "n0", fake.Pending, fake.OK)
			c.BeforeGet = func() {
				if len(c.Asked) > 0 {
					test.edit(&c.ConfigMap)
					delivered := fake.Delivery("web-0", fake.OK, fake.OK)
					c.ConfigMap.ResourceVersion, delivered.ResourceVersion = "8", "8"
					c.Answers["n0"].Deliveries[0] = delivered
				}
			}
			c.Run("wait cm/app", test.code, test.want)
		})
	}
}

func TestBadCommandLinesAreErrors(t *testing.T) {
	c := fake.NewCluster(t, Run)
	for commandLine, want := range map[string]string{
		"wait":                      "want -f FILE, or configmap/NAME",
		"wait pod/web":              `got "pod/web"`,
		"wait cm/app cm/other":      "get configmap/other in namespace shop",
		"wait service/web":          `got "service/web"`,
		"status cm/app cm/other":    "want one",
		"wait cm/":                  `got "cm/"`,
		"wait cm/app --for=applied": "--for must be disk, container or read",
		"wait cm/app --timeout=-1s": "negative",
		"wait cm/app --grace=-1s":   "negative",
		"wait cm/app -A":            "no namespace has a pod of configmap/app",
		"wait cm/app --timeout=5":   "missing unit",
		"wait secret/absent":        "namespace shop",
		"wait cm/app --context=x":   "load the kubeconfig",
		"status cm/app -A":          "no namespace has a live pod",
		"status -o yaml":            "table or json",
		"status -l a=b":             "--selector needs",
		"stats":                     "unknown command",
	} {
		c.Run(commandLine, gate.ExitError, want)
	}
}

func TestWaitAddsUpDeliveries(t *testing.T) {
	c := fake.NewCluster(t, Run)
	pod := c.AddReplica("web-0", "n0", fake.OK, fake.OK)
	answers := func(deliveries ...api.Delivery) { c.Answers["n0"] = agents.Answer{Deliveries: deliveries} }
	to := func(container string, read api.Hop) api.Delivery {
		d := fake.Delivery("web-0", fake.OK, read)
		d.Container = container
		return d
	}
	const wait = "wait cm/app --timeout=0"

	answers(to("main", fake.OK))
	c.Run(wait, gate.ExitReached)
	answers(to("main", fake.Missed))
	c.Run(wait, gate.ExitNotReached, "web-0/main is failed at read")
	answers(to("main", fake.OK), to("uses-a-copy", fake.Missed))
	c.Run(wait, gate.ExitNotReached, "web-0/uses-a-copy is failed at read")
	c.Run("status pod/web-0", gate.ExitReached, "web-0/uses-a-copy")
	answers(to("another", fake.OK))
	c.Run(wait, gate.ExitCannotTell, "does not see this volume")

	older := to("main", fake.OK)
	older.ResourceVersion = "6"
	answers(older)
	c.Run(wait, gate.ExitCannotTell, "about resourceVersion 6, not 7")

	exported := to("main", fake.OK)
	exported.Copies = []api.Copy{{Key: "app.yaml", Path: "/etc/cni/net.d/10.conf", Writer: "main"}}
	answers(exported)
	c.Run(wait, gate.ExitReached, "Not followed:", "10.conf (from app.yaml, by container main)")

	pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
		{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: fake.Ref}},
	}
	answers(to("main", fake.OK))
	c.Run(wait, gate.ExitCannotTell, "--ignore-env")
	variables := to("main", api.Hop{State: api.Unused})
	variables.Volume, variables.Env = "", true
	answers(to("main", fake.OK), variables)
	c.Run(wait, gate.ExitReached)
}
