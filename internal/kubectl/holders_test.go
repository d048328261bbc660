package kubectl

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/holders"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/fake"
)

const (
	oldPassword, newPassword = "canary-old", "canary-new"
	holdersOfDB              = "holders secret/db --key password -A"
)

// rotation is a cluster in which shop's secret/db has its new password.
type rotation struct {
	*fake.Cluster
	t *testing.T
	// old is the flag that gives the old one.
	old string
}

func newRotation(t *testing.T) rotation {
	r := rotation{Cluster: fake.NewCluster(t, Run), t: t}
	r.secret("shop", "db", "password", newPassword).Data["user"] = []byte("app")
	r.old = r.oldValue(oldPassword + "\r\n")
	return r
}

func (r rotation) oldValue(content string) string {
	path := filepath.Join(r.t.TempDir(), "old")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		r.t.Fatal(err)
	}
	return " --old-value-file " + path
}

func (r rotation) secret(namespace, name, key, value string) *corev1.Secret {
	s := &corev1.Secret{Data: map[string][]byte{key: []byte(value)}}
	s.Namespace, s.Name, s.UID, s.ResourceVersion = namespace, name, "uid", "7"
	r.Others["/api/v1/namespaces/"+namespace+"/secrets/"+name] = s
	return s
}

func mounting(secret string) corev1.PodSpec {
	spec := fake.Pod("", "").Spec
	spec.Volumes[0].VolumeSource = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}}
	return spec
}

// user adds a pod that mounts a Secret, and returns its agent's answer.
func (r rotation) user(namespace, name, secret string, read api.Hop) (*corev1.Pod, *api.Delivery) {
	pod, d := r.AddWebPod(name, "new", read)
	pod.Namespace, pod.OwnerReferences, pod.Spec.Volumes = namespace, nil, mounting(secret).Volumes
	d.Namespace, d.ObjectVersion = namespace, api.ObjectVersion{
		Object:          "secret/" + secret,
		UID:             "uid",
		ResourceVersion: "7",
	}
	return pod, d
}

// expect requires exactly these items, each as "NAMESPACE WORKLOAD OBJECT KEY CAUSE", and that no value is printed.
func (r rotation) expect(command string, code int, want ...string) {
	r.t.Helper()
	var out, report strings.Builder
	args := append(strings.Fields(command), "--kubeconfig="+r.Kubeconfig)
	codes := [2]int{Run(r.t.Context(), args, &out, &out), Run(r.t.Context(), append(args, "-ojson"), &report, &out)}
	var result holders.Report
	if err := json.Unmarshal([]byte(report.String()), &result); err != nil && code != 2 {
		r.t.Fatalf("%s: %v:\n%s", command, err, &out)
	}
	var got []string
	for _, i := range append(result.Items, result.Unknown...) {
		got = append(
			got,
			strings.Join(strings.Fields(fmt.Sprintln(i.Namespace, i.Workload, i.Object, i.Key, i.Cause)), " "),
		)
	}
	if r.t.Log(&out); codes != [2]int{code, code} || !slices.Equal(got, want) {
		r.t.Errorf("%s: exit %v with %q, want %d with %q", command, codes, got, code, want)
	}
	if all := out.String() + report.String(); strings.Contains(all, "canary") || strings.Contains(all, "Y2FuYXJ5") {
		r.t.Errorf("%s prints a value:\n%s", command, all)
	}
}

func TestHoldersAmongProcesses(t *testing.T) {
	const item = "shop pod/web secret/db password"
	for name, test := range map[string]struct {
		read api.Hop
		set  func(rotation, *corev1.Pod)
		code int
		want []string
	}{
		"current":    {read: fake.OK},
		"never read": {read: api.Hop{State: api.Unused}},
		"behind":     {read: fake.Missed, code: 1, want: []string{item + " behind"}},
		"draining":   {read: api.Hop{State: api.Pending}, code: 1, want: []string{item + " behind"}},
		"accepted":   {read: api.Hop{State: api.Failed, Accepted: true}, code: 1, want: []string{item + " behind"}},
		"in doubt":   {read: api.Hop{State: api.OK, Doubt: "it is older than the agent"}, code: 3, want: []string{item}},
		"terminating": {
			fake.Missed, func(_ rotation, pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) },
			1, []string{item + " leaving"},
		},
		"no agent": {fake.OK, func(_ rotation, pod *corev1.Pod) { pod.Spec.NodeName = "other" }, 3, []string{item}},
		"no node":  {read: fake.Missed, set: func(_ rotation, pod *corev1.Pod) { pod.Spec.NodeName = "" }},
		"another key": {read: fake.Missed, set: func(_ rotation, pod *corev1.Pod) {
			pod.Spec.Volumes[0].Secret.Items = []corev1.KeyToPath{{Key: "user"}}
		}},
		"behind on another key": {read: fake.Missed, set: func(r rotation, _ *corev1.Pod) {
			d := r.Answers["node-web"].Deliveries[0]
			d.Hops.Read = fake.OK
			r.ByKeys = map[string][]api.Delivery{"password": {d}}
		}},
		"its Secret has gone": {
			fake.OK, func(_ rotation, pod *corev1.Pod) { pod.Spec.Volumes[0].Secret.SecretName = "db-1" },
			3, []string{"shop pod/web secret/db-1"},
		},
		"changed meanwhile": {fake.OK, func(r rotation, _ *corev1.Pod) {
			r.OnForward = func() {
				r.Lock()
				defer r.Unlock()
				r.secret("shop", "db", "password", fmt.Sprint(newPassword, len(r.Asked)))
			}
		}, 3, []string{"shop secret/db"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRotation(t)
			if pod, _ := r.user("shop", "web", "db", test.read); test.set != nil {
				test.set(r, pod)
			}
			r.expect(holdersOfDB, test.code, test.want...)
		})
	}
}

