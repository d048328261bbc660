package doctor

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/mountsight/mountsight/internal/agent"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/blind"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/inspect"
	"github.com/mountsight/mountsight/internal/source/mounts"
	"github.com/mountsight/mountsight/internal/source/proc"
	"github.com/mountsight/mountsight/pkg/api"
)

func node(config agent.Config) []Check {
	procfs, err := proc.Open(config.Procfs)
	if err != nil {
		return []Check{{Fail, "processes", err.Error(), ""}}
	}
	checks := append(tracers(procfs), inotify())
	scans, err := lookAtPods(config, procfs)
	if known, ok := errors.AsType[blind.Error](err); ok {
		return append(checks, Check{Fail, "kubelet root", known.Message, known.Fix})
	} else if err != nil {
		return append(checks,
			Check{Fail, "kubelet root", err.Error(), "in a pod, mount it from the host at the same path"})
	}
	checks = append(checks,
		Check{OK, "kubelet root", fmt.Sprintf("%d pods in %s", len(scans), inspect.PodsDir(config.KubeletRoot)), ""})
	checks = append(checks, propagation(config, procfs), volumes(procfs, scans), processes(procfs, scans),
		logs(config, scans), projectFiles(config))
	if config.StateDir != "" {
		checks = append(checks, stateDir(config.StateDir), restarts(filepath.Join(config.StateDir, config.StateName)))
	}
	return checks
}

// lookAtPods makes the agent's own first scan. A pod that cannot be listed is nil.
func lookAtPods(config agent.Config, procfs proc.FS) ([]*fact.PodScan, error) {
	own, err := mounts.OpenOwn()
	if err != nil {
		return nil, err
	}
	defer own.Close()
	inspector := inspect.New(inspect.Config{
		KubeletRoot: config.KubeletRoot, Logs: config.Logs, Etc: config.Etc, Proc: procfs, Mounts: own,
		Clock: clock.New(time.Now), Key: digest.NewKey(), Log: slog.New(slog.DiscardHandler),
	})
	facts, err := inspector.Do(inspect.Job{Node: true})
	if err != nil {
		return nil, err
	}
	if facts[0].(fact.NodeScan).WrongRoot {
		return nil, blind.Error{BlindSpot: blind.WrongRoot}
	}
	job := inspect.Job{CensusAge: time.Minute}
	for _, uid := range facts[0].(fact.NodeScan).Pods {
		job.Pods = append(job.Pods, fact.PodQuery{UID: uid})
	}
	facts, err = inspector.Do(job)
	var scans []*fact.PodScan
	for _, f := range facts {
		if scan, ok := f.(*fact.PodScan); ok {
			scans = append(scans, scan)
		}
	}
	return append(scans, make([]*fact.PodScan, len(job.Pods)-len(scans))...), err
}

// propagation checks that the tmpfs of a Secret that is mounted later will be seen.
func propagation(config agent.Config, procfs proc.FS) Check {
	check := Check{
		OK,
		"mount propagation",
		"later Secret mounts will be visible",
		"set mountPropagation: HostToContainer on the kubelet root",
	}
	pid, _, _ := procfs.Self()
	own, ownErr := procfs.Namespace(pid, "mnt")
	if host, err := procfs.Namespace(1, "mnt"); err != nil {
		return Check{
			Note,
			check.Name,
			"not checked, as the node's mount namespace cannot be read",
			"add CAP_SYS_PTRACE",
		}
	} else if ownErr == nil && own == host && pid != 1 {
		return check
	}
	dir, _ := filepath.EvalSymlinks(inspect.PodsDir(config.KubeletRoot))
	holders, _ := mountinfo.GetMounts(
		func(m *mountinfo.Info) (skip, stop bool) { return !layout.Within(dir, m.Mountpoint), false })
	if len(holders) > 0 &&
		slices.MaxFunc(
			holders, func(a, b *mountinfo.Info) int { return 2*(len(a.Mountpoint)-len(b.Mountpoint)) + 1 },
		).Optional == "" {
		check.Status, check.Detail = Fail, "the kubelet root is a private mount, so Secret volumes made from now on "+
			"will look empty"
	}
	return check
}

func volumes(procfs proc.FS, scans []*fact.PodScan) Check {
	check, count := Check{OK, "volumes", "", procfs.WhyDenied().Fix}, 0
	for _, scan := range scans {
		if scan == nil {
			return Check{Fail, check.Name, "a pod's directory cannot be listed", check.Fix}
		}
		for _, v := range scan.Volumes {
			if count++; v.Unread != "" {
				return Check{
					Fail,
					check.Name,
					fmt.Sprintf("volume %s of pod %s cannot be read: %s", v.Name, scan.UID, v.Unread),
					check.Fix,
				}
			}
		}
	}
	check.Detail = fmt.Sprintf("%d read", count)
	return check
}

func processes(procfs proc.FS, scans []*fact.PodScan) Check {
	failed := func(spot api.BlindSpot) Check { return Check{Fail, "processes", spot.Message, spot.Fix} }
	if procfs.IsContainersOwn() {
		return failed(blind.NoHostPID)
	}
	count := 0
	for _, scan := range slices.DeleteFunc(slices.Clone(scans), func(s *fact.PodScan) bool { return s == nil }) {
		for _, c := range scan.Containers {
			if count++; fact.IsDenial(c.Unread) {
				return failed(procfs.WhyDenied())
			} else if c.Unread != "" {
				return Check{Fail, "processes", c.Unread, ""}
			}
		}
	}
	if count == 0 && len(scans) > 0 {
		return failed(blind.UnknownCgroups)
	}
	return Check{OK, "processes", fmt.Sprintf("%d containers read", count), ""}
}

func logs(config agent.Config, scans []*fact.PodScan) Check {
	check := Check{
		OK,
		"pod logs",
		config.Logs + " names the pods",
		"mount the node's /var/log read-only, and point --path.logs at its pods directory",
	}
	if len(scans) > 0 && !slices.ContainsFunc(scans, func(s *fact.PodScan) bool { return s != nil && s.HasLogs }) {
		check.Status, check.Detail = Note, config.Logs+" has no pod's directory, so without the API pods are known "+
			"only by UID"
	}
	return check
}

func projectFiles(config agent.Config) Check {
	check := Check{OK, "project files", "", "mount the node's /etc read-only, and point --path.etc at it"}
	file := filepath.Join(config.Etc, "projects")
	if _, err := os.ReadDir(config.Etc); err != nil {
		check.Status, check.Detail = Note, err.Error()
	} else if err := unix.Access(file, unix.R_OK); err == unix.ENOENT {
		check.Detail = "there is no " + file + ", as on any node without project quotas"
	} else if err != nil {
		check.Status, check.Detail = Note, file+": "+err.Error()
	} else {
		check.Detail = file + " is readable"
	}
	return check
}

func stateDir(dir string) Check {
	existing := dir
	for unix.Access(existing, unix.F_OK) == unix.ENOENT && existing != filepath.Dir(existing) {
		existing = filepath.Dir(existing)
	}
	if err := unix.Access(existing, unix.W_OK); err != nil {
		return Check{
			Fail,
			"state directory",
			existing + ": " + err.Error(),
			"give --state.dir a writable directory that outlives the pod",
		}
	}
	return Check{OK, "state directory", dir + " is writable", ""}
}
