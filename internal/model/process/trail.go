package process

import (
	"slices"
	"time"
)

const maxRoutes = 8

// Route is one way by which a key's bytes have come to a program, and the version that last came by it.
type Route struct {
	// Opener names the program that opened the key, and File the copy that the bytes then came through, if any.
	Opener, File string
	Generation   string
	OpenedAt     time.Time
	// MayBeLog marks a leftover in a file that one running process has only appended to.
	MayBeLog bool
}

// Trail has each route by which a program has a key. A script that took a value with cat, and since then has
// only run md5sum, has heard of the change and still has the old value. A Trail is shared, so it never changes.
type Trail []Route

// with returns the trail once bytes have come by some routes. The same file or the same opener is the same route.
func (t Trail) with(routes Trail) Trail {
	renewed := func(old Route) bool {
		return !slices.ContainsFunc(routes, old.same) && slices.ContainsFunc(routes, func(r Route) bool {
			return old.File != "" && old.File == r.File ||
				old.Opener != "" && old.Opener == r.Opener && old.Generation != r.Generation &&
					old.OpenedAt.Before(r.OpenedAt)
		})
	}
	t = slices.DeleteFunc(slices.Clone(t), renewed)
	for _, r := range routes {
		if len(t) < maxRoutes && !slices.ContainsFunc(t, r.same) {
			t = append(t, r)
		}
	}
	return t
}

func (r Route) same(other Route) bool {
	return r.Opener == other.Opener && r.File == other.File && r.Generation == other.Generation
}

// isLeftover marks, in what a file carries, an earlier version that the file has as well. No opener renews it.
func (r Route) isLeftover() bool { return r.Opener == "" && r.File == "" }

func (h *Holding) withLeftover(r Route) *Holding {
	h = new(*h)
	h.Trail, h.unpacked = slices.Concat(Trail{r}, h.Trail[:min(len(h.Trail), maxRoutes-1)]), false
	return h
}

// routes has all by which a holding came to its taker, the last included.
func (h *Holding) routes() Trail {
	last := Route{Opener: h.OpenedBy.Name, Generation: h.Generation, OpenedAt: h.OpenedAt}
	if h.Copy != nil {
		return h.Trail
	}
	return h.Trail.with(Trail{last})
}

// through has the routes of a holding that a file carries.
func (h *Holding) through(file string) Trail {
	routes := slices.Clone(h.routes())
	for i := range routes {
		// A file that is already old has missed its turn, whatever else its opener writes.
		if routes[i].File = file; !h.ReplacedAt.IsZero() {
			routes[i].Opener = ""
		}
	}
	return routes
}

// trailFromChild is the trail of a program that a child or a pipe has given a version.
func (p *Process) trailFromChild(old, from *Holding, told bool) (trail Trail) {
	// A program that fetches the value for itself has no use for its launcher's.
	if old != nil && (!told || old.Taker.Program == p.Program) {
		trail = old.Trail
	}
	if !told {
		return trail
	}
	return trail.with(from.routes())
}
