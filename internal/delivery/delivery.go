package delivery

import (
	"cmp"
	"slices"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
)

// maxListed bounds the readers and the copies that a Delivery lists.
const maxListed = 32

// Hops are the three hops of a delivery.
type Hops struct{ Disk, Container, Read Hop }

// Delivery is one version of one object on its way to one container.
type Delivery struct {
	api.ObjectVersion
	ContainerName string
	Env           bool
	Hops          Hops
	Outlook       Outlook
	WantsDigests  bool
	// Readers has those that are not current first.
	Readers []Reader
	Copies  []Copy

	// reloaded and missed are the evidence of how it took the last change.
	reloaded *Holder
	missed   *Lag
}

// Reader is a process that holds one of a delivery's keys.
type Reader struct {
	Key string
	Holder
}

// Deliveries adds up the volume's keys for each of its objects and containers.
// Keys of no known object make a delivery with an empty Object.
func (vol *Volume) Deliveries() []Delivery {
	t := tally{vol: vol}
	for _, key := range vol.Keys() {
		object, disk := vol.Disk.Key(key)
		consumers := vol.Consumers(key)
		former := vol.v.FormerSources[key]
		for _, source := range vol.Disk.Sources {
			switch {
			case source.Object == object || source.Object == former || key == "":
				t.add(source, key, consumers)
			case object == "" && former == "":
				t.addStray(source, consumers)
			}
		}
		if object == "" && (key != "" || len(vol.Disk.Sources) == 0) {
			t.add(Source{Hop: disk}, key, consumers)
		}
	}
	// Every container that has the volume gets an answer for every object.
	for _, source := range vol.Disk.Sources {
		for _, name := range vol.mounters() {
			t.of(source, name)
		}
	}
	if len(t.deliveries) == 0 {
		for _, source := range append(vol.Disk.Sources, Source{Hop: vol.Disk.Summary})[:max(1, len(vol.Disk.Sources))] {
			d := t.of(source, "")
			d.Hops.Container, d.Hops.Read = vol.NoConsumer(), vol.NoConsumer()
		}
	}
	for i := range t.deliveries {
		t.deliveries[i].Outlook = vol.outlook(&t.deliveries[i])
		t.deliveries[i].finish()
	}
	return t.deliveries
}

// mounters names the containers that mount the volume, or did, or will.
func (vol *Volume) mounters() (names []string) {
	specs := vol.pod.ContainerSpecs()
	for i := range specs {
		if declares(&specs[i], vol.v.Name) {
			names = append(names, specs[i].Name)
		}
	}
	return names
}

// tally collects the deliveries of one volume.
type tally struct {
	vol        *Volume
	deliveries []Delivery
}

func (t *tally) of(source Source, container string) *Delivery {
	at := slices.IndexFunc(t.deliveries, func(d Delivery) bool {
		return d.Object == source.Object && d.ContainerName == container
	})
	if at < 0 {
		at = len(t.deliveries)
		t.deliveries = append(t.deliveries, Delivery{ObjectVersion: source.ObjectVersion, ContainerName: container})
		d := &t.deliveries[at]
		// A container that is not running holds up even an object that has no key for it.
		for _, other := range t.vol.absent {
			if other.Name == container {
				d.Hops.Container, d.Hops.Read = other.Container, other.Read
			}
		}
	}
	d := &t.deliveries[at]
	d.Hops.Disk, d.WantsDigests = Worse(d.Hops.Disk, source.Hop), source.WantsDigests
	return d
}

func (t *tally) add(source Source, key string, consumers []Consumer) {
	for _, consumer := range consumers {
		d := t.of(source, consumer.Name)
		d.Hops.Container, d.Hops.Read = Worse(d.Hops.Container, consumer.Container), Worse(d.Hops.Read, consumer.Read)
		for _, h := range consumer.Holders {
			d.addReader(Reader{key, h})
			if h.Current && h.Process.StartedAt.Before(consumer.use.changedAt(key)) && consumer.use.readChange(key, h) {
				d.reloaded = &h
			}
		}
		if at := slices.IndexFunc(consumer.Lags, Lag.holdsUp); at >= 0 {
			d.missed = &consumer.Lags[at]
		}
		for _, cp := range t.vol.copies[key] {
			if len(d.Copies) < maxListed && t.concerns(cp, consumer.Name) {
				d.Copies = append(d.Copies, cp)
			}
		}
	}
}

// addStray covers a file of no known object, which a subPath mount can keep after any of them dropped it.
func (t *tally) addStray(source Source, consumers []Consumer) {
	for _, consumer := range consumers {
		if consumer.Container.Why == MountDiffers || consumer.Container.State == api.Failed {
			d := t.of(source, consumer.Name)
			d.Hops.Container = Worse(d.Hops.Container, unknown(StrayFile))
		}
	}
}

func (t *tally) concerns(cp Copy, container string) bool {
	return slices.ContainsFunc(t.vol.uses, func(u *Use) bool {
		return u.Container.Title() == container && (cp.WrittenBy(u.Container) || cp.MountedIn(u.Container))
	})
}

func (d *Delivery) addReader(r Reader) {
	if len(d.Readers) < maxListed {
		d.Readers = append(d.Readers, r)
	} else if at := slices.IndexFunc(d.Readers, func(old Reader) bool { return old.Current }); at >= 0 && !r.Current {
		d.Readers[at] = r
	}
}

// finish withdraws an OK that only says "as old as the hop before".
func (d *Delivery) finish() {
	behind := false
	for _, hop := range []*Hop{&d.Hops.Disk, &d.Hops.Container, &d.Hops.Read} {
		*hop = cmp.Or(*hop, unused(Unmounted))
		if behind && hop.State == api.OK {
			*hop = pending(HeldBack, time.Time{})
		}
		behind = behind || hop.Behind() && !hop.Accepted
	}
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(d.Readers, func(a, b Reader) int { return rank[a.Current] - rank[b.Current] })
}
