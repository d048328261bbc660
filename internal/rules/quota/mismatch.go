package quota

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/pkg/api"
)

// firstKubeletID is where the kubelet starts counting. Lower IDs are other people's.
const firstKubeletID = 1048577

// SettingUp marks a pod that has not run yet. A set-up writes the records first,
// and then waits its turn for xfs_quota.
const SettingUp finding.Circumstance = "setting up"

func (l audit) wrongID(dir directory) *finding.Finding {
	if l.reported[dir.path] || !dir.Found.Readable {
		return nil
	}
	var problem string
	entries := l.recorded[dir.path]
	// A teardown clears the records first, and a large emptyDir is slow to delete.
	tearingDown := dir.pod.Blocker != nil && (dir.pod.HasRun || dir.pod.Ending())
	if len(entries) == 0 && dir.ID >= firstKubeletID && l.records.HasProjects && !tearingDown {
		problem = "/etc/projects does not list it"
	}
	for _, entry := range entries {
		if entry.ID != dir.ID && entry.ID != dir.Found.ID {
			problem = fmt.Sprintf("line %d of /etc/projects gives it %d", entry.Line, entry.ID)
		}
	}
	for _, name := range l.records.Names {
		if id, ok := kubeletName(name.Name); ok && id == dir.ID && name.ID != id && problem == "" {
			problem = fmt.Sprintf("line %d of /etc/projid maps %s to %d", name.Line, name.Name, name.ID)
		}
	}
	if problem == "" {
		return nil
	}
	f := l.onDir(api.QuotaRecordMismatch, api.WrongID, dir.pod, dir.path)
	if dir.ID == 0 && !dir.pod.HasRun {
		f.Circumstance = SettingUp
	}
	f.Message = fmt.Sprintf("The project ID of %s is %d%s, but %s.", dir, dir.ID, dir.setter(), problem)
	f.Remedy = "Replace the pod, then remove any line for its directory that stays in /etc/projects and /etc/projid."
	return f
}

// kubeletName reads the ID out of a name like volume1048577.
func kubeletName(name string) (uint32, bool) {
	digits, ok := strings.CutPrefix(name, "volume")
	id, err := strconv.ParseUint(digits, 10, 32)
	return uint32(id), ok && err == nil && id >= firstKubeletID
}

// staleEntries finds lines that outlived their directory, or their twin in the other file.
func (l audit) staleEntries() []finding.Finding {
	var findings []finding.Finding
	records := l.records
	stale := func(subject, message string) *finding.Finding {
		f := finding.OnNode(api.QuotaRecordMismatch, api.StaleEntry)
		f.Seen, f.Subject, f.Message = records.At, subject, message
		f.Remedy = "It does no harm but to use up an ID. Edit the two files while the kubelet is stopped, since it " +
			"locks and replaces them."
		return f
	}
	named := make(map[uint32]bool, len(records.Names))
	for _, name := range records.Names {
		id, ok := kubeletName(name.Name)
		named[name.ID], named[id] = true, true
		if ok && !records.Listed[name.ID] && !records.Listed[id] {
			findings = finding.Append(
				findings,
				stale(
					name.Name,
					fmt.Sprintf("Line %d of /etc/projid names project %d, which /etc/projects does not have.",
						name.Line, name.ID),
				),
			)
		}
	}
	for _, entry := range records.Dirs {
		place, _ := layout.Parse(entry.Name)
		pod := l.n.Pods[place.Pod]
		var f *finding.Finding
		switch {
		case pod == nil || !pod.SeenAt.IsZero() && l.Projects[pod.UID][entry.Name] == nil && layout.CarriesProject(entry.Name):
			f = stale(
				entry.Name,
				fmt.Sprintf("Line %d of /etc/projects gives project ID %d to a directory that no longer exists.",
					entry.Line, entry.ID),
			)
		case records.HasProjid && entry.ID >= firstKubeletID && !named[entry.ID] && !l.reported[entry.Name]:
			f = stale(
				entry.Name,
				fmt.Sprintf("Line %d of /etc/projects has project ID %d, which /etc/projid does not name.", entry.Line,
					entry.ID),
			)
		default:
			continue
		}
		f.Path, f.PodUID, f.Volume = l.n.PodsDir+"/"+entry.Name, place.Pod, place.Volume
		if pod != nil {
			f.Namespace, f.Pod = pod.Namespace, pod.Name
		}
		findings = append(findings, *f)
	}
	return findings
}
