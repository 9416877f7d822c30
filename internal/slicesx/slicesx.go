// Package slicesx holds what comparing wanted with actual state needs and the
// standard slices package lacks. No function changes its input.
package slicesx

import (
	"cmp"
	"slices"
)

// Map converts each item.
func Map[From, To any](items []From, f func(From) To) []To {
	var converted []To
	for _, item := range items {
		converted = append(converted, f(item))
	}
	return converted
}

// Where returns the matching items.
func Where[T any](items []T, match func(T) bool) []T {
	var matches []T
	for _, item := range items {
		if match(item) {
			matches = append(matches, item)
		}
	}
	return matches
}

// First returns the first matching item.
func First[T any](items []T, match func(T) bool) (T, bool) {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i], true
	}
	var none T
	return none, false
}

// Without returns the items that are not among others, in order.
func Without[T comparable](items, others []T) []T {
	excluded := make(map[T]bool, len(others))
	for _, other := range others {
		excluded[other] = true
	}
	return Where(items, func(item T) bool { return !excluded[item] })
}

// SortedSet returns the items in order, each once.
func SortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// SameSet ignores order and repeats.
func SameSet[T cmp.Ordered](a, b []T) bool {
	return slices.Equal(SortedSet(a), SortedSet(b))
}
