package delivery

import (
	"maps"
	"slices"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/fact/environ"
	"github.com/mountsight/mountsight/internal/model"
)

// variables holds what the kubelet would make of an object now against what a container has. The process's
// own environment speaks first, then the version that the agent saw it start with, and then the object's times.
type variables struct {
	c       *model.Container
	version *fact.Object
	cluster *model.Cluster
	// object is nil unless it is watched.
	object  *model.Object
	watched bool
	// only has the keys that the question is about, or none for all.
	only []string

	has       environ.Scanned
	now, then map[string]environ.Variable
	// recorded is set if then is from a version that was seen, and witnessed if the container started with it.
	recorded, witnessed bool
	age                 model.Age
	// dated is set if no value has been written since the container started.
	dated bool

	stale, taken []string
	doubt        Why
	compared     comparison
}

// resolveWith makes a container's variables from other keys of one object.
func (j *judge) resolveWith(
	spec *fact.ContainerSpec, ref fact.Ref, keys map[string]digest.Sum,
) map[string]environ.Variable {
	return environ.Resolve(spec.Env, func(other fact.Ref) *fact.Object {
		if other == ref {
			return &fact.Object{Ref: ref, Keys: keys}
		}
		return j.knownVersion(other)
	})
}

func (j *judge) compareVariables(c *model.Container, version *fact.Object, only []string) *variables {
	ref, spec := version.Ref, c.Spec()
	v := &variables{c: c, version: version, cluster: &j.Node.Cluster, only: only, has: c.Variables}
	v.now, v.age = environ.Resolve(spec.Env, j.knownVersion), c.AgeOf(version)
	var started map[string]digest.Sum
	if v.watched = j.Node.Cluster.Uncompared(ref) == ""; v.watched {
		v.object, v.witnessed = j.Node.Cluster.Objects[ref], c.EnvWitnessed[ref.String()]
		started, v.recorded = c.Env[ref.String()]
	}
	v.dated = v.witnessed || v.age >= model.ValuesOlder
	// A deleted object is SourceMissing's matter, unless the container would start without it.
	required := func(s fact.EnvSource) bool { return s.Ref == ref && !s.Optional }
	if version.UID == "" && slices.ContainsFunc(spec.Env, required) {
		return v
	}
	if !v.witnessed {
		started = v.withLostKeys(started)
	}
	v.then = j.resolveWith(spec, ref, started)

	names := maps.Clone(v.now)
	maps.Copy(names, v.then)
	dropped := v.has.Drops()
	for name := range names {
		if !dropped(name) {
			v.judge(name)
		}
	}
	if v.mayHaveLostKey() {
		v.doubts(EnvUnclear)
	}
	slices.Sort(v.stale)
	v.stale = slices.Compact(v.stale)
	return v
}

// withLostKeys adds, without a digest, the keys that the container may have taken and the object lacks.
func (v *variables) withLostKeys(recorded map[string]digest.Sum) map[string]digest.Sum {
	keys := map[string]digest.Sum{}
	maps.Copy(keys, recorded)
	for key := range v.version.Keys {
		if sum, exists := v.version.Variable(key); exists && !v.recorded {
			keys[key] = sum
		}
	}
	named := slices.Clone(v.c.EnvKeys[v.version.Ref.String()])
	for _, source := range v.c.Spec().Env {
		if source.Ref == v.version.Ref && source.Key != "" && !v.c.Untouched(v.version) {
			named = append(named, source.Key)
		}
	}
	for _, key := range named {
		if _, exists := v.version.Variable(key); !exists && !keys[key].Known() {
			keys[key] = digest.Sum{}
		}
	}
	return keys
}

func (v *variables) asks(key string) bool { return len(v.only) == 0 || slices.Contains(v.only, key) }

// doubts keeps one reason, whatever the order of the variables.
func (v *variables) doubts(why Why) { v.doubt = max(v.doubt, why) }

// held is the process's digest of a variable's one part. The agent digests a watched object's values,
// and a caller's hashes. Another object's part is never compared: that would be a guess that nobody counts.
func (v *variables) held(variable environ.Variable) (sum digest.Sum, told bool) {
	if len(v.has) == 0 || variable.Slot == "" || variable.Parts[0].Ref != v.version.Ref {
		return sum, false
	} else if v.watched {
		return v.has[variable.Slot].Value, true
	}
	return v.has[variable.Slot].Hash, true
}

func (v *variables) judge(name string) {
	ref := v.version.Ref
	now, wanted := v.now[name]
	then, had := v.then[name]
	keys := slices.Concat(now.Of(ref), then.Of(ref))
	if keys = slices.DeleteFunc(keys, func(key string) bool { return !v.asks(key) }); len(keys) == 0 {
		return
	}
	held, told := v.held(now)
	if told && held.Known() {
		v.compared.add(now.Parts[0].Sum, held)
	}
	v.taken = append(v.taken, now.Of(ref)...)
	changed := slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return slices.ContainsFunc(now.Parts, func(p environ.Part) bool {
			return p.Ref == ref && p.Key == key && slices.Contains(then.Parts, p)
		})
	})
	switch {
	case told && held == now.Parts[0].Sum, !wanted && len(v.has) > 0 && !v.has.Has(name) && !v.has.ThroughShell():
	case len(changed) > 0 && (wanted != had || !now.Same(then)):
		v.judgeChanged(name, changed)
	case told:
		v.judgeDiffering(now, held)
	case !v.dated:
		v.doubts(EnvUnwitnessed)
	}
}

