// Package payload reads and validates the payloads of both profiles, and words
// what is wrong with one.
package payload

import (
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-playground/validator/v10"
)

// rules are the validation tags that the profiles add, with what each demands.
var rules = map[string]struct {
	holds  func(value, param string) bool
	demand string
}{
	"printable": {func(s, _ string) bool { return !strings.ContainsFunc(s, unprintable) }, "must not hold control characters"},
	"maxbytes":  {func(s, n string) bool { most, _ := strconv.Atoi(n); return len(s) <= most }, "is longer than the limit of %s bytes"},
	"digest":    {func(s, _ string) bool { return isDigest(s) }, `must be "sha256:" and hex digits`},
	"endpoint":  {func(s, _ string) bool { return s == "" || IsEndpoint(s) }, "must be an http(s) URL of at most 2,048 bytes, without a user name"},
}

var validate = func() *validator.Validate {
	v := validator.New(validator.WithRequiredStructEnabled())
	v.RegisterTagNameFunc(func(f reflect.StructField) string { return f.Tag.Get("json") })
	for tag, rule := range rules {
		check := func(f validator.FieldLevel) bool { return rule.holds(f.Field().String(), f.Param()) }
		if err := v.RegisterValidation(tag, check); err != nil {
			panic(err)
		}
	}
	return v
}()

// Read decodes a payload into a struct, ignoring extra fields, and validates it.
func Read(data []byte, into any) error {
	if err := json.Unmarshal(data, into); err != nil {
		if mistyped, ok := errors.AsType[*json.SemanticError](err); ok && mistyped.JSONPointer != "" {
			return fmt.Errorf("%s is not a string", mistyped.JSONPointer.LastToken())
		}
		return errors.New("it is not a JSON object")
	}
	return Check(into)
}

// Check validates a struct, and names the first field at fault.
func Check(v any) error {
	err := validate.Struct(v)
	faults, ok := errors.AsType[validator.ValidationErrors](err)
	if !ok {
		return err
	}
	fault := faults[0]
	demand := rules[fault.Tag()].demand
	switch fault.Tag() {
	case "required":
		demand = "is missing"
	case "max":
		demand = "is longer than the limit of %s characters"
	}
	return errors.New(fault.Field() + " " + strings.Replace(demand, "%s", fault.Param(), 1))
}

// unprintable uses only properties that do not grow with Unicode's versions,
// so that a fold gives the same result in every build.
func unprintable(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

func isDigest(s string) bool {
	digits, ok := strings.CutPrefix(s, "sha256:")
	return ok && digits != "" && len(digits) <= 128 && strings.Trim(digits, "0123456789abcdefABCDEF") == ""
}

// IsEndpoint reports whether s is fit to publish as a place to call.
func IsEndpoint(s string) bool {
	if len(s) > 2048 || strings.ContainsFunc(s, func(r rune) bool { return unprintable(r) || unicode.IsSpace(r) }) {
		return false
	}
	u, err := url.Parse(s)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" && u.User == nil
}
