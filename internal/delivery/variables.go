package delivery

import (
	"slices"
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/model"
)

// variables is an object held against the environment of a container's first process.
type variables struct {
	// compared has the object's values of the keys that the process has, of which some are equal.
	compared map[string]digest.Sum
	equal    int
	// differing are keys for which it has another value, and missing those for which it has none.
	differing, missing []string
	// partial is set if some could not be compared, and whole if the container takes every key.
	partial, whole bool
}

// The agent digests a watched object's values, and a caller's hashes.
func byValue(p digest.Pair) digest.Sum { return p.Value }
func byHash(p digest.Pair) digest.Sum  { return p.Hash }

func (j *judge) compareAll(c *model.Container, version *fact.Object, kind func(digest.Pair) digest.Sum) (all variables) {
	for i, env := range c.Spec().Env {
		if env.Ref == version.Ref {
			all.compare(c, env, version.Keys, kind, j.overridable(c.Spec(), i))
		}
	}
	return all
}

// overridable tells the variables of a container's i-th source that a later envFrom gives too, or may.
func (j *judge) overridable(spec *fact.ContainerSpec, i int) func(name string) bool {
	return func(name string) bool {
		return slices.ContainsFunc(spec.Env[i+1:], func(later fact.EnvSource) bool {
			key, prefixed := strings.CutPrefix(name, later.Name)
			version := j.knownVersion(later.Ref)
			return later.Key == "" && prefixed && (version == nil || version.Keys[key].Known())
		})
	}
}

func (v *variables) compare(
	c *model.Container, env fact.EnvSource, keys map[string]digest.Sum, kind func(digest.Pair) digest.Sum,
	overridable func(name string) bool,
) {
	v.whole, v.partial = v.whole || env.Key == "", v.partial || len(c.Variables) == 0
	if len(c.Variables) == 0 {
		return
	}
	if env.Key != "" {
		v.note(env.Key, keys[env.Key], kind(c.Variables[env.Name]), false)
		return
	}
	for key, wanted := range keys {
		if !slices.Contains(env.Shadowed, key) {
			v.note(key, wanted, kind(c.Variables[env.Name+key]), overridable(env.Name+key))
		}
	}
}

func (v *variables) note(key string, wanted, has digest.Sum, overridable bool) {
	if _, again := v.compared[key]; has.Known() && !again {
		if v.compared == nil {
			v.compared = map[string]digest.Sum{}
		}
		v.compared[key] = wanted
		if has == wanted {
			v.equal++
		}
	}
	switch {
	case has == wanted:
	case !has.Known():
		v.missing = append(v.missing, key)
	case overridable:
		v.partial = true
	default:
		v.differing = append(v.differing, key)
	}
}

// narrow leaves out the keys that the question is not about.
func (j *judge) narrow(v variables) variables {
	other := func(key string) bool { return !j.asksAboutKey(key) }
	v.differing, v.missing = slices.DeleteFunc(v.differing, other), slices.DeleteFunc(v.missing, other)
	return v
}

// hop covers a container that is not known to be behind. older says that the object
// has not changed since it started, and then a launcher may have unset variables.
func (v variables) hop(c *model.Container, version *fact.Object, older bool) Hop {
	switch {
	case len(v.differing) > 0:
		return unknown(EnvAltered)
	case older:
		return ok(UnchangedSinceStart)
	case v.partial || len(v.missing) > 0:
		return unknown(EnvUnwitnessed)
	case v.whole && !c.MayPostdate(version):
		// A key that the object has lost cannot be told from the image's own variables.
		return unknown(EnvUnclear)
	default:
		return ok(NoReason)
	}
}
