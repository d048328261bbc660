package tracer

import "github.com/mountsight/mountsight/internal/fact"

// FollowMount lets the kernel report the opens of small files through any mount of a directory or file.
func (t *Tracer) FollowMount(root fact.Inode) {
	t.FollowVolume(root)
	_ = t.collection.Variables[bpfVarFollowsMore].Set(uint8(1)) // it fails only once the tracer is closed
}
