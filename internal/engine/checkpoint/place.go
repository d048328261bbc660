package checkpoint

import (
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/model"
)

// place is the part of format 3 for a volume that the kubelet does not write.
type place struct {
	Dev         uint32              `json:"dev"`
	Path        string              `json:"path"`
	Asked       bool                `json:"asked,omitempty"`
	UnseenUntil time.Time           `json:"unseenUntil,omitzero"`
	Files       map[string]looseKey `json:"files,omitempty"`
}

type looseKey struct {
	Writer         writer    `json:"writer,omitzero"`
	Outsider       bool      `json:"outsider,omitempty"`
	SteadySince    time.Time `json:"steadySince,omitzero"`
	FirstWrittenAt time.Time `json:"firstWrittenAt,omitzero"`
	BeforeAt       time.Time `json:"beforeAt,omitzero"`
	Stamp          stamp     `json:"stamp,omitzero"`
}

type stamp struct {
	Inode   uint64 `json:"inode"`
	Changed int64  `json:"changed"`
	Size    int64  `json:"size"`
}

func savePlace(p model.Place) place {
	return place{
		uint32(p.Origin.Dev),
		p.Origin.Path,
		p.Asked,
		p.UnseenUntil,
		eachValue(p.Keys, func(k *model.LooseKey) looseKey {
			return looseKey{
				saveWriter(k.Writer.Writer), k.Writer.Outsider, k.SteadySince, k.FirstWrittenAt, k.BeforeAt,
				stamp(k.Stamp),
			}
		}),
	}
}

func (p place) load() model.Place {
	return model.Place{
		Site:        fact.Site{Origin: fact.Origin{Dev: fact.Dev(p.Dev), Path: p.Path}, Asked: p.Asked},
		UnseenUntil: p.UnseenUntil,
		Keys: eachValue(p.Files, func(k looseKey) *model.LooseKey {
			return &model.LooseKey{
				Writer:      model.LooseWriter{Writer: k.Writer.load(), Outsider: k.Outsider},
				SteadySince: k.SteadySince, FirstWrittenAt: k.FirstWrittenAt, BeforeAt: k.BeforeAt,
				Stamp: fact.Stamp(k.Stamp),
			}
		}),
	}
}
