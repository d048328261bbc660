package holders

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
)

// match is an object that has to do with the value.
type match struct {
	cluster.Object
	// current are its keys that have the present value, and stale says of others why they are wrong.
	current []string
	stale   map[string]string
	// used are the keys that some pod or template takes.
	used map[string]bool
}

func (l *look) searchObjects(ctx context.Context) error {
	for key, v := range l.values {
		if v.tooShort() {
			why := "its value is " + tooShort
			if len(l.Keys) == 0 {
				why += "; name the key that changed with --key"
			}
			l.doubt(l.source.Ref, key, why)
		} else if len(l.values) == 1 && slices.ContainsFunc(l.old, v.extends) {
			l.aroundOld = append(l.aroundOld, v)
		}
	}
	l.search(l.source)
	for _, k := range Kinds {
		err := l.list(ctx, k, func(namespace string) error {
			return l.client.EachContent(ctx, k, namespace, metav1.ListOptions{}, func(c cluster.Content) {
				if c.Ref != l.source.Ref {
					l.search(c)
				}
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// extends tells a new password that only adds to the old one from a URL or a file that still has it.
func (v value) extends(old value) bool {
	before, after, found := bytes.Cut(v.bytes, old.bytes)
	added := slices.Concat(before, after)
	return found && len(added) > 0 && !bytes.ContainsAny(added, " \t\r\n:=\"'")
}

func (l *look) hasOld(readings [][]byte) bool {
	return slices.ContainsFunc(l.old, func(old value) bool { return old.in(readings, l.aroundOld...) })
}

func (l *look) search(c cluster.Content) {
	l.exists[c.Ref] = true
	l.Objects++
	l.progress("searched %d Secrets and ConfigMaps", l.Objects)
	m := &match{stale: map[string]string{}, used: map[string]bool{}}
	for key, raw := range c.Values {
		own, asked := l.values[key]
		namesake := asked && c.Target == l.Target
		same := namesake && bytes.Equal(withoutLastNewline(raw), own.bytes)
		switch hasOld, hasPresent := l.searchKey(c.Ref, key, raw); {
		case hasOld:
			m.stale[key] = "the key still has the old value"
		case same || hasPresent && (!namesake || len(l.values) == 1):
			m.current = append(m.current, key)
		case namesake && !slices.Contains(l.Unrelated, c.Namespace):
			m.stale[key] = fmt.Sprintf("the key differs from that in namespace %s (if it is meant to, pass "+
				"--unrelated %s)", l.source.Namespace, c.Namespace)
		}
	}
	if len(m.current)+len(m.stale) > 0 {
		m.Object, l.matches[c.Ref] = c.Object(), m
	}
}

func (l *look) searchKey(r cluster.Ref, key string, raw []byte) (hasOld, hasPresent bool) {
	see := func(text []byte) {
		readings := readingsOf(text, base64Layers)
		hasOld = hasOld || l.hasOld(readings)
		for _, v := range l.values {
			hasPresent = hasPresent || !v.tooShort() && v.in(readings)
		}
	}
	if see(raw); !eachUnpacked(raw, see) {
		l.doubt(r, key, fmt.Sprintf("it unpacks to over %d MiB, and the rest was not searched", mostUnpacked>>20))
	}
	return hasOld, hasPresent
}

const (
	mostUnpacked = 64 << 20
	// overlap lets a value be found that lies across two parts.
	overlap = 64 << 10
)

// eachUnpacked visits what a gzip file holds, a part at a time. It is false if that is too much.
func eachUnpacked(raw []byte, visit func([]byte)) bool {
	if !bytes.HasPrefix(raw, []byte("\x1f\x8b")) {
		return true
	}
	file, err := gzip.NewReader(bytes.NewReader(raw))
	if err != nil {
		return true
	}
	var part bytes.Buffer
	for range mostUnpacked / largestValue {
		part.Next(max(0, part.Len()-overlap))
		_, err := io.CopyN(&part, file, largestValue)
		if visit(part.Bytes()); err != nil {
			return true // no program reads past a damaged place either
		}
	}
	return false
}

// addUnused lists the stale keys that no workload takes. An operator, or a program that reads the API, may.
func (l *look) addUnused() {
	for r, m := range l.matches {
		for key, why := range m.stale {
			if !m.used[key] {
				l.Items = append(l.Items, Item{
					Namespace: r.Namespace, Object: r.String(), Key: key, Cause: Stored,
					Reason: why + "; no pod or template takes it as a file or a variable",
				})
			}
		}
	}
}
