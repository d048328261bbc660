package agenttest

import (
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

func TestSumTellsZeroFromAbsent(t *testing.T) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(`# TYPE swaps counter
swaps{type="secret"} 0
swaps{type="configmap"} 2
swaps{type="projected"} 3
`))
	Must(t, err)
	metrics := Metrics(families)
	if all, none := metrics.Sum(t, "swaps"), metrics.Sum(t, "swaps", "type=secret"); all != 5 || none != 0 {
		t.Errorf("the sums are %v and %v, want 5 and 0", all, none)
	}
	for _, absent := range [][]string{{"swap"}, {"swaps", "type=csi"}, {"swaps", "kind=secret"}} {
		if sum, err := metrics.sum(absent[0], absent[1:]); err == nil {
			t.Errorf("%v adds up to %v, want an error", absent, sum)
		}
	}
}
