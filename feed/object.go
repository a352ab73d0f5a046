package feed

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A shape is the closed field set of one kind of wire object.
type shape struct {
	name   string
	fields []string
}

// read consumes one object of this shape, calling member to consume the value
// of each field, which it names by its index in s.fields.
func (s shape) read(dec *jsontext.Decoder, member func(field int) error) error {
	open, err := dec.ReadToken()
	if err != nil {
		return malformed(err)
	}
	if open.Kind() != '{' {
		return refuse(NotAnObject, NoSeq, "the %s is not a JSON object", s.name)
	}
	var seen uint
	for {
		name, err := dec.ReadToken()
		if err != nil {
			return malformed(err)
		}
		if name.Kind() == '}' {
			break
		}
		field := slices.Index(s.fields, name.String())
		if field < 0 {
			return refuse(FieldSetMismatch, NoSeq, "the %s has an unknown field %.40q", s.name, name.String())
		}
		if seen&(1<<field) != 0 {
			return refuse(MalformedJSON, NoSeq, "the %s has the field %q twice", s.name, s.fields[field])
		}
		seen |= 1 << field
		if err := member(field); err != nil {
			return err
		}
	}
	for field, name := range s.fields {
		if seen&(1<<field) == 0 {
			return refuse(FieldSetMismatch, NoSeq, "the %s has no field %q", s.name, name)
		}
	}
	return nil
}

// values consumes one object of this shape from a decoder over data, and
// fills raw with the slices of data that hold its fields' values.
func (s shape) values(dec *jsontext.Decoder, data []byte, raw []jsontext.Value) error {
	return s.read(dec, func(field int) (err error) {
		raw[field], err = readValue(dec, data)
		return err
	})
}

// signed is [shape.values] for an entry, a head or a cosignature, whose fields
// begin with version, feed_id and seq. It checks the size and the version, and
// returns a reader for the other fields.
func (s shape) signed(dec *jsontext.Decoder, data []byte, raw []jsontext.Value, version string, maxSize int) (fieldReader, error) {
	if err := s.values(dec, data, raw); err != nil {
		return fieldReader{}, err
	}
	seq, err := readSeq(s.name, raw[2])
	if err != nil {
		return fieldReader{}, err
	}
	size := 0
	for _, value := range raw {
		size += len(value)
	}
	if size > maxSize {
		return fieldReader{}, tooLarge(seq, s.name, maxSize)
	}
	r := fieldReader{what: s.name, seq: seq}
	r.version(raw[0], version)
	return r, r.err
}

func readValue(dec *jsontext.Decoder, data []byte) (jsontext.Value, error) {
	value, err := dec.ReadValue()
	if err != nil {
		return nil, malformed(err)
	}
	end := int(dec.InputOffset())
	return data[end-len(value) : end : end], nil
}

// newDecoder keeps no table of names, so that a value of any size is passed
// over in constant memory before a limit refuses it. Duplicate names are
// refused by [shape.read] and [canonical], through which all that is kept goes.
func newDecoder(data []byte) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
}

// parseWhole runs read over data, which must hold one value and no more.
func parseWhole(data []byte, read func(*jsontext.Decoder) error) error {
	dec := newDecoder(data)
	if err := read(dec); err != nil {
		return err
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return refuse(MalformedJSON, NoSeq, "more follows the JSON value")
	}
	return nil
}

func malformed(err error) error {
	if errors.Is(err, io.EOF) {
		return refuse(MalformedJSON, NoSeq, "there is no JSON value")
	}
	// The decoder has a depth limit of its own, and no type for its error.
	if strings.HasSuffix(cause(err), "exceeded max depth") {
		return tooDeep()
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return refuse(MalformedJSON, NoSeq, "invalid JSON at byte %d: %.120q", syntax.ByteOffset, cause(err))
	}
	return refuse(MalformedJSON, NoSeq, "invalid JSON: %.120q", cause(err))
}

func cause(err error) string {
	if inner := errors.Unwrap(err); inner != nil {
		return inner.Error()
	}
	return err.Error()
}

// text returns the string in a value that has passed the decoder.
func text(raw jsontext.Value) (string, bool) {
	if raw.Kind() != '"' {
		return "", false
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return string(raw[1 : len(raw)-1]), true
	}
	unquoted, err := jsontext.AppendUnquote(nil, raw)
	return string(unquoted), err == nil
}

// excerpt is enough of a value for a message, and more than any seq or version.
func excerpt(raw jsontext.Value) string { return string(raw[:min(len(raw), 200)]) }

func readSeq(what string, raw jsontext.Value) (int64, error) {
	seq, err := strconv.ParseInt(excerpt(raw), 10, 64)
	if err != nil || seq < 0 || seq > MaxSeq {
		return 0, refuse(SeqNotNonNegativeInt, NoSeq, "the %s's seq is %.40q, not an integer from 0 to 2^53-1", what, excerpt(raw))
	}
	return seq, nil
}

// A fieldReader reads the string fields of one object, and keeps the first error.
type fieldReader struct {
	what string
	seq  int64
	err  error
}

func (r *fieldReader) text(name string, raw jsontext.Value, otherwise Reason) string {
	value, ok := text(raw)
	if !ok && r.err == nil {
		r.err = refuse(otherwise, r.seq, "%s: %s is not a string", subject(r.what, r.seq), name)
	}
	return value
}

func (r *fieldReader) version(raw jsontext.Value, known ...string) string {
	version, _ := text(raw)
	if !slices.Contains(known, version) && r.err == nil {
		r.err = refuse(UnknownVersion, r.seq, "%s has version %.40q; expected %s",
			subject(r.what, r.seq), strings.Trim(excerpt(raw), `"`), strings.Join(known, " or "))
	}
	return version
}

// versionOf returns the version of a wire object of any kind, or "".
func versionOf(data []byte) string {
	var object struct {
		Version string `json:"version"`
	}
	_ = json.Unmarshal(data, &object, jsontext.AllowDuplicateNames(true)) // the parser that is then chosen reports what is wrong
	return object.Version
}
