//go:build e2e

package e2e

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/lab"
)

// programName is every row's pod and ConfigMap. It is no program's name, so
// output that names a program names its process.
const programName = "web"

// realProgram comes from a Debian package, or is a Go library that the command
// test/programs/ID uses.
type realProgram struct {
	id, name       string
	debian, module string
	// etc is a path under /etc that it cannot run without.
	etc string
}

// programRow is one program in one set-up. Its containers have the ConfigMap at
// /config, test/programs at /programs and an emptyDir at /shared.
type programRow struct {
	program   realProgram
	id, setUp string
	// quick rows are part of make e2e, so they use only what lab-install installs.
	quick bool

	keys versionedKeys
	// initial, command and sidecar are the containers' scripts. Only command is required.
	initial, command, sidecar string
	// copyOnly is a program that loads a copy, and does not mount /config.
	copyOnly bool
	// otherUser gives the sidecar a UID of its own.
	otherUser bool
	// slowStart is a set-up that takes some seconds from its first read to its first answer.
	slowStart bool
	// prepare goes before the command. It runs outside "mountsight check", which would slow it too much.
	prepare string
	// restarts has the container killed once each change is on disk.
	restarts bool
	// drains has a client download endlessPage during each change.
	drains bool
	ask    versionQuery

	// truth is what the program must show after each change.
	truth [2]programTruth
	// onDemand is a program that opens the key only for a request. The verdict is
	// unknown until there has been one.
	onDemand bool
	// warns is a warning that is due, even while the program is still current.
	warns api.Reason
	// finding and blames are the "Reason/Cause" and the process that a stale
	// or draining program's verdict must name, if any.
	finding, blames string
	// stuck is set if no waiting can mend it. The gate can then end before the finding opens.
	stuck bool
	// says are further words that this verdict must have.
	says []string
}

var (
	followsBoth  = [2]programTruth{servesCurrent, servesCurrent}
	followsFirst = [2]programTruth{servesCurrent, servesStale}
	followsNone  = [2]programTruth{servesStale, servesStale}
)

// version ends the test if a package is missing.
func (p realProgram) version(t *testing.T) string {
	if p.debian != "" {
		query := exec.Command("dpkg-query", "-Wf", "${db:Status-Status} ${source:Upstream-Version}", p.debian)
		out, err := query.Output()
		version, installed := strings.CutPrefix(string(out), "installed ")
		if err != nil || !installed {
			agenttest.Unavailable(t, "needs the Debian package %s, which make e2e-programs installs", p.debian)
		}
		version, _, _ = strings.Cut(version, "+") // as in 2.42.0+ds
		return version
	}
	info, err := buildinfo.ReadFile(p.binary(t))
	agenttest.Must(t, err)
	for _, dependency := range info.Deps {
		if dependency.Path == p.module {
			return strings.TrimPrefix(dependency.Version, "v")
		}
	}
	t.Fatalf("test/programs/%s does not use %s", p.id, p.module)
	return ""
}

func (row programRow) pod(s *scene) *corev1.Pod {
	pod := configMapPod(programName, nil)
	spec := &pod.Spec
	// A sidecar signals the program by its PID.
	spec.ShareProcessNamespace = new(row.sidecar != "")
	spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(65534))} // PostgreSQL refuses root
	addVolume(pod, "shared", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	mountFromMachine(pod, row.program.mounts(s.t))

	template := spec.Containers[0]
	template.Image = lab.BusyboxImage
	template.Env = []corev1.EnvVar{
		{Name: "HOME", Value: "/tmp"},
		{Name: "PATH", Value: "/usr/sbin:/usr/bin:/usr/lib/postgresql/15/bin:" + javaHome + "/bin"},
	}
	running := func(name, script string) corev1.Container {
		c := template
		c.Name, c.Command = name, []string{"dash", "-ec", script}
		return c
	}
	spec.Containers[0] = running("app", row.prepare+row.command)
	if row.copyOnly {
		spec.Containers[0].VolumeMounts = template.VolumeMounts[1:]
	}
	if row.initial != "" {
		spec.InitContainers = append(spec.InitContainers, running("init", row.initial))
	}
	if row.sidecar != "" {
		sidecar := running("sidecar", row.sidecar)
		if row.otherUser {
			sidecar.SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(1000))}
		}
		spec.Containers = append(spec.Containers, sidecar)
	}
	return pod
}

const javaHome = "/usr/lib/jvm/java-17-openjdk-" + runtime.GOARCH

// mounts maps paths in the container to the machine's. The machine's /usr
// stands in for an image, which would take longer to make than the rows to run.
func (p realProgram) mounts(t *testing.T) map[string]string {
	root := agenttest.ModuleRoot(t)
	mounts := map[string]string{"/usr": "/usr", "/lib": "/lib", "/programs": filepath.Join(root, "test", "programs")}
	if runtime.GOARCH == "amd64" {
		mounts["/lib64"] = "/lib64"
	}
	if p.etc != "" {
		mounts[p.etc] = p.etc
	}
	if p.module != "" {
		mounts[path.Join("/opt", p.id)] = p.binary(t)
	}
	return mounts
}

func mountFromMachine(pod *corev1.Pod, mounts map[string]string) {
	c := &pod.Spec.Containers[0]
	for target, source := range mounts {
		name := "machine" + strings.ReplaceAll(target, "/", "-")
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: fromHostPath(source)})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: target, ReadOnly: true})
	}
}

func (p realProgram) binary(t *testing.T) string {
	return filepath.Join(agenttest.ModuleRoot(t), "bin", "test", p.id)
}

func buildGoPrograms(t *testing.T) {
	root := agenttest.ModuleRoot(t)
	build := exec.Command("go", "build", "-buildvcs=false", "-o", filepath.Join(root, "bin", "test")+"/", "./...")
	build.Dir, build.Env = filepath.Join(root, "test", "programs"), append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building test/programs: %v\n%s", err, out)
	}
}
