package metrics

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/pkg/api"
)

// sums adds up the pages of one scrape.
type sums struct {
	kinds, certificates map[string]int
	states              map[[2]string]int
	// worst has the stale certificates first, and then the soonest to end.
	worst []api.Certificate
	// waiting has the changes that have waited longest.
	waiting []wait
}

type wait struct {
	since  time.Time
	labels []string
}

// noteWait takes the hop at which the volume is stale, if its change is on its way.
func (s *sums) noteWait(v *api.Volume) {
	currency, name := v.Hops.Currency()
	hop := v.Hops.At(name)
	if currency != api.Stale || hop.State != api.Pending || hop.Since.IsZero() {
		return
	}
	object := ""
	for _, o := range v.Objects {
		if len(v.Objects) == 1 || o.Disk.State == api.Pending {
			object = o.Object
		}
	}
	s.waiting = append(s.waiting, wait{hop.Since, []string{v.Namespace, v.Pod, v.Name, object, string(name)}})
}

func newSums() *sums {
	return &sums{
		kinds: map[string]int{}, states: map[[2]string]int{},
		certificates: map[string]int{"true": 0, "false": 0, "accepted": 0},
	}
}

func (s *sums) add(page *report.Snapshot) {
	for i := range page.Volumes {
		v := &page.Volumes[i]
		s.kinds[v.Type]++
		s.noteWait(v)
		for _, name := range api.HopNames() {
			s.states[[2]string{string(name), string(v.Hops.At(name).State)}]++
		}
	}
	slices.SortStableFunc(s.waiting, func(a, b wait) int { return a.since.Compare(b.since) })
	s.waiting = s.waiting[:min(len(s.waiting), maxPendingSeries)]
	for _, c := range page.Certificates {
		s.certificates[staleLabel(c)]++
		if !c.ReadNotAfter.IsZero() {
			s.worst = append(s.worst, c)
		}
	}
	slices.SortStableFunc(s.worst, func(a, b api.Certificate) int {
		return cmp.Or(cmp.Compare(one(b.Stale), one(a.Stale)), a.ReadNotAfter.Compare(b.ReadNotAfter))
	})
	s.worst = s.worst[:min(len(s.worst), maxCertificateSeries)]
}

// staleLabel is "accepted", which no alert selects, for one that its pod accepts.
func staleLabel(c api.Certificate) string {
	if c.Accepted {
		return "accepted"
	}
	return strconv.FormatBool(c.Stale)
}
