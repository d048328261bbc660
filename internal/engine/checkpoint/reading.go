package checkpoint

import (
	"encoding/json"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
)

// reading is a generation that a scan has read since the last checkpoint. The kernel's
// recording does not have its digests, and after the next swap neither does the disk.
type reading struct {
	At        time.Time `json:"at"`
	Pod       string    `json:"pod"`
	Volume    string    `json:"volume"`
	Type      string    `json:"type"`
	Root      inode     `json:"root"`
	SwappedAt time.Time `json:"swappedAt"`
	Content   content   `json:"content"`
}

// EncodeReading returns one line, without its end.
func EncodeReading(r fact.Recalled) ([]byte, error) {
	v := r.Volume
	return json.Marshal(
		reading{r.At, r.Pod, v.Name, string(v.Type), saveInode(v.Root), v.SwappedAt, saveContent(*v.Content)},
	)
}

// DecodeReading reads what EncodeReading wrote, in this release or an earlier one.
func DecodeReading(line []byte) (fact.Recalled, error) {
	var r reading
	err := json.Unmarshal(line, &r)
	return fact.Recalled{At: r.At, Pod: r.Pod, Volume: fact.VolumeScan{
		Name: r.Volume, Type: layout.VolumeType(r.Type), Root: r.Root.load(), SwappedAt: r.SwappedAt,
		Content: new(r.Content.load()),
	}}, err
}
