package delivery

import (
	"slices"

	"github.com/mountsight/mountsight/pkg/api"
)

// maxListed bounds the readers and the copies that a Delivery lists.
const maxListed = 32

// tally adds up a volume's keys for each of its objects and containers.
type tally struct {
	*judge
	vol    *Volume
	absent []Consumer
	sums   []*sum
}

// sum is a delivery, and the evidence of how it took the last change.
type sum struct {
	Delivery
	use      *use
	reloaded *Holder
	missed   *Lag
}

// addDeliveries gives the keys of no known object a delivery with an empty Object.
func (j *judge) addDeliveries(vol *Volume, absent []Consumer) {
	t := tally{judge: j, vol: vol, absent: absent}
	for _, key := range vol.Keys {
		t.addKey(key)
	}
	// Every container that has the volume gets an answer for every object.
	specs := j.Pod.ContainerSpecs()
	for _, source := range vol.Sources {
		for i := range specs {
			if declares(&specs[i], vol.Name) && vol.Place == nil {
				t.of(source, specs[i].Name)
			}
		}
	}
	if len(t.sums) == 0 {
		for _, source := range append(slices.Clip(vol.Sources), Source{Hop: vol.Hops.Disk})[:max(1, len(vol.Sources))] {
			s := t.of(source, "")
			s.Hops.Container, s.Hops.Read = j.noConsumer(), j.noConsumer()
		}
	}
	for _, s := range t.sums {
		if j.Object == "" || j.isAnonymous(vol.Volume) || s.Object == j.Object {
			j.verdict.Deliveries = append(j.verdict.Deliveries, j.finish(s, vol))
		}
	}
}

func (t *tally) addKey(key Key) {
	former := t.vol.FormerSources[key.Name]
	for _, source := range t.vol.Sources {
		switch {
		case source.Object == key.Object || source.Object == former || key.Name == "":
			t.add(source, key)
		case key.Object == "" && former == "":
			t.addStray(source, key)
		}
	}
	if key.Object == "" && (key.Name != "" || len(t.vol.Sources) == 0) {
		t.add(Source{Hop: key.Disk}, key)
	}
}

func (t *tally) of(source Source, container string) *sum {
	at := slices.IndexFunc(
		t.sums,
		func(s *sum) bool { return s.Object == source.Object && s.ContainerName == container },
	)
	if at < 0 {
		s := &sum{Delivery: Delivery{ObjectVersion: source.ObjectVersion, Volume: t.vol.Name, ContainerName: container}}
		// A container that is not running holds up even an object that has no key for it.
		for _, other := range t.absent {
			if other.Name == container {
				s.Hops.Container, s.Hops.Read = other.Container, other.Read
			}
		}
		for _, c := range t.containers() {
			if c.Title() == container {
				s.use = t.use(c, t.vol.Volume)
			}
		}
		at, t.sums = len(t.sums), append(t.sums, s)
	}
	s := t.sums[at]
	s.Hops.Disk, s.WantsDigests = worse(s.Hops.Disk, source.Hop), source.WantsDigests
	return s
}

func (t *tally) add(source Source, key Key) {
	for _, consumer := range key.Consumers {
		s := t.of(source, consumer.Name)
		s.Hops.Container, s.Hops.Read = worse(s.Hops.Container, consumer.Container), worse(s.Hops.Read, consumer.Read)
		if s.use == nil {
			continue
		}
		for i, h := range consumer.Holders {
			s.addReader(h)
			if s.use.readChange(h) {
				s.reloaded = &consumer.Holders[i]
			}
		}
		if at := slices.IndexFunc(consumer.Lags, Lag.holdsUp); at >= 0 {
			s.missed = &consumer.Lags[at]
		}
		if len(s.Copies) < maxListed {
			s.Copies = append(s.Copies, s.use.copiesOf(key.Name, consumer.Holders)...)
		}
	}
}

// addStray covers a file of no known object, which a subPath mount can keep after any of them dropped it.
func (t *tally) addStray(source Source, key Key) {
	for _, consumer := range key.Consumers {
		if consumer.Container.Why == MountDiffers {
			s := t.of(source, consumer.Name)
			s.Hops.Container = worse(s.Hops.Container, unknown(StrayFile))
		}
	}
}

func (d *Delivery) addReader(h Holder) {
	if len(d.Readers) < maxListed {
		d.Readers = append(d.Readers, h)
	} else if at := slices.IndexFunc(d.Readers, func(old Holder) bool { return old.Current }); at >= 0 && !h.Current {
		d.Readers[at] = h
	}
}

func (j *judge) finish(s *sum, vol *Volume) Delivery {
	j.setOutlook(s, vol.Volume)
	s.ReadsOnce = s.readsOnce()
	for _, hop := range []*Hop{&s.Hops.Disk, &s.Hops.Container, &s.Hops.Read} {
		*hop = hop.or(Hop{State: api.Unused, Why: Unmounted})
	}
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(s.Readers, func(a, b Holder) int { return rank[a.Current] - rank[b.Current] })
	s.Copies = s.Copies[:min(len(s.Copies), maxListed)]
	return s.Delivery
}
