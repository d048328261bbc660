// Package group gathers what is alike, so that replicas share a line.
package group

import (
	"slices"

	"github.com/mountsight/mountsight/internal/view/text"
)

// By keeps the groups in the order of their first items.
func By[Item any, Key comparable](items []Item, key func(Item) Key) [][]Item {
	var groups [][]Item
	index := map[Key]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

// Names lists the items' names in order, each once.
func Names[Item any](items []Item, name func(Item) string) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return text.List(Distinct(names))
}

// Distinct sorts the names in place, and drops repeats.
func Distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
