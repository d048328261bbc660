package engine_test

import (
	"fmt"
	"slices"

	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/internal/view/audit"
	"github.com/mountsight/mountsight/pkg/api"
)

// agree checks that every view of one moment says the same. The gate and check read the deliveries,
// audit adds those up, the metrics count the volumes and certificates, and alerts come from the findings.
func agree(s *report.Snapshot) error {
	volume, worst := s.Volumes[0], api.Unused
	for _, d := range s.Deliveries {
		ofKeys, certificate := api.Unused, api.Current
		for _, key := range volume.Keys {
			for _, c := range key.Containers {
				if c.Name == d.Container {
					ofKeys = worse(ofKeys, c.Read.State)
				}
			}
		}
		for _, c := range s.Certificates {
			if c.Container == d.Container && c.Currency().Rank() > certificate.Rank() {
				certificate = c.Currency()
			}
		}
		d.Hops.Disk = api.Hop{State: api.OK} // these histories have no API
		currency, _ := d.Hops.Currency()
		_, stopped := d.Hops.Stop(api.HopRead)
		reported := slices.ContainsFunc(s.Items(), func(f api.Finding) bool {
			return f.Container == d.Container && f.Reason == d.Hops.Read.Finding
		})
		switch audited := audit.Items([]api.Delivery{d}); {
		case d.Hops.Container.Behind(): // the read hop is held back
		case ofKeys != d.Hops.Read.State:
			return fmt.Errorf("the keys of %s are %s, and its delivery %+v", d.Container, ofKeys, d.Hops.Read)
		case certificate.Rank() > currency.Rank():
			return fmt.Errorf("a certificate of %s is %s, and its delivery %+v", d.Container, certificate, d.Hops.Read)
		case len(audited) == 1 && (audited[0].Current == api.Current && stopped || audited[0].Current == api.Stale && !stopped):
			return fmt.Errorf("audit says %+v, and the gate %+v", audited[0], d.Hops)
		case (d.Hops.Read.State == api.Failed) != reported:
			return fmt.Errorf("%s has the hop %+v, and the findings are %+v", d.Container, d.Hops.Read, s.Items())
		}
		worst = worse(worst, ofKeys)
	}
	if worst != volume.Hops.Read.State {
		return fmt.Errorf("the volume is %+v, and the worst of its keys %s", volume.Hops.Read, worst)
	}
	return nil
}

func worse(a, b api.State) api.State {
	if b.Rank() > a.Rank() {
		return b
	}
	return a
}
