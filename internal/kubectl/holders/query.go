// Package holders finds all that still has, or will start with, an older value of a key. Values are compared here,
// with the caller's rights. The agents are asked only what the gate asks: whether an object has reached its pods.
package holders

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/view/text"
)

const (
	// mostKeys bounds the rounds of questions, of which each key takes its own.
	mostKeys = 64
	// largestValue is the most that an object holds.
	largestValue = 1 << 20
)

// Kinds are those that hold values.
var Kinds = []cluster.Kind{cluster.Secret, cluster.ConfigMap}

// Query says which value is being replaced.
type Query struct {
	cluster.Target
	// Keys are all of the object's, if there are none.
	Keys          []string
	AllNamespaces bool
	// Unrelated are namespaces where an object of the same name, or one that has gone, is another matter.
	Unrelated []string
	// old is the old value, and then what it stands for if it is base64.
	old []value
}

// ReadOldValue takes the value from a file as an editor or a shell leaves it.
func (q *Query) ReadOldValue(file io.Reader) error {
	raw, err := io.ReadAll(io.LimitReader(file, largestValue+1))
	old := newValue(bytes.TrimPrefix(raw, []byte("\uFEFF")))
	switch {
	case err != nil:
		return err
	case len(raw) > largestValue:
		return errors.New("it has over 1 MiB, which no object can hold")
	case bytes.HasPrefix(raw, []byte("\xff\xfe")):
		return errors.New("it is saved as UTF-16; save it as UTF-8")
	case len(old.bytes) == 0:
		return errors.New("it is empty")
	case old.tooShort():
		return errors.New("the value is " + tooShort)
	}
	// A space that came along with a pasted value would hide every copy.
	q.old = []value{newValue(bytes.TrimSpace(old.bytes))}
	// So would one that was saved as kubectl prints it.
	if plain, err := base64.StdEncoding.AppendDecode(nil, q.old[0].bytes); err == nil && utf8.Valid(plain) {
		if decoded := newValue(plain); !decoded.tooShort() {
			q.old = append(q.old, decoded)
		}
	}
	return nil
}

var tooShort = fmt.Sprintf("too short to search for: under %d bytes, it would turn up by chance", shortest)

// source reads the object that has the present value. With -A and no -n, it need not be in the current namespace.
func (q Query) source(ctx context.Context, c *cluster.Cluster) (cluster.Content, error) {
	source, err := c.GetContent(ctx, cluster.Ref{Namespace: c.Namespace, Target: q.Target})
	if !apierrors.IsNotFound(err) || !q.AllNamespaces || c.NamespaceGiven {
		return source, err
	}
	var namespaces []string
	differ := false
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", q.Name).String()}
	listErr := c.EachContent(ctx, q.Kind, metav1.NamespaceAll, named, func(found cluster.Content) {
		if namespaces = append(namespaces, found.Namespace); len(namespaces) == 1 {
			source = found
		}
		differ = differ || !q.agree(source, found)
	})
	switch {
	case listErr != nil || len(namespaces) == 0:
		return source, fmt.Errorf("%w; name its namespace with -n", err)
	case differ:
		return source, fmt.Errorf("%s differs among namespaces %s: name the one that has the present value with -n",
			q.Target, text.List(namespaces))
	default:
		return source, nil
	}
}

// agree says whether two objects are the same in the keys of the query.
func (q Query) agree(a, b cluster.Content) bool {
	if len(q.Keys) == 0 {
		return maps.EqualFunc(a.Values, b.Values, bytes.Equal)
	}
	return !slices.ContainsFunc(q.Keys, func(key string) bool { return !bytes.Equal(a.Values[key], b.Values[key]) })
}

// present has the source's value of each key.
func (q Query) present(source cluster.Content) (map[string]value, error) {
	keys, values := q.Keys, map[string]value{}
	if len(keys) == 0 {
		keys = slices.Collect(maps.Keys(source.Values))
	}
	switch {
	case len(keys) == 0:
		return nil, fmt.Errorf("%s has no keys", q.Target)
	case len(keys) > mostKeys:
		return nil, fmt.Errorf("%s has over %d keys: name the one that changed with --key", q.Target, mostKeys)
	}
	for _, key := range keys {
		raw, has := source.Values[key]
		if !has {
			return nil, fmt.Errorf("--key: there is no key %q in %s", key, q.Target)
		}
		values[key] = newValue(raw)
	}
	// A comment, or a second password, would hide every copy too.
	if q.old != nil && q.old[len(q.old)-1].hasLines() &&
		!slices.ContainsFunc(slices.Collect(maps.Values(values)), value.hasLines) {
		return nil, errors.New("--old-value-file: it has several lines, and the present value has one")
	}
	return values, nil
}
