package annotation

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cloudkeel/cloudkeel/internal/commas"
)

// String declares free text.
func (s *Set) String(name, meaning string) Key[string] {
	return Declare(s, name, "text", meaning, func(text string) (string, error) { return text, nil })
}

// Bool declares a boolean, read in any case and false by default.
func (s *Set) Bool(name, meaning string) Key[bool] {
	return Declare(s, name, "boolean", meaning, ParseBool).Default(false)
}

// Int declares a whole number from least to most.
func (s *Set) Int(name, meaning string, least, most int32) Key[int32] {
	return Declare(s, name, fmt.Sprintf("%d to %d", least, most), meaning, func(text string) (int32, error) {
		number, err := strconv.ParseInt(text, 10, 32)
		if err != nil || int32(number) < least || int32(number) > most {
			return 0, fmt.Errorf("want a whole number from %d to %d", least, most)
		}
		return int32(number), nil
	})
}

// Enum declares a choice, read in any case and returned as spelled here.
func (s *Set) Enum(name, meaning string, choices ...string) Key[string] {
	return Declare(s, name, "`"+strings.Join(choices, "`, `")+"`", meaning, func(text string) (string, error) {
		for _, choice := range choices {
			if strings.EqualFold(text, choice) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("want one of: %s", strings.Join(choices, ", "))
	})
}

// List declares items between commas. Spaces around them and empty items are
// ignored.
func (s *Set) List(name, meaning string) Key[[]string] {
	return Declare(s, name, "list", meaning, func(text string) ([]string, error) { return commas.Split(text), nil })
}

// Pairs declares a list of key=value items. A value may be empty or missing,
// and may contain further equals signs.
func (s *Set) Pairs(name, meaning string) Key[map[string]string] {
	return Declare(s, name, "`k=v` list", meaning, commas.Pairs)
}

// ParseBool reads true or false, t or f, 1 or 0, in any case.
func ParseBool(text string) (bool, error) {
	value, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		return false, errors.New("want true or false")
	}
	return value, nil
}
