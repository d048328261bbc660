//go:build linux && guest

package cases

import (
	"fmt"
	"os/exec"
	"strconv"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// xfsQuota runs a command as the kubelet does, for ext4 too.
func (n *node) xfsQuota(t agenttest.T, command string, prefix ...string) error {
	t.Helper()
	argv := append(prefix, agenttest.NeedProgram(t, "xfs_quota"), "-P/dev/null", "-D/dev/null", "-x", "-f", n.Root,
		"-c", command)
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("xfs_quota %s: %w: %s", command, err, out)
	}
	return nil
}

func (n *node) applyQuota(t agenttest.T, p project) error {
	t.Helper()
	agenttest.Must(t, n.xfsQuota(t, fmt.Sprintf("limit -p bhard=0 bsoft=0 %d", p.id)))
	return n.xfsQuota(t, fmt.Sprintf("project -s -p %s %d", p.dir, p.id))
}

// volumeWithQuota makes the kubelet's calls for a new volume, in its order.
// The project files also keep the other entries.
func (s *scene) volumeWithQuota(id int, others ...project) (*sim.Volume, project) {
	s.Helper()
	v := s.pod.AddEmptyVolume(s, sim.ConfigMap, "config")
	p := project{id, v.Dir}
	for _, probe := range []string{"state -p", "quota -p -N -n -v -b " + strconv.Itoa(id), "quota -p -N -n -v -i " + strconv.Itoa(id)} {
		agenttest.Must(s, s.xfsQuota(s, probe))
	}
	s.record(s, append(others, p)...)
	agenttest.Must(s, s.applyQuota(s, p))
	s.swap(v, k("one"))
	s.pod.Run(s, "watch-dir", v)
	return v, p
}

func TestRealQuotas(t *testing.T) {
	for _, fsType := range []string{"xfs", "ext4"} {
		t.Run(fsType, func(t *testing.T) {
			t.Parallel()
			n := nodeOnDisk(t, fsType, true)
			n.start(t)

			// A pod's whole life raises nothing, and its ID is then free for the next.
			finished := n.scene(t)
			v, p := finished.volumeWithQuota(firstID)
			finished.swap(v, k("two"))
			sim.Command(t, "lsattr", "-pd", v.Dir)
			// On ext4 this fails for each regular file, and the kubelet goes on.
			if err := n.applyQuota(t, p); fsType == "xfs" {
				agenttest.Must(t, err)
			}
			finished.pod.Halt(t)
			n.record(t)
			finished.end()
			n.agent.WaitMetricAbove(t, 0, "mountsight_quota_operations_total", "result=ok")

			first, second := n.scene(t), n.scene(t)
			v, p = first.volumeWithQuota(firstID)
			if alarms := n.agent.Alarms(); len(alarms) > 0 {
				t.Errorf("the kubelet's own calls raised an alarm: %q", alarms)
			}

			// The project files are emptied, so the kubelet gives one ID out twice.
			n.record(t)
			mentions(t, first.opens(api.QuotaRecordMismatch, api.WrongID, api.Warning).Message, "does not list it")
			second.volumeWithQuota(firstID)
			n.sharedBy(t, firstID, first, second)
			first.clears(api.QuotaRecordMismatch)
			unlisted := n.agent.Alarms("cause=WrongID", "pod="+first.pod.Name)
			if alarms := n.agent.Alarms(); len(alarms) != len(unlisted)+len(n.agent.Alarms("SharedProjectID")) {
				t.Errorf("the second set-up raised another alarm: %q", alarms)
			}
			n.record(t, p)
			second.end()
			n.agent.WaitCleared(t, agenttest.Match{})

			n.record(t, project{firstID + 1, p.dir})
			first.opens(api.QuotaRecordMismatch, api.WrongID, api.Warning)
			n.record(t, p)
			first.clears(api.QuotaRecordMismatch)

			// Depth 0 is the directory alone, which works on ext4 too.
			assign := func(id int) { agenttest.Must(t, n.xfsQuota(t, fmt.Sprintf("project -s -d 0 -p %s %d", v.Dir, id))) }
			assign(77)
			mentions(t, first.opens(api.QuotaOwnerConflict, api.Reassigned, api.Warning).Message, "77", "xfs_quota")
			assign(firstID)
			n.agent.WaitCleared(t, agenttest.Match{})

			// The kernel lets no one in a user namespace change a project ID.
			rootless := []string{agenttest.NeedProgram(t, "unshare"), "--user", "--map-root-user"}
			if n.xfsQuota(t, fmt.Sprintf("project -s -d 0 -p %s 78", v.Dir), rootless...) == nil {
				t.Fatal("xfs_quota changed the ID from a user namespace")
			}
			first.opens(api.QuotaOperationFailed, "EINVAL", api.Warning)
			assign(firstID)
			first.clears(api.QuotaOperationFailed)
		})
	}
}