func TestHoldersAmongCopies(t *testing.T) {
	r := newRotation(t)
	r.secret("a", "db", "password", newPassword+"\n")
	r.user("a", "healthy", "db", fake.OK)
	r.secret("b", "dsn", "url", "postgres://app:"+newPassword+"@db")
	r.user("b", "late", "dsn", fake.Missed)
	r.secret("b", "other", "password", "nothing to do with it")
	r.user("b", "bystander", "other", fake.Missed)
	r.secret("c", "db", "password", "canary-older")
	r.user("c", "namesake", "db", fake.OK)
	r.secret("d", "batch", "auth", base64.StdEncoding.EncodeToString([]byte("app:"+oldPassword)))
	nightly := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: "d", Name: "nightly"}}
	nightly.Spec.JobTemplate.Spec.Template.Spec = mounting("batch")
	r.Others["/apis/batch/v1/namespaces/d/cronjobs/nightly"] = nightly
	parked := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: "e", Name: "parked"}}
	parked.Spec.Template.Spec.Containers = []corev1.Container{{Env: []corev1.EnvVar{{Name: "PW", Value: oldPassword}}}}
	r.Others["/apis/apps/v1/namespaces/e/deployments/parked"] = parked
	r.Others["/api/v1/namespaces/shop/configmaps/notes"] = &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "notes"},
		Data:       map[string]string{"app.ini": "password = " + oldPassword},
	}
	const late, notes = "b pod/late secret/dsn url behind", "shop configmap/notes app.ini stored"
	r.expect(holdersOfDB, 1, late, "c pod/namesake secret/db password stored")
	r.expect(holdersOfDB+" --unrelated c", 1, late)
	r.expect(holdersOfDB+r.old, 1, late, "c pod/namesake secret/db password stored",
		"d cronjob/nightly secret/batch auth stored", "e deployment/parked deployment/parked PW stored", notes)
	r.expect("holders secret/db --key password"+r.old, 1, notes)
	r.expect(
		"holders secret/db --key password"+r.oldValue(base64.StdEncoding.EncodeToString([]byte(oldPassword))),
		1,
		notes,
	)
	r.Run("holders secret/db --key password", 0, "Not looked at: clients outside the cluster; programs that read "+
		"the API; files that a sidecar or a CSI driver fetches; other namespaces (pass -A); "+
		"the old value under other names (pass --old-value-file).")
	r.Run("fix secret/db --key password -A"+r.old, 0, "pod/late in b", "manual: cronjob/nightly in d")
	r.Run("fix secret/db --key password --yes"+r.old, 1, "manual: configmap/notes in shop")
}

func TestHoldersOfAValueThatWasNotChanged(t *testing.T) {
	r := newRotation(t)
	r.expect(holdersOfDB+r.oldValue(newPassword), 1, "shop secret/db password stored")
	r.secret("shop", "db", "password", "first:"+oldPassword+" second:"+newPassword)
	r.expect(holdersOfDB+r.old, 1, "shop secret/db password stored")
	r.secret("shop", "db", "password", oldPassword+"2")
	r.expect(holdersOfDB+r.old, 0)
}

func TestHoldersFindsTheSourceInAnotherNamespace(t *testing.T) {
	r := newRotation(t)
	r.secret("a", "far", "password", oldPassword)
	r.expect("holders secret/far -A", 0)
	r.expect("holders secret/far -A -n shop", 2)
	r.secret("b", "far", "password", newPassword)
	r.Run("holders secret/far -A", 2, "differs among namespaces a, b", "-n")
}

