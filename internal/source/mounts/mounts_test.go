package mounts

import (
	"slices"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/internal/fact"
)

const text = `1 0 8:1 / / rw - ext4 /dev/sda1 rw
2 1 8:2 /k8s /var/lib/kubelet rw,noatime - xfs /dev/sda2 rw
3 1 8:2 / /my\040disk rw - xfs /dev/sda2 rw
4 2 0:50 / /var/lib/kubelet/pods/u/nfs rw - nfs4 server:/ rw
5 4 0:51 / /var/lib/kubelet/pods/u/nfs/conf rw - tmpfs tmpfs rw
`

func TestTable(t *testing.T) {
	table, err := Parse(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	origin := table.Origin("/var/lib/kubelet/pods")
	if origin != (fact.Origin{Dev: fact.NewDev(8, 2), Path: "/k8s/pods"}) {
		t.Errorf("origin %+v", origin)
	}
	if paths := table.PathsTo(origin); !slices.Equal(paths, []string{"/var/lib/kubelet/pods", "/my disk/k8s/pods"}) {
		t.Errorf("paths %q", paths)
	}
	for path, want := range map[string]bool{"/": true, "/var/lib/kubelet/pods/u": true, "/var/lib/kubelet/pods/u/nfs": false, "/var/lib/kubelet/pods/u/nfs/conf/k": false} {
		if table.Reachable("", path) != want {
			t.Errorf("%s: want reachable %v", path, want)
		}
	}
}
