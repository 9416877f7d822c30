package azure

import (
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/opt"
)

// filled returns an optional field, which it first allocates if need be.
func filled[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

// is compares without case, as Azure does with every name and ID.
func is[T ~string](field *T, value T) bool {
	return strings.EqualFold(string(opt.Val(field)), string(value))
}

// explicit makes an empty list one that the SDK sends. It leaves out a nil one.
func explicit[T any](items []T) []T { return append([]T{}, items...) }