// judgeChanged covers a variable whose keys have changed, or may have gone.
func (v *variables) judgeChanged(name string, keys []string) {
	then := v.then[name]
	held, told := v.held(then)
	seen := !slices.ContainsFunc(then.Parts, func(p environ.Part) bool { return !p.Sum.Known() })
	remembered := slices.ContainsFunc(keys, func(key string) bool {
		return slices.Contains(v.c.EnvKeys[v.version.Ref.String()], key)
	})
	_, replaced := v.now[name]
	switch unsure := then.Unsure || v.now[name].Unsure; {
	case !seen && len(v.has) > 0 && !v.has.Has(name):
	case !seen && len(v.has) > 0 && !unsure && (remembered || !replaced && v.age == model.Younger):
		v.stale = append(v.stale, keys...)
	case !seen:
		v.doubts(EnvUnclear)
	case !unsure, told && held == then.Parts[0].Sum, len(v.has) > 0 && !v.has.Has(name):
		v.stale = append(v.stale, keys...)
	case len(v.has) == 0 || !v.witnessed || v.has.ThroughShell() || !told && len(then.Parts) > 0:
		v.doubts(EnvUnwitnessed)
	}
	// Otherwise it has neither value, and the one that it has came from the later source.
}

// judgeDiffering covers a variable that the process has otherwise or not at all, though no change was seen.
func (v *variables) judgeDiffering(now environ.Variable, held digest.Sum) {
	key := now.Parts[0].Key
	switch {
	case now.Unsure && held.Known():
		if !v.dated {
			v.doubts(EnvUnwitnessed)
		}
	case !v.witnessed && v.age == model.Younger, held.Known() && v.wasValue(key, held):
		v.stale = append(v.stale, key)
	case v.gotLatest():
	case held.Known():
		v.doubts(EnvAltered)
	case !v.dated:
		v.doubts(EnvUnwitnessed)
	// The kubelet keeps an object that was immutable for as long as any pod of the node uses that name.
	case !v.has.ThroughShell() || v.watched && v.object.WasImmutable:
		v.doubts(EnvAltered)
	}
}

// wasValue says whether the kubelet has given out an earlier version.
func (v *variables) wasValue(key string, held digest.Sum) bool {
	return v.watched && slices.ContainsFunc(v.object.Earlier, func(o *fact.Object) bool { return o.Keys[key] == held })
}

// gotLatest says whether the process has a value that the last change brought. The kubelet
// reads an object once for each container, so any other difference is its launcher's doing.
func (v *variables) gotLatest() bool {
	if !v.watched {
		return false
	}
	for _, before := range slices.Backward(v.object.Earlier) {
		if before.UID == "" || maps.Equal(before.Keys, v.version.Keys) {
			continue
		}
		for _, variable := range v.now {
			if held, told := v.held(variable); told && held == variable.Parts[0].Sum &&
				!v.wasValue(variable.Parts[0].Key, held) {
				return true
			}
		}
	}
	return false
}

// mayHaveLostKey says whether the process can have a variable from a key that left the object unseen.
// Such a variable cannot be told from one of the image's.
func (v *variables) mayHaveLostKey() bool {
	_, remembered := v.c.EnvKeys[v.version.Ref.String()]
	if v.witnessed || remembered || v.c.Untouched(v.version) {
		return false
	}
	for step, source := range v.c.Spec().Env {
		if source.Ref != v.version.Ref || !source.Whole() {
			continue
		}
		if len(v.has) == 0 {
			return len(v.only) == 0 ||
				slices.ContainsFunc(v.only, func(k string) bool { return !v.version.Keys[k].Known() })
		}
		for name := range v.has {
			key, may := source.KeyFor(name)
			if may && v.asks(key) && !v.has.IsAmbient(name) && !v.explains(name, step) {
				return true
			}
		}
	}
	return false
}

// explains says whether a variable would be the same had a source given it too.
func (v *variables) explains(name string, step int) bool {
	now, wanted := v.now[name]
	if !wanted || now.Step >= step {
		return wanted && !v.refersTo(name, now.Step)
	}
	if _, own := v.held(now); own {
		return true // it has been judged
	}
	return now.Slot != "" && v.cluster.Uncompared(now.Parts[0].Ref) == "" && v.has[now.Slot].Value == now.Parts[0].Sum
}

// refersTo says whether a variable is made from an earlier value of its own that nothing gives now.
func (v *variables) refersTo(name string, step int) bool {
	return slices.Contains(v.c.Spec().Env[step].Uses, name) && len(v.now[name].Parts) == 0
}
