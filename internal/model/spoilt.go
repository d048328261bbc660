package model

import (
	"maps"
	"time"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/credential"
	"github.com/mountsight/mountsight/internal/model/process"
	"github.com/mountsight/mountsight/pkg/api"
)

// Spoilt is the last time that a key's good certificate gave way to something that no program can use.
type Spoilt struct {
	Cause api.Cause
	Since time.Time
	// Good is the version before, which a program that refuses the new one goes on with.
	Good fact.File
	// KeyFile had its private key, if any file of the volume did.
	KeyFile string
	// Older has, by ID, the containers that had not even taken that one up, and what they had.
	Older map[string]*credential.Life
	// MendedIn is the generation that ended it, at Until.
	MendedIn string
	Until    time.Time
}

// Lasts says whether the key is still spoilt. It is false for nil.
func (s *Spoilt) Lasts() bool { return s != nil && s.Until.IsZero() }

// Kept is what a container had when the key was spoilt. It is nil for one that started later.
func (s *Spoilt) Kept(c *Container) *credential.Life {
	if c.StartedAt.After(s.Since) {
		return nil
	} else if older := s.Older[c.ID]; older != nil {
		return older
	}
	return s.Good.Credential
}

// Covers says whether a process opened a version that it could not use. It is false for nil.
func (s *Spoilt) Covers(v *process.Version) bool {
	// A watcher can open a generation a moment before its swap is timed.
	const early = time.Second
	return s != nil && v.File.Digest != s.Good.Digest && v.OpenedAt.After(s.Since.Add(-early)) &&
		(s.Lasts() || v.Generation != s.MendedIn && v.OpenedAt.Before(s.Until))
}

// IsSpoilt says whether any of the pod's keys is.
func (p *Pod) IsSpoilt() bool {
	for _, v := range p.Volumes {
		for _, s := range v.Spoilt {
			if s.Lasts() {
				return true
			}
		}
	}
	return false
}

// noteSpoilt compares the certificates of Content with those of old, which appeared at oldAt.
func (v *Volume) noteSpoilt(old *fact.Content, oldAt time.Time) {
	now, wall := v.Content, v.pod.env.Wall
	maps.DeleteFunc(v.Spoilt, func(key string, _ *Spoilt) bool { _, kept := now.Files[key]; return !kept })
	for key, before := range old.Files {
		s := v.Spoilt[key]
		if s.Lasts() {
			if cause := now.Flaw(key, s.Good, s.KeyFile, wall(v.ContentAt)); cause != "" {
				s.Cause = cause
			} else {
				s.MendedIn, s.Until = now.Generation, v.ContentAt
			}
			continue
		}
		life := before.Credential
		if life == nil || life.Kind != credential.Certificate || life.End.Before(wall(oldAt)) {
			continue
		}
		keyFile := old.KeyFileOf(key)
		if cause := now.Flaw(key, before, keyFile, wall(v.ContentAt)); cause != "" {
			put(&v.Spoilt, key, &Spoilt{
				Cause: cause, Since: v.ContentAt, Good: before, KeyFile: keyFile, Older: v.olderThan(key, before),
			})
		}
	}
}

// olderThan finds, in each container, the version other than good that ends first.
func (v *Volume) olderThan(key string, good fact.File) (older map[string]*credential.Life) {
	note := func(c *Container, h *process.Holding) {
		if c == nil || h == nil || h.File.Digest == good.Digest || h.Generation == v.Content.Generation {
			return
		}
		life := h.File.Credential
		if earlier := v.Spoilt[key]; earlier.Covers(&h.Version) {
			life = earlier.Kept(c)
		}
		if life != nil && (older[c.ID] == nil || life.End.Before(older[c.ID].End)) {
			put(&older, c.ID, life)
		}
	}
	for _, c := range v.pod.Containers {
		for _, p := range c.Tree.Processes {
			note(c, p.Holds(process.Slot{Volume: v.Name, Key: key}))
		}
	}
	// A process that was quicker than the scan already holds the unusable version.
	for _, open := range v.unreadOpens {
		if open.key == key && v.pod.fileOf(v, open.generation, key).Digest != good.Digest {
			note(v.pod.Containers[open.container], open.had)
		}
	}
	return older
}
