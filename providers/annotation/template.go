package annotation

import "strings"

// With returns the key with text in place of a placeholder in its name, for an
// annotation that is declared once and set for each port, say.
func (k Key[T]) With(placeholder, text string) Key[T] {
	filled := *k.declared
	filled.name = strings.ReplaceAll(filled.name, placeholder, text)
	k.declared = &filled
	return k
}
