package layout

import (
	"path/filepath"
	"strings"
	"testing"
)

const (
	uid = "0b1c2d3e-aaaa-bbbb-cccc-0123456789ab"
	id  = "5f2a9c0d5f2a9c0d5f2a9c0d5f2a9c0d5f2a9c0d5f2a9c0d5f2a9c0d5f2a9c0d"
)

var slice = "pod" + strings.ReplaceAll(uid, "-", "_") + ".slice"

var cgroups = map[string]string{
	"v1 cgroupfs":            "9:name=systemd:/\n8:pids:/kubepods/burstable/pod" + uid + "/" + id + "\n0::/\n",
	"v2 guaranteed":          "0::/kubepods/pod" + uid + "/" + id + "\n",
	"systemd containerd":     "0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-" + slice + "/cri-containerd-" + id + ".scope\n",
	"systemd CRI-O, a child": "0::/kubepods.slice/kubepods-" + slice + "/crio-" + id + ".scope/container\n",
	"cgroupfs CRI-O":         "0::/kubepods/besteffort/pod" + uid + "/crio-" + id + "\n",
	"cgroup namespace":       "0::/../../pod" + uid + "/" + id + "\n",
	"mixed drivers":          "0::/system.slice/containerd.service/kubepods-besteffort-" + slice + ":cri-containerd:" + id + "\n",
	"kind": "0::/docker/" + strings.Repeat("1",
		64) + "/kubelet.slice/kubelet-kubepods-" + slice + "/cri-containerd-" + id + ".scope\n",
	"kata": "0::/kubepods/pod" + uid + "/kata_" + id + "\n",
}

func TestParseCgroups(t *testing.T) {
	for name, text := range cgroups {
		if pod, container, ok := ParseCgroups(text); !ok || pod != uid || container != id {
			t.Errorf("%s: got %q, %q", name, pod, container)
		}
	}
	for _, text := range []string{"", "0::/system.slice/kubelet.service\n", "0::/docker/" + id, "0::/kubepods.slice/kubepods-" + slice + "/crio-conmon-" + id + ".scope"} {
		if pod, _, ok := ParseCgroups(text); ok {
			t.Errorf("%q is in pod %q", text, pod)
		}
	}
}

func TestParse(t *testing.T) {
	for relative, want := range map[string]Path{
		"u":                                      {Pod: "u"},
		"u/volumes/kubernetes.io~secret":         {Pod: "u"},
		"u/volumes/kubernetes.io~downward-api/v": {Pod: "u", Volume: "v", Type: DownwardAPI},
		"u/volumes/kubernetes.io~configmap/v/a/b":     {Pod: "u", Volume: "v", Type: ConfigMap, Inside: "a/b"},
		"u/volumes/kubernetes.io~csi/v/mount/..data":  {Pod: "u", Volume: "v", Type: CSI, Inside: "..data"},
		"u/volumes/kubernetes.io~csi/v/vol_data.json": {Pod: "u", Volume: "v"},
		"u/volumes/kubernetes.io~empty-dir/v/x":       {Pod: "u", Volume: "v", Inside: "x"},
	} {
		want.Relative = relative
		if got, ok := Parse("/" + relative + "/"); !ok || got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
	if got, ok := Parse("u/../../etc"); ok {
		t.Errorf("a path that leaves the directory gave %+v", got)
	}
}

func TestIsGeneration(t *testing.T) {
	for name, want := range map[string]bool{
		"..2026_12_25_08_50_19.4265479449": true, "..2026_12_25_08_50_19.1": true,
		"..2026_12_25_08_50_19.": false, "..data": false, "..2026-12-25_08_50_19.1": false, "..2026_12_25_08_50_19.1/k": false,
	} {
		if IsGeneration(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, text := range cgroups {
		f.Add(text)
	}
	f.Add("u/volumes/kubernetes.io~csi/v/mount/..2026_12_25_08_50_19.1/k")
	f.Add("web_default_app-" + id + ".log")
	f.Fuzz(func(t *testing.T, text string) {
		if p, ok := Parse(text); ok && (!filepath.IsLocal(p.Relative) || !Within(p.Relative, p.Pod)) {
			t.Errorf("Parse gave %+v", p)
		}
		if pod, container, ok := ParseCgroups(text); ok &&
			(pod == "" || strings.Contains(pod, "/") || len(container) != 64) {
			t.Errorf("ParseCgroups gave %q, %q", pod, container)
		}
		if _, generation, _, ok := CutGeneration(text); ok != IsGeneration(generation) {
			t.Errorf("CutGeneration gave %q", generation)
		}
		if namespace, pod, uid, ok := ParseLogDir(text); ok && namespace+"_"+pod+"_"+uid != text {
			t.Errorf("ParseLogDir lost part of %q", text)
		}
		if name, id, ok := ParseContainerLog(text); ok && !strings.HasSuffix(text, name+"-"+id+".log") {
			t.Errorf("ParseContainerLog gave %q, %q", name, id)
		}
	})
}
