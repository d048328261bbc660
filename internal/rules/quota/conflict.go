package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/model"
	"github.com/mountsight/mountsight/internal/rules/finding"
	"github.com/mountsight/mountsight/internal/view/text"
	"github.com/mountsight/mountsight/pkg/api"
)

// directory is a directory in the ledger.
type directory struct {
	pod  *model.Pod
	path string
	*Project
}

type projectKey struct {
	dev fact.Dev
	id  uint32
}

// audit joins the directories' IDs with /etc/projects.
type audit struct {
	*Ledger
	// recorded has the IDs that /etc/projects gives each directory.
	recorded map[string][]fact.ProjectEntry
	// reported has the directories that a finding already covers.
	reported map[string]bool
}

// Suspicions lists what is wrong now, at most once for each directory.
func (l *Ledger) Suspicions() []finding.Finding {
	l.expire()
	return audit{l, map[string][]fact.ProjectEntry{}, map[string]bool{}}.run()
}

func (l audit) run() []finding.Finding {
	for _, entry := range l.records.Dirs {
		l.recorded[entry.Name] = append(l.recorded[entry.Name], entry)
	}
	var dirs []directory
	for _, pod := range l.n.Pods {
		for path, project := range l.Projects[pod.UID] {
			if project.Found.Path != "" && (project.ID != 0 || l.recorded[path] != nil) {
				dirs = append(dirs, directory{pod, path, project})
			}
		}
	}
	slices.SortFunc(dirs, func(a, b directory) int { return cmp.Compare(a.path, b.path) })

	findings := append(l.sharedIDs(dirs), l.sharedByClaims()...)
	for _, dir := range dirs {
		findings = finding.Append(findings, l.reassigned(dir))
	}
	findings = append(findings, l.operationsFailed()...)
	for _, dir := range dirs {
		findings = finding.Append(findings, l.wrongID(dir))
	}
	return append(findings, l.staleEntries()...)
}

func (l audit) onDir(reason api.Reason, cause api.Cause, pod *model.Pod, path string) *finding.Finding {
	place, _ := layout.Parse(path)
	f := finding.OnPod(reason, cause, pod)
	f.Volume, f.Path, f.Subject, f.Object = place.Volume, l.n.PodsDir+"/"+path, path, pod.Volumes[place.Volume].ObjectOf(
		"",
	)
	f.Seen = clock.Earlier(f.Seen, l.records.At)
	l.reported[path] = true
	return f
}

func (d directory) String() string {
	if place, _ := layout.Parse(d.path); place.Volume != "" {
		return fmt.Sprintf("volume %s of pod %s", place.Volume, d.pod.Title())
	}
	return "the directory of pod " + d.pod.Title()
}

func (d directory) setter() string {
	if d.SetBy.PID == 0 {
		return ""
	}
	return ", set by " + finding.Who(d.SetBy)
}

func (l audit) sharedIDs(dirs []directory) []finding.Finding {
	onDisk, onRecord := map[projectKey][]directory{}, map[projectKey][]directory{}
	for _, dir := range dirs {
		if key := (projectKey{dir.Found.Dev, dir.ID}); dir.ID != 0 {
			onDisk[key] = append(onDisk[key], dir)
		}
		for _, entry := range l.recorded[dir.path] {
			key := projectKey{dir.Found.Dev, entry.ID}
			onRecord[key] = append(onRecord[key], dir)
		}
	}
	onePod := func(_ projectKey, owners []directory) bool {
		return !slices.ContainsFunc(owners, func(d directory) bool { return d.pod != owners[0].pod })
	}
	maps.DeleteFunc(onDisk, onePod)
	maps.DeleteFunc(onRecord, onePod)

	var findings []finding.Finding
	for key, owners := range onDisk {
		findings = finding.Append(findings, l.sharedID(key, owners, "is on"))
	}
	for key, owners := range onRecord {
		if onDisk[key] == nil && key.id != 0 {
			findings = finding.Append(findings, l.sharedID(key, owners, "is given by /etc/projects to"))
		}
	}
	return findings
}

func (l audit) sharedID(key projectKey, owners []directory, verb string) *finding.Finding {
	// The finding goes to whoever took the ID last.
	slices.SortStableFunc(owners, func(a, b directory) int { return b.SetAt.Compare(a.SetAt) })
	f := l.onDir(api.QuotaOwnerConflict, api.SharedProjectID, owners[0].pod, owners[0].path)
	var names []string
	for _, owner := range owners {
		place, _ := layout.Parse(owner.path)
		names, l.reported[owner.path] = append(names, owner.String()+owner.setter()), true
		f.Involves, f.Seen = append(
			f.Involves, finding.Place{PodUID: place.Pod, Volume: place.Volume}), clock.Earlier(f.Seen, owner.pod.SeenAt)
	}
	if owners[0].SetBy.PID != 0 {
		f.Process = new(owners[0].SetBy)
	}
	f.Subject = fmt.Sprint(key)
	f.Message = fmt.Sprintf("Project ID %d %s both %s and %s, so each pod is charged for the other's files.", key.id,
		verb, names[0], text.List(names[1:]))
	f.Remedy = "Replace one of the pods so that it gets a fresh ID, and keep other tools out of the kubelet's range " +
		"(1048577 and up)."
	return f
}

func (l audit) reassigned(dir directory) *finding.Finding {
	// If /etc/projects agrees, the new ID is the owner's own.
	agreed := slices.ContainsFunc(l.recorded[dir.path],
		func(entry fact.ProjectEntry) bool { return entry.ID == dir.ID })
	if dir.Original == 0 || agreed || l.reported[dir.path] {
		return nil
	}
	f := l.onDir(api.QuotaOwnerConflict, api.Reassigned, dir.pod, dir.path)
	if dir.SetBy.PID != 0 {
		f.Process = new(dir.SetBy)
	}
	f.Message = fmt.Sprintf(
		"The project ID of %s was changed from %d to %d%s, so its first owner no longer measures it.", dir,
		dir.Original, dir.ID, dir.setter())
	f.Remedy = fmt.Sprintf(
		"Stop whatever changes it, then set ID %d again (xfs_quota -x -c 'project -s') or replace the pod.",
		dir.Original)
	return f
}
