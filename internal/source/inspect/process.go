package inspect

import (
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/source/disk"
	"github.com/mountsight/mountsight/internal/source/proc"
)

// maxKept bounds the watches and the held files that are reported for one process.
const maxKept = 4096

// process finds what one process holds and watches of the pod's volumes.
func (l *podLook) process(process proc.Process, c *fact.ContainerScan) (fact.ProcessScan, error) {
	scan := fact.ProcessScan{
		Process: process.Process, Start: process.Start, StartedAt: l.startOf(process), Parent: process.Parent,
		Partial: true, Execed: process.Execed,
	}
	if len(l.volumes) == 0 && len(c.Mounts) == 0 {
		return scan, nil
	}
	hasRing := false
	complete, err := l.Proc.Descriptors(process.PID, func(fd int, target string) {
		scan.Script = scan.Script || hasScriptName(process.Name, fd, target) && l.runsShell(process.PID)
		l.noteActivity(&scan, target)
		if target == proc.InotifyLink {
			scan.Instances = append(scan.Instances, fd)
		} else if target == proc.RingLink {
			hasRing, scan.UnseenRing = true, l.Tracer != nil && !l.Tracer.SeesRings()
		} else if held, ok := l.heldFile(process.PID, fd, target, c); ok && len(scan.Held) < maxKept && !isOwnScript(process.Name, fd, held.Key) {
			scan.Held = append(scan.Held, held)
		}
	})
	if err != nil {
		return scan, err
	}
	if l.Tracer != nil && !scan.Sockets {
		scan.Writes = l.Proc.Writes(process)
	}
	// What an io_uring reads is not counted.
	if l.Tracer != nil && complete && !hasRing {
		scan.Intake = l.Proc.Intake(process)
	}
	for _, fd := range scan.Instances {
		idle := true
		all, err := l.Proc.Watches(process.PID, fd, func(watch fact.Watch) {
			idle = false
			if !l.onVolumeDevice(watch.Inode.Dev, c) {
				return
			}
			watch = l.place(watch, scan.Held, c)
			if len(scan.Watches) < maxKept || watch.Target != fact.OnOther && len(scan.Watches) < 2*maxKept {
				scan.Watches = append(scan.Watches, watch)
			} else {
				complete = false
			}
			if watch.Target != fact.OnOther && l.Tracer != nil {
				l.Tracer.FollowWatch(process.PID, watch)
			}
		})
		if err != nil && !disk.IsGone(err) {
			return scan, err
		}
		complete, scan.IdleInstance = complete && all, scan.IdleInstance || idle
	}
	scan.Partial = !complete
	return scan, nil
}

// maxPorts bounds those kept of one process.
const maxPorts = 32

// noteActivity takes in one descriptor. Without a tracer nothing is known of reads, so who serves is of no use.
func (l *podLook) noteActivity(scan *fact.ProcessScan, target string) {
	if inode, isSocket := proc.SocketOf(target); isSocket && l.Tracer != nil {
		if l.listeners == nil {
			l.listeners = l.Proc.Listeners(scan.PID)
		}
		listener, listens := l.listeners[inode]
		scan.Sockets, scan.Listens, scan.OnNetwork = true, scan.Listens || listens, scan.OnNetwork || listener.OnNetwork
		if listener.Port != 0 && len(scan.Ports) < maxPorts && !slices.Contains(scan.Ports, listener.Port) {
			scan.Ports = append(scan.Ports, listener.Port)
		}
	} else if name := path.Base(target); slices.Contains(l.query.Streams, name) && !slices.Contains(scan.Follows, name) {
		scan.Follows = append(scan.Follows, name)
	}
}

// isOwnScript recognises the script that a shell is running, which it reads once
// by design. Shells keep it above the descriptors that a script can name, and one
// started through #! has the script's name, cut to 15 bytes.
func isOwnScript(name string, fd int, key string) bool {
	return hasScriptName(name, fd, key) || fd >= firstScriptFD && fact.IsWrapper(name)
}

const firstScriptFD = 10

func hasScriptName(name string, fd int, file string) bool {
	script := path.Base(file)
	return fd >= firstScriptFD && name == script[:min(len(script), 15)]
}

func (l *podLook) runsShell(pid int) bool {
	program, _ := os.Readlink(l.Proc.Path(pid, "exe")) // a process that has gone is no shell
	return fact.IsWrapper(path.Base(program))
}

