package kube

import (
	"fmt"
	"testing"

	"github.com/mountsight/mountsight/internal/fact"
)

func TestTheGreediestNamespaceGoesWithoutWatches(t *testing.T) {
	used := map[fact.Ref]bool{}
	for namespace, count := range map[string]int{"a": 3, "greedy": 500, "z": 40} {
		for i := range count {
			used[fact.Ref{Kind: fact.ConfigMap, Namespace: namespace, Name: fmt.Sprint(i)}] = true
		}
	}
	refused := excess(used, 100)
	if len(refused) != len(used)-100 {
		t.Errorf("refused %d of %d", len(refused), len(used))
	}
	for ref := range refused {
		if ref.Namespace != "greedy" {
			t.Errorf("refused %s in %s", ref, ref.Namespace)
		}
	}
}

func TestOneNamespaceCannotTakeAllTheKeys(t *testing.T) {
	all := &largeKeys{byNamespace: map[string]int{}}
	first, second := &keyShare{of: all, namespace: "greedy"}, &keyShare{of: all, namespace: "greedy"}
	if !first.resize(maxNamespaceKeys) || second.resize(100) {
		t.Error("want the first to fit, and not the second")
	}
	if other := (&keyShare{of: all, namespace: "other"}); !other.resize(4000) {
		t.Error("another namespace found no room")
	}
	if !first.resize(1) || !second.resize(100) || all.total != 4100 {
		t.Errorf("the room did not come back: %d keys", all.total)
	}
}
