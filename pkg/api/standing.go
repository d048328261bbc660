package api

// What the hops add up to is decided here, for the agent's metrics and for every command alike.

// Crossed says whether the change has come through the hop, or has no need to.
func (h Hop) Crossed() bool { return h.State == OK || h.State == Unused }

// Behind says whether the change is known not to have come through.
func (h Hop) Behind() bool { return h.State == Pending || h.State == Failed }

// HopNames lists the hops in the order that a change crosses them.
func HopNames() []HopName { return []HopName{HopDisk, HopContainer, HopRead} }

// At returns one hop.
func (h Hops) At(name HopName) Hop {
	switch name {
	case HopDisk:
		return h.Disk
	case HopContainer:
		return h.Container
	default:
		return h.Read
	}
}

// Stop finds the first hop, up to goal, that the change has not crossed. One that the pod accepts stops nothing.
func (h Hops) Stop(goal HopName) (name HopName, stopped bool) {
	for _, name := range HopNames() {
		if hop := h.At(name); !hop.Crossed() && !hop.Accepted {
			return name, true
		}
		if name == goal {
			break
		}
	}
	return "", false
}

// Currency says whether a container has an object's present content.
type Currency string

// Currencies.
const (
	Current         Currency = "yes"
	Stale           Currency = "no"
	CurrencyUnknown Currency = "unknown"
)

// Rank orders currencies for a summary, in which the highest stands for all.
func (c Currency) Rank() int {
	switch c {
	case Current:
		return 0
	case Stale:
		return 2
	default:
		return 1
	}
}

// Currency is what one hop shows of the content.
func (h Hop) Currency() Currency {
	switch {
	case h.Behind() && !h.Unsettled:
		return Stale
	case h.Crossed() && h.Doubt == "":
		return Current
	default:
		return CurrencyUnknown
	}
}

// Why gives the evidence for the hop's Currency.
func (h Hop) Why() string {
	if h.Crossed() && h.Doubt != "" {
		return h.Doubt
	}
	return h.Reason
}

// Currency is about the whole content, where Stop is about the changes that the agent saw.
// It also names the hop that decides, unless the answer is Current.
func (h Hops) Currency() (Currency, HopName) {
	worst, decides := Current, HopName("")
	for _, name := range HopNames() {
		if currency := h.At(name).Currency(); currency.Rank() > worst.Rank() {
			worst, decides = currency, name
		}
	}
	return worst, decides
}

// Currency says whether the container has the certificate that is on disk.
func (c Certificate) Currency() Currency {
	switch {
	case c.Stale:
		return Stale
	case Hop{State: c.State}.Crossed():
		return Current
	default:
		return CurrencyUnknown
	}
}
