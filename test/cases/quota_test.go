//go:build linux

package cases

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

// firstID is the first project ID that the kubelet gives out.
const firstID = 1048577

type project struct {
	id  int
	dir string
}

// record writes both project files as the kubelet does.
func (n *node) record(t agenttest.T, projects ...project) {
	t.Helper()
	var paths, names strings.Builder
	named := map[int]bool{}
	for _, p := range projects {
		fmt.Fprintf(&paths, "%d:%s\n", p.id, p.dir)
		if !named[p.id] {
			fmt.Fprintf(&names, "volume%d:%[1]d\n", p.id)
		}
		named[p.id] = true
	}
	n.replace(t, "projid", names.String())
	n.replace(t, "projects", paths.String())
}

func (n *node) replace(t agenttest.T, name, content string) {
	t.Helper()
	path := filepath.Join(n.Etc, name)
	agenttest.Must(t, os.WriteFile(path+".new", []byte(content), 0o644))
	agenttest.Must(t, os.Rename(path+".new", path))
}

func setProject(t agenttest.T, p project) {
	t.Helper()
	sim.Command(t, "chattr", "-p", strconv.Itoa(p.id), "+P", p.dir)
}

// volumeWithProject starts a pod whose ConfigMap had firstID before its first write.
func (s *scene) volumeWithProject() (*sim.Volume, project) {
	s.Helper()
	v := s.pod.AddEmptyVolume(s, sim.ConfigMap, "config")
	setProject(s, project{firstID, v.Dir})
	v.Update(s, sim.Files{"k": "one", "sub/dir/inherits": "x"})
	s.pod.Run(s, "watch-dir", v)
	return v, project{firstID, v.Dir}
}

// sharedBy waits for the conflict, which must name both owners.
func (n *node) sharedBy(t *testing.T, id int, owners ...*scene) {
	t.Helper()
	for _, s := range owners {
		s.allow(api.QuotaOwnerConflict)
	}
	f := n.agent.WaitFinding(t,
		agenttest.Match{Reason: api.QuotaOwnerConflict, Cause: api.SharedProjectID, Severity: api.Warning})
	mentions(t, f.Message, strconv.Itoa(id))
	for _, s := range owners {
		mentions(t, f.Message, s.pod.Name)
	}
}

func TestSharedProjectID(t *testing.T) {
	t.Parallel()
	n := nodeOnDisk(t, "xfs", false)
	n.start(t)
	first, second := n.scene(t), n.scene(t)
	first.volumeWithProject()
	second.volumeWithProject()
	n.sharedBy(t, firstID, first, second)
	if found := agenttest.Scan(t, n.Config()); len(found.Matching(agenttest.Match{Cause: api.SharedProjectID})) == 0 {
		t.Errorf("scan does not see it:\n%v", found)
	}
	second.end()
	n.agent.WaitCleared(t, agenttest.Match{Reason: api.QuotaOwnerConflict})
}

func TestProjectIDChangesUnderAPod(t *testing.T) {
	t.Parallel()
	n := nodeOnDisk(t, "xfs", false)
	n.start(t)
	s := n.scene(t)
	v, p := s.volumeWithProject()
	s.seen(v)
	setProject(t, project{77, v.Dir})
	mentions(t, s.opens(api.QuotaOwnerConflict, api.Reassigned, api.Warning).Message, "77", strconv.Itoa(firstID),
		"chattr")
	setProject(t, p)
	s.clears(api.QuotaOwnerConflict)
}

func TestProjectFilesDisagreeWithDisk(t *testing.T) {
	t.Parallel()
	n := nodeOnDisk(t, "xfs", false)
	s := n.scene(t)
	_, p := s.volumeWithProject()
	gone := project{
		firstID + 2,
		filepath.Join(n.Root, "pods", "0e1f2a3b-0000-4000-8000-000000000000", "volumes", "kubernetes.io~empty-dir",
			"cache"),
	}
	n.record(t, project{firstID + 1, p.dir}, gone)
	n.start(t)

	mentions(t, s.opens(api.QuotaRecordMismatch, api.WrongID, api.Warning).Message, strconv.Itoa(firstID),
		strconv.Itoa(firstID+1))
	n.agent.WaitFinding(t,
		agenttest.Match{Reason: api.QuotaRecordMismatch, Cause: api.StaleEntry, Severity: api.Info, Mentions: gone.dir})
	n.record(t, p)
	n.agent.WaitCleared(t, agenttest.Match{})
}

