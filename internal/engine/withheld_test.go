package engine_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/internal/engine/enginetest"
	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

func TestANameWithASecretsValueIsWithheld(t *testing.T) {
	const value = "hunter2-and-much-more"
	for kind, withheld := range map[layout.VolumeType]bool{layout.Secret: true, layout.ConfigMap: false} {
		w := enginetest.New()
		pod := w.AddPod("web")
		v := pod.AddVolumeOf(kind, "db", files{"password": value + "\n"})
		writer, reader := pod.Start("writer"), pod.Start("app")
		w.Wait(time.Second)
		writer.Read(v, "password")
		writer.WriteFile("db-" + value + ".conf")
		reader.Exec(value[:15]) // as the kernel cuts it
		reader.ReadFile("db-" + value + ".conf")
		w.Wait(time.Second)
		v.Write(files{"password": "another"})
		w.Wait(time.Second)
		writer.Read(v, "password")
		writer.WriteFile("db-" + value + ".conf")
		w.Wait(10 * time.Minute)

		s := w.Snapshot()
		said, _ := json.Marshal(s.Items())
		deliveries, _ := json.Marshal(s.Deliveries)
		all := string(said) + string(deliveries) + string(w.Save())
		if w.Findings() != "CopyStale/NotRead" || strings.Contains(all, value[:7]) == withheld ||
			strings.Contains(all, fact.Withheld) != withheld {
			t.Errorf("from a %s: %s in %s", kind, w.Findings(), all)
		}
	}
}
