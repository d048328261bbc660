package api

import "testing"

func TestWhatHopsAddUpTo(t *testing.T) {
	ok, unknown, failed := Hop{State: OK}, Hop{State: Unknown}, Hop{State: Failed}
	starting := Hop{State: Pending, Unsettled: true}
	for name, c := range map[string]struct {
		hops          Hops
		currency      Currency
		decides, stop HopName
	}{
		"crossed":                {Hops{ok, ok, Hop{State: Unused}}, Current, "", ""},
		"in doubt":               {Hops{ok, ok, Hop{State: OK, Doubt: "why"}}, CurrencyUnknown, HopRead, ""},
		"not running":            {Hops{ok, starting, starting}, CurrencyUnknown, HopContainer, HopContainer},
		"stale after an unknown": {Hops{unknown, ok, failed}, Stale, HopRead, HopDisk},
		"accepted":               {Hops{ok, Hop{State: Failed, Accepted: true}, ok}, Stale, HopContainer, ""},
		"a later release's":      {Hops{ok, ok, Hop{State: "novel"}}, CurrencyUnknown, HopRead, HopRead},
	} {
		currency, decides := c.hops.Currency()
		if stop, _ := c.hops.Stop(HopRead); currency != c.currency || decides != c.decides || stop != c.stop {
			t.Errorf("%s: %q by %q, and stops at %q", name, currency, decides, stop)
		}
	}
}
