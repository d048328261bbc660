//go:build e2e

package e2e

import (
	"crypto/ed25519"
	cryptorand "crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

func TestConsumersWithoutAPI(t *testing.T) {
	node := sharedNode(t)
	observe(t, node, withoutAPI(node)).run(t, cases{
		"file watch never re-armed":      watchNeverRearmed,
		"file watch re-armed":            func(s *scene) { s.requireQuiet(s.deploy(configMapPod("rearm", app("rearm")))) },
		"directory watch":                func(s *scene) { s.requireQuiet(s.deploy(configMapPod("watch-dir", app("watch-dir")))) },
		"cat loop":                       catLoop,
		"first millisecond":              firstMillisecond,
		"exec, probe and host reads":     foreignReads,
		"sidecar that reads":             readingSidecar,
		"sidecar that signals":           signallingSidecar,
		"renewed certificate not read":   certificateNotReloaded,
		"subPath":                        frozenSubPath,
		"key added after its subPath":    keyAfterItsSubPath,
		"Secret tmpfs detached":          detachedSecret,
		"immutable directory":            immutableDirectory,
		"mount over a directory of keys": mountOverKeys,
		"slow termination":               slowTermination,
	})
}

func watchNeverRearmed(s *scene) {
	pod := s.deploy(configMapPod("watch-once", app("watch-once")))
	s.update(pod, "second")
	s.awaitLog(pod, "second")
	lost := match{
		Reason:    api.WatchLost,
		Cause:     api.NotRearmed,
		Severity:  api.Warning,
		Pod:       pod.Name,
		Container: "app",
		Volume:    "config",
	}
	s.requireProcess(s.expect(lost)[0], pod, "app")

	s.update(pod, "third")
	s.expect(lost, match{Reason: api.ReloadMissed, Cause: api.Notified, Pod: pod.Name, Key: "key"})
	if log := s.Logs(pod.Name, "app"); strings.Contains(log, "third") {
		s.t.Fatalf("the application was not deaf:\n%s", log)
	}

	s.signal(pod, "SIGUSR1")
	s.expect()
}

func slowTermination(s *scene) {
	witness := s.deploy(configMapPod("witness", app("watch-dir")))
	pod := s.drainingPod("slow")
	s.requireUnsynced(pod, graceSync)
	s.outlast(witness, 0)
	s.requireSees(pod, "cat "+keyFile, "old")
	s.expect()
	s.signal(pod, "SIGKILL")
}

func catLoop(s *scene) {
	s.requireQuiet(s.deploy(configMapPod("cat-loop", shell("while :; do /bin/cat "+keyFile+"; echo; sleep 1; done"))))
}

func firstMillisecond(s *scene) {
	// The container's first process is cat itself, which then waits for input.
	pod := configMapPod("first-read", []string{"cat", keyFile, "-"})
	pod.Spec.Containers[0].Stdin = true
	s.deploy(pod)
	s.awaitHop(pod, api.HopRead, api.OK)
	s.update(pod, "new")
	s.expect(
		match{
			Reason:    api.ReloadMissed,
			Cause:     api.ReadOnce,
			Severity:  api.Info,
			Pod:       pod.Name,
			Container: "app",
			Key:       "key",
		},
	)
	s.outlast(pod, graceReload) // or its end would be put down to the update
	s.restartContainer(pod)
	s.expect()
	s.awaitHop(pod, api.HopRead, api.OK)
}

func foreignReads(s *scene) {
	pod := configMapPod("probed", app("watch-dir-key"))
	pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		PeriodSeconds:  1,
		TimeoutSeconds: 10,
		ProbeHandler: corev1.ProbeHandler{
			Exec: &corev1.ExecAction{Command: shell("cat " + keyFile + " >/proc/1/fd/1; echo ' probed' >/proc/1/fd/1")},
		},
	}
	s.deploy(pod)
	s.update(pod, "new") // reads the key as a host process
	s.awaitLog(pod, "new probed")
	s.requireSees(pod, "cat "+keyFile+"; :", "new")
	s.outlast(pod, 0)
	s.expect(
		match{
			Reason:    api.ReloadMissed,
			Cause:     api.Notified,
			Severity:  api.Warning,
			Pod:       pod.Name,
			Container: "app",
			Key:       "key",
		},
	)
	s.awaitHop(pod, api.HopRead, api.Failed)

	s.signal(pod, "SIGHUP")
	s.expect()
	s.awaitHop(pod, api.HopRead, api.OK)
}

func readingSidecar(s *scene) {
	pod := configMapPod("reading-sidecar", app("watch-dir-key"))
	pod.Spec.Containers = append(pod.Spec.Containers, container("sidecar", app("poll")))
	s.deploy(pod)
	s.update(pod, "new")
	s.expect(match{Reason: api.ReloadMissed, Cause: api.Notified, Pod: pod.Name, Container: "app"})
	if sidecar := agenttest.Consumer(
		s.awaitHop(pod, api.HopRead, api.Failed), "key", "sidecar",
	); sidecar.Read.State != api.OK {
		s.t.Errorf("the sidecar's read is %+v, want ok", sidecar.Read)
	}
}

func signallingSidecar(s *scene) {
	pod := configMapPod("signalling-sidecar", app("read-once", "--pid-file=/shared/pid"))
	pod.Spec.ShareProcessNamespace = new(true)
	pod.Spec.Containers = append(pod.Spec.Containers, container("sidecar", app("sidecar", "--pid-file=/shared/pid")))
	addVolume(pod, "shared", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	s.requireQuiet(s.deploy(pod))
}

func certificateNotReloaded(s *scene) {
	const day = 24 * time.Hour
	pod := podWith("certificate", fromSecret("tls"), app("read-once"))
	s.Apply(secret("tls", data{"key": certificate(s.t, 95*day, 5*day)}))
	s.Start(pod)
	s.expect(match{Reason: api.CredentialExpiring, Cause: api.NotRenewed, Severity: api.Warning, Pod: pod.Name})

	s.Apply(secret("tls", data{"key": certificate(s.t, 0, 100*day)}))
	s.expect(
		match{Reason: api.CredentialExpiring, Cause: api.NotReloaded, Severity: api.Warning, Pod: pod.Name, Key: "key"},
		match{Reason: api.ReloadMissed, Cause: api.ReadOnce})
	s.signal(pod, "SIGHUP")
	s.expect()
}

func certificate(t *testing.T, age, left time.Duration) string {
	public, private, err := ed25519.GenerateKey(nil)
	agenttest.Must(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-age), NotAfter: time.Now().Add(left)}
	der, err := x509.CreateCertificate(cryptorand.Reader, template, template, public, private)
	agenttest.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}
