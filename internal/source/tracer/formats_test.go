package tracer

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/mountsight/mountsight/test/agenttest"
)

var writeFormats = flag.Bool("write-formats", false, "accept the present formats, at the cost of one gap on each node")

func presentFormats(t *testing.T) formats {
	t.Helper()
	spec, err := loadBpf()
	agenttest.Must(t, err)
	f, err := formatsOf(spec)
	agenttest.Must(t, err)
	return f
}

func TestAnUpgradeCanTakeOverTheLastReleasesRecording(t *testing.T) {
	const path = "testdata/formats.json"
	present := presentFormats(t)
	if *writeFormats {
		data, err := json.MarshalIndent(present, "", " ")
		agenttest.Must(t, err)
		agenttest.Must(t, os.WriteFile(path, append(data, '\n'), 0o600))
	}
	data, err := os.ReadFile(path)
	agenttest.Must(t, err)
	var last formats
	agenttest.Must(t, json.Unmarshal(data, &last))
	if name, differs := present.differsFrom(last); differs {
		t.Errorf("%s has changed. Add a map or a kind of event instead, or pass -write-formats and "+
			"say in CHANGELOG.md that the upgrade misses events", name)
	}
}

func TestAChangedFormatIsNotTakenOver(t *testing.T) {
	own, other := presentFormats(t), presentFormats(t)
	other["map of a later release"] = "1"
	delete(other, mapPrefix+bpfMapVolumes)
	if name, differs := own.differsFrom(other); differs {
		t.Errorf("%s differs, though only maps came and went", name)
	}
	other["header"] = "another"
	parcel, err := json.Marshal(note{Formats: other})
	agenttest.Must(t, err)
	handover := Handover{}
	handover.Parcel.Note = parcel
	if last, err := handover.inherit(
		own,
	); last != nil || err == nil ||
		err.Error() != "the last agent's programs differ in header" {
		t.Errorf("got %v, %v", last, err)
	}
}
