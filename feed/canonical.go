package feed

import (
	"bytes"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Canonical returns the RFC 8785 form of a JSON object or array. It refuses
// duplicate keys, invalid UTF-8, lone surrogates, numbers beyond a double and
// nesting beyond [MaxDepth].
func Canonical(data []byte) ([]byte, error) { return canonical(data, MaxDepth) }

// Marshal returns the RFC 8785 form of a Go value, encoded by the rules of
// encoding/json/v2.
func Marshal(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, malformed(err)
	}
	return canonical(data, MaxDepth)
}

// canonical returns new bytes, and leaves raw as it was.
func canonical(raw []byte, maxDepth int) ([]byte, error) {
	if deeperThan(raw, maxDepth) {
		return nil, tooDeep()
	}
	out := jsontext.Value(bytes.Clone(raw))
	if err := out.Canonicalize(); err != nil {
		return nil, malformed(err)
	}
	// Canonicalize writes a number beyond a double as the largest double, where RFC 8785 refuses it.
	if bytes.Contains(out, []byte("1.7976931348623157e+308")) && anyToken(raw, overflows) {
		return nil, refuse(MalformedJSON, NoSeq, "a number is beyond the range of a double")
	}
	return out, nil
}

func deeperThan(raw []byte, limit int) bool {
	return bytes.Count(raw, []byte("{"))+bytes.Count(raw, []byte("[")) > limit &&
		anyToken(raw, func(_ jsontext.Token, depth int) bool { return depth > limit })
}

func overflows(token jsontext.Token, _ int) bool {
	if token.Kind() != '0' {
		return false
	}
	_, err := strconv.ParseFloat(token.String(), 64)
	return err != nil
}

// anyToken reports whether a token before the first syntax error matches.
func anyToken(raw []byte, matches func(token jsontext.Token, depth int) bool) bool {
	for dec := newDecoder(raw); ; {
		token, err := dec.ReadToken()
		if err != nil || matches(token, dec.StackDepth()) {
			return err == nil
		}
	}
}

// appendField writes one string member of a canonical object, after the text
// that leads up to its value.
func appendField(dst []byte, lead, value string) []byte {
	// Invalid UTF-8 is written as U+FFFD, and no reader can then verify it.
	dst, _ = jsontext.AppendQuote(append(dst, lead...), value)
	return dst
}

// A form is how much of an object is written.
type form int

const (
	hashedForm form = iota // an entry without entry_hash and signature
	signedForm             // a head or a cosignature without signature
	wholeForm
)
