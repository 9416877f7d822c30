package aws

import (
	"cmp"
	"slices"
)

func sortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

func sameSet[T cmp.Ordered](a, b []T) bool {
	return slices.Equal(sortedSet(a), sortedSet(b))
}

// without returns the items that are not among others, in order.
func without[T comparable](items, others []T) []T {
	excluded := make(map[T]bool, len(others))
	for _, other := range others {
		excluded[other] = true
	}
	return where(items, func(item T) bool { return !excluded[item] })
}

// where returns the matching items in a new slice.
func where[T any](items []T, match func(T) bool) []T {
	var matches []T
	for _, item := range items {
		if match(item) {
			matches = append(matches, item)
		}
	}
	return matches
}

// first returns the first matching item.
func first[T any](items []T, match func(T) bool) (T, bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	var none T
	return none, false
}