func TestHoldersCannotTellWhatItMayNotList(t *testing.T) {
	r := newRotation(t)
	for _, name := range []string{"a", "b", "shop"} {
		r.Others["/api/v1/namespaces/"+name] = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	r.Forbidden = []string{"/api/v1/secrets"}
	r.expect(holdersOfDB, 0)
	r.Forbidden = append(r.Forbidden, "/api/v1/namespaces/a/secrets")
	r.Run(holdersOfDB, 3, "what you may not list in a.", "you may not list secrets")
	r.secret("b", "db", "password", oldPassword)
	r.expect(holdersOfDB, 1, "b secret/db password stored", "a objects")
	r.Forbidden = append(r.Forbidden, "/api/v1/namespaces")
	r.Run(holdersOfDB, 3, "what you may not list in other namespaces")
}

func TestHoldersRefusesBadInput(t *testing.T) {
	r := newRotation(t)
	for args, want := range map[string]string{
		" " + oldPassword:                   "want one secret/NAME or configmap/NAME",
		" --old-value-file " + oldPassword:  "no such file",
		" --old-value " + oldPassword:       "unknown flag",
		" --old-value-file=":                "want one file",
		r.old + r.old:                       "want one file",
		r.oldValue("\n"):                    "it is empty",
		r.oldValue("# old\n" + oldPassword): "several lines",
		r.oldValue("abc\n"):                 "too short to search for",
		r.oldValue("\xff\xfea\x00"):         "UTF-16",
		" --key absent":                     `no key "absent"`,
		" --timeout=-1s":                    "must not be negative",
	} {
		r.expect(holdersOfDB+args, 2)
		r.Run(holdersOfDB+args, 2, want)
	}
	r.Run("holders secret/db", 3, "key user: its value is too short to search for", "with --key")
}

func TestHoldersSendsAgentsNothingOfTheOldValue(t *testing.T) {
	r := newRotation(t)
	r.secret("shop", "previous", "password", oldPassword)
	for name, secret := range map[string]string{"web": "db", "old": "previous"} {
		_, d := r.user("shop", name, secret, fake.OK)
		d.WantsDigests = true
	}
	set := &appsv1.DaemonSet{}
	set.Spec.Template.Labels = r.Pods[0].Labels
	r.Others["/apis/apps/v1/namespaces/agents/daemonsets/mountsight"] = set
	for _, pod := range r.Pods {
		if pod.Namespace == "agents" {
			pod.Spec.HostPID = true
			ownedBy(pod, "apps/v1", "DaemonSet", "mountsight")
		}
	}
	r.expect(holdersOfDB+r.old, 1, "shop pod/old secret/previous password stored")
	var sent api.DigestList
	err := json.Unmarshal([]byte(r.Posted["node-web"]), &sent)
	if want := sha256.Sum256([]byte(newPassword)); err != nil || len(r.Posted) != 1 || len(sent.Items) != 1 ||
		!slices.Equal(sent.Items[0].SHA256["password"], want[:]) {
		t.Errorf("want only the digests of secret/db, for its own node; sent %v (%v)", r.Posted, err)
	}
}

func TestHoldersAsAGate(t *testing.T) {
	r := newRotation(t)
	_, d := r.user("shop", "web", "db", fake.Stale)
	r.Run(holdersOfDB+" --timeout=100ms", 1, "not safe: 1 holder")
	current := *d
	current.Hops.Read, r.Asked = fake.OK, nil
	r.OnForward = func() {
		r.Lock()
		defer r.Unlock()
		if len(r.Asked) == 1 {
			r.Answers["node-web"] = agents.Answer{Deliveries: []api.Delivery{current}}
		}
	}
	r.Run(holdersOfDB+" --timeout=1m", 0, "an older value is left in pod/web in shop; waiting until", "ok: no holder")
}

func TestFixRestartsAHolderThatAcceptsBeingBehind(t *testing.T) {
	r := newRotation(t)
	r.secret("shop", "dsn", "url", "postgres://app:"+newPassword+"@db")
	accepted := fake.Stale
	accepted.Accepted = true
	pod, d := r.user("shop", "web-a", "dsn", accepted)
	ownedBy(pod, "apps/v1", "ReplicaSet", "web-new")
	r.AddWeb(fake.RolledOut).Spec.Template.Spec = mounting("dsn")
	r.OnWrite = func(*http.Request) int { d.Hops.Read = fake.OK; return http.StatusOK }
	r.Run("fix --yes", 0, "Nothing is left")
	r.Run(holdersOfDB, 1, "Run: kubectl mountsight fix -n shop secret/dsn --key url --yes")
	r.Run("fix secret/db --key password -A --yes", 0, "done: restart of deployment/web")
	r.expect(holdersOfDB, 0)
}
