package holders

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountsight/mountsight/internal/kubectl/agents"
	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/view/group"
	"github.com/mountsight/mountsight/internal/view/text"
)

const progressEvery = 2 * time.Second

// look is the work of one search. It keeps the name of every object, and no value but the query's.
type look struct {
	Query
	Report
	client *agents.Client
	source cluster.Content
	// values are the present ones by key, and aroundOld those that have the old one as a part.
	values    map[string]value
	aroundOld []value

	exists  map[cluster.Ref]bool
	matches map[cluster.Ref]*match
	// orphans has the users of each object that the search did not come across.
	orphans map[cluster.Ref][]Item
	// namespaces is nil until a list of all has been refused, and denied has the resources refused in each.
	namespaces []string
	denied     map[string][]string
	saidAt     time.Time
}

// Look searches once.
func Look(ctx context.Context, c *agents.Client, q Query) (Report, error) {
	l := &look{
		Query: q, client: c, exists: map[cluster.Ref]bool{}, matches: map[cluster.Ref]*match{},
		orphans: map[cluster.Ref][]Item{}, denied: map[string][]string{}, saidAt: time.Now(),
	}
	// Objects come before pods, so that no pod can start unseen on an object that is then put right.
	for _, step := range []func(context.Context) error{
		l.readSource, l.searchObjects, l.findPods, l.findTemplates, l.confirmOrphans, l.askAgents, l.confirmSource,
	} {
		if err := step(ctx); err != nil {
			return Report{}, err
		}
	}
	l.addUnused()
	l.addNotSeen()
	l.Items, l.Unknown = merge(l.Items), merge(l.Unknown)
	return l.Report, nil
}

func (l *look) readSource(ctx context.Context) (err error) {
	if l.source, err = l.Query.source(ctx, l.client.Cluster); err != nil {
		return err
	}
	if !l.AllNamespaces {
		l.Searched = l.source.Namespace
	}
	l.values, err = l.present(l.source)
	return err
}

// confirmSource keeps an answer about one value from passing for the next.
func (l *look) confirmSource(ctx context.Context) error {
	now, err := l.client.GetContent(ctx, l.source.Ref)
	if err == nil && !l.agree(l.source, now) {
		l.doubt(l.source.Ref, "", "it changed during the search")
	}
	return err
}

func (l *look) doubt(r cluster.Ref, key, why string) {
	l.Unknown = append(l.Unknown, Item{Namespace: r.Namespace, Object: r.String(), Key: key, Reason: why})
}

func (l *look) progress(format string, count int) {
	if time.Since(l.saidAt) >= progressEvery {
		fmt.Fprintf(l.client.Progress, format+"\n", count)
		l.saidAt = time.Now()
	}
}

// list lists a kind wherever the query looks. If the caller may not do that at once, it goes by namespace.
func (l *look) list(ctx context.Context, k cluster.Kind, listIn func(namespace string) error) error {
	err := listIn(l.Searched)
	if !apierrors.IsForbidden(err) {
		return err
	}
	deny := func(namespace string) { l.denied[namespace] = append(l.denied[namespace], string(k)+"s") }
	if l.Searched != metav1.NamespaceAll {
		deny(l.Searched)
		return nil
	}
	if err := l.findNamespaces(ctx); err != nil {
		return err
	}
	for _, namespace := range l.namespaces {
		if err := listIn(namespace); apierrors.IsForbidden(err) {
			deny(namespace)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// otherNamespaces stands for those whose names the caller may not know.
const otherNamespaces = "other namespaces"

func (l *look) findNamespaces(ctx context.Context) error {
	if l.namespaces != nil {
		return nil
	}
	l.namespaces = []string{l.source.Namespace}
	err := cluster.Each(ctx, l.client.Core.RESTClient(), "", "namespaces", metav1.ListOptions{},
		func(n *corev1.Namespace) { l.namespaces = append(l.namespaces, n.Name) })
	if l.namespaces = group.Distinct(l.namespaces); apierrors.IsForbidden(err) {
		l.denied[otherNamespaces], err = []string{"namespaces"}, nil
	}
	return err
}

// addNotSeen names what no search reaches and what this one left out. What was refused is also unknown.
func (l *look) addNotSeen() {
	l.NotSeen = []string{"clients outside the cluster", "programs that read the API"}
	if !l.AllNamespaces {
		l.NotSeen = append(l.NotSeen, "other namespaces (pass -A)")
	}
	if l.old == nil {
		l.NotSeen = append(l.NotSeen, "the old value under other names (pass --old-value-file)")
	}
	denied := slices.Sorted(maps.Keys(l.denied))
	if len(denied) > 0 {
		l.NotSeen = append(l.NotSeen, "what you may not list in "+text.List(denied))
	}
	for _, namespace := range denied {
		item := Item{Namespace: namespace, Object: "objects"}
		if namespace == otherNamespaces {
			item = Item{Object: "objects in " + otherNamespaces}
		}
		item.Reason = "you may not list " + text.List(l.denied[namespace])
		l.Unknown = append(l.Unknown, item)
	}
}