// heldFile recognises a descriptor's target as a file of one of the pod's volumes.
func (l *podLook) heldFile(pid, fd int, target string, c *fact.ContainerScan) (fact.HeldFile, bool) {
	if !strings.Contains(target, "/..") {
		return fact.HeldFile{}, false
	}
	dir, generation, key, ok := layout.CutGeneration(strings.TrimSuffix(target, " (deleted)"))
	if !ok || key == "" {
		return fact.HeldFile{}, false
	}
	var v *disk.Volume
	for _, m := range c.Mounts {
		if m.Path == dir {
			v = l.volumes[m.Volume]
		}
	}
	for _, candidate := range l.volumes {
		if len(c.Mounts) == 0 && strings.HasSuffix(dir, "/"+candidate.Type.Dir(l.query.UID, candidate.Name)) {
			v = candidate
		}
	}
	if v == nil {
		return fact.HeldFile{}, false
	}
	// Only now is the file known to be local, and safe to stat.
	link := l.Proc.Path(pid, "fd/"+strconv.Itoa(fd))
	info, err := os.Stat(link)
	if err != nil || !info.Mode().IsRegular() {
		return fact.HeldFile{}, false
	}
	inode := fact.Inode{Dev: v.Root.Dev, Number: disk.InodeOf(info)}
	held := fact.HeldFile{Volume: v.Name, Generation: generation, Key: key, Inode: inode}
	if v.Content != nil && generation != v.Content.Generation {
		held.Old = l.replacedFile(link, inode)
	}
	return held, true
}

// replacedFile reads an old version through a process's descriptor, once.
func (l *podLook) replacedFile(link string, inode fact.Inode) fact.File {
	const mostRead = 16 // in one pod
	file, known := l.replaced[inode]
	if known || len(l.replaced) >= mostRead {
		return file
	}
	file, known = l.before.replaced[inode]
	if !known {
		file = disk.ReadReplaced(link, inode.Number, l.Key)
	}
	if l.replaced == nil {
		l.replaced = map[fact.Inode]fact.File{}
	}
	l.replaced[inode] = file
	return file
}

func (l *podLook) onVolumeDevice(dev fact.Dev, c *fact.ContainerScan) bool {
	for _, v := range l.volumes {
		if v.Root.Dev == dev {
			return true
		}
	}
	for _, m := range c.Mounts {
		if m.Dev == dev {
			return true
		}
	}
	return false
}

// place says what a watch is on. An inode number alone is reused too soon to
// look up among old generations, so a deleted file is recognised only through
// what keeps it alive: a descriptor or a mount.
func (l *podLook) place(watch fact.Watch, held []fact.HeldFile, c *fact.ContainerScan) fact.Watch {
	place, ok := l.placeOnDisk(watch.Inode)
	for _, file := range held {
		if !ok && file.Inode == watch.Inode {
			place, ok = fact.Watch{
				Target:     fact.OnGeneration,
				Volume:     file.Volume,
				Generation: file.Generation,
				Key:        file.Key,
			}, true
		}
	}
	for _, m := range c.Mounts {
		if ok || m.View == nil || m.Dev != watch.Inode.Dev {
			continue
		}
		if file, isFile := m.View.Files[m.SubPath]; isFile && file.Inode == watch.Inode.Number {
			place, ok = fact.Watch{
				Target:     fact.OnGeneration,
				Volume:     m.Volume,
				Generation: m.View.Generation,
				Key:        m.SubPath,
			}, true
		}
	}
	place.FD, place.WD, place.Mask, place.Inode = watch.FD, watch.WD, watch.Mask, watch.Inode
	return place
}

// placeOnDisk lists the volumes' inodes only for a watch that is not on a volume's own directory.
func (l *podLook) placeOnDisk(inode fact.Inode) (fact.Watch, bool) {
	if place, ok := l.looseTargets[inode]; ok {
		return place, true
	}
	for _, v := range l.volumes {
		if v.Root == inode {
			return fact.Watch{Target: fact.OnVolume, Volume: v.Name}, true
		}
	}
	if l.places == nil {
		l.places = map[fact.Inode]fact.Watch{}
		for _, v := range l.volumes {
			for number, place := range v.Places() {
				place.Volume = v.Name
				l.places[fact.Inode{Dev: v.Root.Dev, Number: number}] = place
			}
		}
	}
	place, ok := l.places[inode]
	return place, ok
}
