// Package opt reads and fills the pointers by which SDKs make a field optional.
package opt

// Val returns what p points to, or the zero value.
func Val[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// NonZero leaves a zero value out of a request.
func NonZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
