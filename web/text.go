package web

import (
	"net/url"

	"verifeed/profiles/capability"
)

// Query makes parameters from names and values, leaving out the empty ones.
func Query(pairs ...string) url.Values {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return values
}

// Abridge cuts text to so many characters, and marks the cut.
func Abridge(text string, characters int) string {
	if clipped := capability.Clip(text, characters); clipped != text {
		return clipped + "…"
	}
	return text
}
