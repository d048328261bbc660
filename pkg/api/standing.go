package api

// What the hops add up to is decided here, for the agent's metrics and for every command alike.

// Crossed says whether the change has come through the hop, or has no need to.
func (h Hop) Crossed() bool { return h.State == OK || h.State == Unused }

// Behind says whether the change is known not to have come through.
func (h Hop) Behind() bool { return h.State == Pending || h.State == Failed }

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
	for _, name := range []HopName{HopDisk, HopContainer, HopRead} {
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

// Currency is about the whole content, where Stop is about the changes that the agent saw.
// It also names the hop that decides, unless the answer is Current.
func (h Hops) Currency() (Currency, HopName) {
	currency, decides := Current, HopName("")
	for _, name := range []HopName{HopDisk, HopContainer, HopRead} {
		switch hop := h.At(name); {
		case hop.Behind() && !hop.Unsettled:
			return Stale, name
		case (!hop.Crossed() || hop.Doubt != "") && currency == Current:
			currency, decides = CurrencyUnknown, name
		}
	}
	return currency, decides
}
