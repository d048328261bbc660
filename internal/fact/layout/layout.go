// Package layout knows how the kubelet and the runtimes name things. It does no I/O.
package layout

import (
	"path"
	"regexp"
	"strings"
)

// Names that the kubelet's atomic writer keeps in a volume.
const (
	DataLink = "..data"
	TmpLink  = "..data_tmp"
)

// PluginPrefix begins the name of every directory in a pod's "volumes".
const PluginPrefix = "kubernetes.io~"

// EmptyDirs is the one that holds its emptyDirs.
const EmptyDirs = PluginPrefix + "empty-dir"

// VolumeType is a kind of volume whose files are followed.
type VolumeType string

// Volume types, as they appear in the API and in metrics.
const (
	ConfigMap   VolumeType = "configmap"
	Secret      VolumeType = "secret"
	Projected   VolumeType = "projected"
	DownwardAPI VolumeType = "downwardapi"
	CSI         VolumeType = "csi"
	EmptyDir    VolumeType = "emptydir"
	// Other is a hostPath, or any volume that a pod has asked for.
	Other VolumeType = "other"
)

// VolumeTypes lists every type.
func VolumeTypes() []VolumeType {
	return []VolumeType{ConfigMap, Secret, Projected, DownwardAPI, CSI, EmptyDir, Other}
}

// TypeOf returns the type that a plugin directory holds, or "" unless that can use the atomic writer.
func TypeOf(plugin string) VolumeType {
	for _, t := range []VolumeType{ConfigMap, Secret, Projected, DownwardAPI, CSI} {
		if name, ok := strings.CutPrefix(plugin, PluginPrefix); ok && name == t.plugin() {
			return t
		}
	}
	return ""
}

func (t VolumeType) plugin() string {
	switch t {
	case DownwardAPI:
		return "downward-api"
	case EmptyDir:
		return "empty-dir"
	default:
		return string(t)
	}
}

// BuiltIn says whether the kubelet itself writes volumes of this type.
func (t VolumeType) BuiltIn() bool { return t != "" && t != CSI && t != EmptyDir && t != Other }

// IsEphemeral says whether a plugin's volumes are the kubelet's own storage,
// which ends with the pod.
func IsEphemeral(plugin string) bool {
	return TypeOf(plugin).BuiltIn() || plugin == EmptyDirs || plugin == PluginPrefix+"git-repo"
}

// Dir is the directory of a volume that holds ..data, relative to the pods directory.
func (t VolumeType) Dir(pod, volume string) string {
	dir := pod + "/volumes/" + PluginPrefix + t.plugin() + "/" + volume
	if t == CSI {
		return dir + "/mount"
	}
	return dir
}

// Path is a place under the pods directory.
type Path struct {
	// Relative is the whole path from the pods directory.
	Relative string
	Pod      string
	// Volume is set in and under any volume's directory; Type only for ours.
	Volume string
	Type   VolumeType
	// Inside is the rest of the path, within the volume.
	Inside string
}

// Parse splits a path relative to the pods directory. It refuses one that
// leaves that directory.
func Parse(relative string) (Path, bool) {
	relative = path.Clean(strings.TrimLeft(relative, "/"))
	parts := strings.SplitN(relative, "/", 5)
	if parts[0] == "." || parts[0] == ".." {
		return Path{}, false
	}
	p := Path{Relative: relative, Pod: parts[0]}
	if len(parts) < 4 || parts[1] != "volumes" {
		return p, true
	}
	p.Type, p.Volume = TypeOf(parts[2]), parts[3]
	if len(parts) == 5 {
		p.Inside = parts[4]
	}
	if p.Type == CSI {
		top, rest, _ := strings.Cut(p.Inside, "/")
		p.Inside = rest
		if top != "mount" {
			p.Type, p.Inside = "", ""
		}
	}
	return p, true
}

// CarriesProject says whether a path is a pod's directory or an ephemeral
// volume's: those whose project IDs are followed.
func CarriesProject(relative string) bool {
	parts := strings.Split(relative, "/")
	return len(parts) == 1 || len(parts) == 4 && parts[1] == "volumes" && IsEphemeral(parts[2])
}

// IsGeneration says whether name is one of the atomic writer's timestamped
// directories, such as ..2026_12_25_08_50_19.4265479449.
func IsGeneration(name string) bool {
	const shape = "..0000_00_00_00_00_00."
	if len(name) <= len(shape) {
		return false
	}
	for i := range len(name) {
		want := byte('0')
		if i < len(shape) {
			want = shape[i]
		}
		if digit := name[i] >= '0' && name[i] <= '9'; digit != (want == '0') || !digit && name[i] != want {
			return false
		}
	}
	return true
}

// CutGeneration splits a path at its generation.
func CutGeneration(p string) (before, generation, key string, found bool) {
	parts := strings.Split(p, "/")
	for i, part := range parts {
		if IsGeneration(part) {
			return strings.Join(parts[:i], "/"), part, strings.Join(parts[i+1:], "/"), true
		}
	}
	return "", "", "", false
}

// Within says whether p is dir or lies under it. Everything is within "".
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "" || dir == "/")
}

// IsStaticPod says whether uid is a static pod's hash, not the API server's UID.
func IsStaticPod(uid string) bool { return len(uid) == 32 && !strings.Contains(uid, "-") }

// ParseLogDir splits the name of a pod's log directory, NAMESPACE_POD_UID.
func ParseLogDir(name string) (namespace, pod, uid string, ok bool) {
	parts := strings.SplitN(name, "_", 3)
	if len(parts) != 3 {
		return "", "", "", false
	}
	return parts[0], parts[1], parts[2], true
}

// ParseContainerLog splits the name of a log link, POD_NAMESPACE_CONTAINER-ID.log.
func ParseContainerLog(name string) (container, id string, ok bool) {
	match := containerLog.FindStringSubmatch(name)
	if match == nil {
		return "", "", false
	}
	return match[1], match[2], true
}

var (
	containerLog = regexp.MustCompile(`^[^_]+_[^_]+_(.+)-([0-9a-f]{64})\.log$`)
	containerID  = regexp.MustCompile(`[0-9a-f]{64}`)
	// The path is searched, not anchored: custom roots and cgroup namespaces
	// add a prefix, and a container can add children.
	podCgroup = regexp.MustCompile(`[/-]pod([\w-]+)(?:\.slice)?[/:]([\w-]*[-:_])?([0-9a-f]{64})`)
)

// ParseCgroups finds the pod and container in the text of /proc/PID/cgroup.
func ParseCgroups(cgroups string) (pod, container string, ok bool) {
	for line := range strings.Lines(cgroups) {
		if !strings.Contains(line, "pod") {
			continue
		}
		// In a cluster nested in a pod, the innermost match is the process's own.
		if matches := podCgroup.FindAllStringSubmatch(line, -1); matches != nil {
			match := matches[len(matches)-1]
			if strings.Contains(match[2], "conmon") {
				return "", "", false
			}
			return strings.Clone(strings.ReplaceAll(match[1], "_", "-")), strings.Clone(match[3]), true
		}
	}
	return "", "", false
}

// ContainerID finds the ID in the name of a container's cgroup, or returns "".
func ContainerID(cgroup string) string { return containerID.FindString(cgroup) }

// IsServiceAccountVolume knows the volume that Kubernetes adds to nearly every pod, by its name.
func IsServiceAccountVolume(name string) bool { return strings.HasPrefix(name, "kube-api-access") }
