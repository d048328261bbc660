//go:build e2e

package e2e

import (
	cryptorand "crypto/rand"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/mountsight/mountsight/internal/kubectl/holders"
	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

var postgresProgram = realProgram{id: "postgres", name: "PostgreSQL", debian: "postgresql-15", etc: "/etc/passwd"}

// login is one of the roles that take turns, since a role of PostgreSQL has one password.
type login struct{ user, password string }

func (l login) url() string {
	address := url.URL{
		Scheme: "postgres",
		User:   url.UserPassword(l.user, l.password),
		Host:   "127.0.0.1",
		Path:   "postgres",
	}
	return address.String()
}

// passwordRotation has the server and secret/db in shop, a copy of that in billing, and URLs in reports.
type passwordRotation struct {
	*kubectlPlugin
	billing, reports *scene
}

// TestRotatePassword follows "A password" in docs/rotating.md. The truth is whether psql gets its answer.
func TestRotatePassword(t *testing.T) {
	postgresProgram.version(t)
	node := ownNode(t, lab.Config{})
	newScene := func() *scene { return &scene{Namespace: node.Namespace(t), t: t} }
	r := passwordRotation{newKubectlPlugin(newScene()), newScene(), newScene()}
	r.grant()
	installChart(t, node, gateValues)
	r.startServer()
	first := r.addLogin("first")
	r.storeEverywhere(first)
	r.startClients()
	holding := []string{"invoices", "once", "reloading", "report"}
	all := append([]string{"rereading"}, holding...)
	r.awaitRequests("ok", all...)

	t.Log("revoking when the gate says 0 breaks no request")
	second, query := r.addLogin("second"), r.query(first)
	r.store(r.scene, second)
	stored := []string{
		"cronjob/nightly stored", "deployment/invoices stored", "deployment/parked stored", "deployment/report stored",
	}
	r.awaitHolders(query, append(stored, "deployment/once behind", "deployment/reloading behind")...)
	r.expect(1, "holders"+query, "not safe")
	r.storeEverywhere(second)
	r.expect(0, "wait secret/db --for=disk --sync")
	r.kubectl("patch", "secret", "db", "-p", `{"stringData":{"note":"a later edit must not hide the rotation"}}`)
	r.expect(0, "wait secret/db --for=disk --sync")
	behind := []string{
		"deployment/invoices behind",
		"deployment/once behind",
		"deployment/reloading behind",
		"deployment/report behind",
	}
	r.awaitHolders(query, behind...)
	r.expect(1, "holders"+query, "not safe: 4 holders")
	r.expect(0, "fix"+query+" --yes", "done: reload of deployment/reloading", "done: restart of deployment/report")
	r.expect(0, "holders"+query+" --timeout 2m", "ok: no holder")
	r.revoke(first)
	r.reports.kubectl("create", "job", "tonight", "--from=cronjob/nightly")
	r.reports.kubectl("wait", "job/tonight", "--for=condition=Complete", "--timeout=2m")
	r.reports.kubectl("scale", "deployment/parked", "--replicas=1")
	r.awaitRequests("ok", append(all, "parked")...)
	r.requireRefused()

	t.Log("revoking when it says 1 breaks those that it lists")
	r.reports.kubectl("scale", "deployment/parked", "--replicas=0")
	third, query := r.addLogin("third"), r.query(second)
	r.storeEverywhere(third)
	r.awaitHolders(query, behind...)
	r.expect(1, "holders"+query+" --timeout 2s", "not safe: 4 holders")
	r.revoke(second)
	r.awaitRequests("refused", holding...)
	r.awaitRequests("ok", "rereading")
	r.requireRefused(holding...)
	requireContains(t, node.Run(t, "cat", requestLog+"/errors"), `password authentication failed for user "second"`)

	t.Log("a pod that is slow to end is listed until it has")
	r.billing.kubectl("rollout", "restart", "deployment/invoices")
	r.awaitHolders(query, append(behind[1:], "deployment/invoices leaving")...)
	r.awaitHolders(query, behind[1:]...)
}

// grant gives the rights that the page lists.
func (r passwordRotation) grant() {
	rule := func(verbs, resources string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{
			APIGroups: []string{"", "apps", "batch", "policy"},
			Verbs:     strings.Fields(verbs), Resources: strings.Fields(resources),
		}
	}
	r.Node.Grant(r.t, pipeline,
		rule("get list", "secrets configmaps pods deployments statefulsets daemonsets jobs cronjobs"),
		rule("list", "poddisruptionbudgets"), rule("patch", "pods deployments"), rule("get create", "pods/exec"))
}

// postgresPod has the node's network, which is the only one that pods in the lab share.
func (r passwordRotation) postgresPod(name, script string) *corev1.Pod {
	pod := programRow{program: postgresProgram, command: script}.pod(r.scene)
	pod.Name, pod.Spec.HostNetwork = name, true
	c := &pod.Spec.Containers[0]
	c.Env = append(
		c.Env,
		corev1.EnvVar{Name: "PGAPPNAME", Value: name},
		corev1.EnvVar{Name: "PGHOST", Value: "127.0.0.1"},
	)
	return pod
}

// requestLog is a directory of the node, so that it outlasts the pods that are replaced.
const requestLog = "/run/requests"

func (r passwordRotation) startServer() {
	pod := r.postgresPod("postgres", "initdb --no-sync -U admin --auth-local=trust --auth-host=scram-sha-256 "+
		"--pwfile=/config/key /shared/data; exec postgres -D /shared/data -k /shared -c listen_addresses=127.0.0.1")
	pod.Spec.Volumes[0].VolumeSource = fromSecret("admin")
	r.Apply(secret("admin", data{"key": cryptorand.Text()}))
	r.Start(pod)
	r.awaitLog(pod, "database system is ready to accept connections")
}

func (r passwordRotation) sql(statement string) {
	r.kubectl("exec", "postgres", "--", "psql", "-h", "/shared", "-U", "admin", "-c", statement, "postgres")
}

func (r passwordRotation) addLogin(user string) login {
	l := login{user, "p@ss/" + cryptorand.Text()}
	r.sql(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", l.user, l.password))
	return l
}

func (r passwordRotation) revoke(l login) { r.sql("ALTER ROLE " + l.user + " PASSWORD NULL") }

func (r passwordRotation) store(in *scene, l login) {
	in.Apply(secret("db", data{"user": l.user, "password": l.password}))
}

func (r passwordRotation) storeEverywhere(l login) {
	r.store(r.scene, l)
	r.store(r.billing, l)
	r.reports.Apply(secret("dsn", data{"url": l.url()}), secret("batch", data{"url": l.url()}))
}

// query saves the old password, and returns the arguments that holders and fix share.
func (r passwordRotation) query(old login) string {
	file := r.t.TempDir() + "/old.txt"
	r.write(file, old.password+"\n")
	return " secret/db --key password -A --old-value-file " + file
}

// startClients starts shells that make a new connection for each request.
func (r passwordRotation) startClients() {
	const (
		// Both keys are read from one version.
		load = `load() { until cd -P /config/..data && user=$(cat user) && password=$(cat password); do :; done; ` +
			`cd /; }; `
		note      = ` 2>>/log/errors && outcome=ok || outcome=refused; echo "$PGAPPNAME $outcome" >>/log/requests; `
		withLogin = `PGPASSWORD=$password psql -w -U "$user" -Atc 'select 1' postgres` + note
		withURL   = `psql -w -Atc 'select 1' "$url"` + note
	)
	r.Node.Run(r.t, "sh", "-c", "mkdir -m 777 $0; install -m 666 /dev/null $0/requests", requestLog)
	forever := func(request string) string { return "trap exit TERM; while :; do " + request + "sleep 0.5; done" }
	client := func(name, script string) *corev1.Pod {
		pod := r.postgresPod(name, script)
		addVolume(pod, "log", fromHostPath(requestLog))
		return pod
	}
	mounting := func(name, script string) *corev1.Pod {
		pod := client(name, load+script)
		pod.Spec.Volumes[0].VolumeSource = fromSecret("db")
		return pod
	}
	withEnv := func(name, from, script string) *corev1.Pod {
		pod := client(name, script)
		c := &pod.Spec.Containers[0]
		pod.Spec.Volumes, c.VolumeMounts = pod.Spec.Volumes[1:], c.VolumeMounts[1:]
		c.EnvFrom = []corev1.EnvFromSource{variablesOfSecret(from)}
		return pod
	}
	reloading := mounting("reloading", "trap load HUP; load; "+forever(withLogin))
	reloading.Annotations = data{api.ReloadAnnotation: "kill -HUP 1"}
	once := mounting("once", "load; "+forever(withLogin))
	once.Annotations = data{api.IgnoreAnnotation: string(api.ReloadMissed)}
	r.rollOut(deploymentOf(mounting("rereading", forever("load; "+withLogin)), 1), deploymentOf(reloading, 1),
		deploymentOf(once, 1))
	slowToEnd := withEnv("invoices", "db", strings.Replace(forever(withLogin), "trap exit", "trap :", 1))
	slowToEnd.Spec.TerminationGracePeriodSeconds = new(int64(20))
	r.billing.rollOut(deploymentOf(slowToEnd, 1))
	r.reports.rollOut(deploymentOf(withEnv("report", "dsn", forever(withURL)), 1),
		deploymentOf(withEnv("parked", "batch", forever(withURL)), 0))
	nightly := &batchv1.CronJob{ObjectMeta: named("nightly")}
	nightly.Spec.Schedule, nightly.Spec.Suspend = "0 3 * * *", new(true)
	job := &nightly.Spec.JobTemplate.Spec.Template
	job.Spec = withEnv("nightly", "batch", withURL).Spec
	job.Spec.RestartPolicy = corev1.RestartPolicyNever
	r.reports.Apply(nightly)
}

// requests counts what each client has printed, as "NAME ok" and "NAME refused".
func (r passwordRotation) requests() map[string]int {
	counts := map[string]int{}
	for line := range strings.Lines(r.Node.Run(r.t, "cat", requestLog+"/requests")) {
		counts[strings.TrimSpace(line)]++
	}
	return counts
}

// awaitRequests waits until each client has had one more with that outcome.
func (r passwordRotation) awaitRequests(outcome string, clients ...string) {
	r.t.Helper()
	before := r.requests()
	agenttest.Within(r.t, lab.Patience, func() error {
		now := r.requests()
		for _, name := range clients {
			if line := name + " " + outcome; now[line] == before[line] {
				return fmt.Errorf("want another %q, have %v", line, now)
			}
		}
		return nil
	})
}

// requireRefused checks which clients have ever had a request fail.
func (r passwordRotation) requireRefused(want ...string) {
	r.t.Helper()
	counts := r.requests()
	r.t.Log("requests:", counts)
	for line := range counts {
		if name, failed := strings.CutSuffix(line, " refused"); failed && !slices.Contains(want, name) {
			r.t.Fatalf("a request of %s failed:\n%s", name, r.Node.Run(r.t, "cat", requestLog+"/errors"))
		}
	}
}

// awaitHolders waits for exactly these, each as "WORKLOAD CAUSE", and for nothing to be unknown.
func (r passwordRotation) awaitHolders(query string, want ...string) {
	r.t.Helper()
	want = slices.Sorted(slices.Values(want))
	agenttest.Within(r.t, lab.Patience, func() error {
		var out, progress strings.Builder
		code := r.exit(r.command(&out, &progress, "kubectl", strings.Fields("mountsight holders -o json"+query)...))
		var report holders.Report
		if err := json.Unmarshal([]byte(out.String()), &report); err != nil || code != 1 {
			r.t.Fatalf("exit %d, while there are holders:\n%s%s", code, &progress, &out)
		}
		var got []string
		for _, item := range slices.Concat(report.Items, report.Unknown) {
			got = append(got, item.Workload+" "+string(item.Cause))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("want %q in:\n%s", want, &out)
		}
		return nil
	})
}