func TestQuotaCallFails(t *testing.T) {
	t.Parallel()
	n := nodeOnDisk(t, "ext4", false) // It has no project IDs.
	n.start(t)
	s := n.scene(t)
	v, _ := s.run("watch-dir")
	if out, err := exec.Command(agenttest.NeedProgram(t, "chattr"), "-p", "7", v.Dir).CombinedOutput(); err == nil {
		t.Fatalf("chattr set a project ID: %s", out)
	}
	if f := s.opens(api.QuotaOperationFailed, "", api.Warning); f.Cause != "EOPNOTSUPP" && f.Cause != "ENOTSUP" {
		t.Errorf("the cause is %s, want the name of %v", f.Cause, unix.EOPNOTSUPP)
	}
	n.agent.WaitMetric(t, 1, "mountsight_quota_operations_total", "result=error")
	s.end()
}

// A kubelet that refuses a volume over its quota makes no failing call. Only
// the API has its words, so without it the agent can name just the suspect.
func TestStalledVolumeWithQuota(t *testing.T) {
	t.Parallel()
	n := nodeOnDisk(t, "xfs", false)
	s := n.scene(t)
	v, p := s.volumeWithProject()
	n.record(t, p)
	s.pod.AddVolume(t, sim.Projected, "sibling", k("one"))
	n.start(t, "--grace.sync=4s")
	v.Stall()
	f := s.opens(api.SyncStalled, api.CauseUnknown, api.Warning)
	mentions(t, f.Message, "quota")
	if found := n.agent.Findings(t); len(found) != 1 || f.Volume != "config" {
		t.Errorf("want one finding, about config:\n%v", found)
	}
	v.Update(t, k("two"))
	s.clears(api.SyncStalled)
}

func TestOneProjectIDOnTwoFileSystems(t *testing.T) {
	t.Parallel()
	other := sim.Disk(t, "xfs", false)
	n := nodeOnDisk(t, "xfs", false)
	first, second := n.scene(t), n.scene(t)
	agenttest.Must(t, unix.Mount(other, second.pod.Dir, "", unix.MS_BIND, ""))
	n.start(t)
	firstVolume, here := first.volumeWithProject()
	secondVolume, there := second.volumeWithProject()
	n.record(t, here, there)
	first.seen(firstVolume)
	second.seen(secondVolume)
	first.outwait()
	first.lacks(api.QuotaOwnerConflict)
	second.lacks(api.QuotaOwnerConflict)
}

func TestProjectFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	for name, format := range map[string]string{
		"comments and blank lines": "# quotas\n\n7:%s\n   \n  # more\n7:%s\n",
		"CRLF":                     "# quotas\r\n7:%s\r\n\r\n7:%s\r\n",
		"no final newline":         "7:%s\n7:%s",
		"a colon in a path":        "9:/srv/a:b\n7:%s\n7:%s\n",
		"a bad line":               "7:%s\nseven:/srv\n7:%s\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t)
			first, second := n.scene(t), n.scene(t)
			a, b := first.volume(sim.ConfigMap, k("one")), second.volume(sim.ConfigMap, k("one"))
			n.start(t, "--tracer=none")
			n.replace(t, "projects", fmt.Sprintf(format, a.Dir, b.Dir))
			n.sharedBy(t, 7, first, second)

			if name == "a bad line" {
				n.agent.WaitLine(t, "projects", "line 2")
			} else if complaints := n.agent.Lines("projects", "line "); len(complaints) > 0 {
				t.Errorf("the agent complains: %q", complaints)
			}
			// An editor may also write in place.
			agenttest.Must(t, os.WriteFile(n.Etc+"/projects", nil, 0o644))
			n.agent.WaitCleared(t, agenttest.Match{})
		})
	}
}
