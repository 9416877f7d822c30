// Package commas reads and writes lists that have commas between their items.
package commas

import (
	"fmt"
	"strings"
)

// Split returns the items of all the lists. It ignores empty items, and spaces
// around the others.
func Split(lists ...string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Pairs reads key=value items. A value may be empty or missing, and may contain
// further equals signs.
func Pairs(list string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, item := range Split(list) {
		key, value, _ := strings.Cut(item, "=")
		if key = strings.TrimSpace(key); key == "" {
			return nil, fmt.Errorf("the item %q has no key", item)
		}
		pairs[key] = strings.TrimSpace(value)
	}
	return pairs, nil
}

// Few lists the first items, since a message may concern thousands.
func Few(items []string) string {
	const shown = 5
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}
