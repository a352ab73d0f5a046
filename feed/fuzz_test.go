package feed_test

import (
	"bytes"
	"strings"
	"testing"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gowebpki/jcs"

	"verifeed/feed"
)

// FuzzPage covers every wire object, and streams of entries.
func FuzzPage(f *testing.F) {
	for _, v := range readVectors(f) {
		f.Add(v.Input)
	}
	f.Add(lines(feedOf("a", 3, "").Entries()...))
	f.Fuzz(func(t *testing.T, data []byte) {
		v := feed.Check(data, feed.Expected{})
		if v.OK != (v.Reason.Advice() == "") || v.Message == "" || strings.ContainsFunc(v.Message, unicode.IsControl) {
			t.Fatalf("an unfit verdict: %+v", v)
		}
		if streamed := must(feed.CheckReader(bytes.NewReader(data), feed.Expected{})); streamed.Reason != v.Reason {
			t.Fatalf("as bytes %s, as a stream %s", v.Reason, streamed.Reason)
		}
		if c, err := feed.ParseCosignature(data); err == nil {
			if written := must(c.MarshalJSON()); !bytes.Equal(written, must(jcs.Transform(written))) || must(feed.ParseCosignature(written)) != c {
				t.Fatalf("not canonical: %s", written)
			}
		}
		page, err := feed.ParsePage(data)
		if err != nil {
			return
		}
		written := must(page.MarshalJSON())
		if !bytes.Equal(written, must(jcs.Transform(written))) || !bytes.Equal(written, must(must(feed.ParsePage(written)).MarshalJSON())) {
			t.Fatalf("not canonical: %s", written)
		}
		if again := feed.Check(written, feed.Expected{}); again.Reason != v.Reason {
			t.Fatalf("as sent %s, in canonical form %s", v.Reason, again.Reason)
		}
		for _, e := range page.Entries {
			var payload map[string]jsontext.Value
			if must(0, json.Unmarshal(e.Payload, &payload)); !bytes.Equal(payload["type"], must(jsontext.AppendQuote(nil, e.Type))) {
				t.Fatalf("type %q in %s", e.Type, e.Payload)
			}
		}
	})
}

func FuzzDID(f *testing.F) {
	did := didOf(keyOf("a"))
	for _, seed := range []string{did, did + "1", did[:len(did)-1], "did:key:z1" + did[10:], "did:web:example.org", feed.DID(make([]byte, 32)), ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		key, err := feed.PublicKey(text)
		if reason := feed.ReasonOf(err); err == nil && feed.DID(key) != text || err != nil && reason != feed.BadSignature && reason != feed.WeakKey {
			t.Fatalf("%q: %x, %v", text, key, err)
		}
		if own := didOf(keyOf(text)); feed.DID(must(feed.PublicKey(own))) != own {
			t.Fatalf("%s does not read back", own)
		}
	})
}

// FuzzCanonical holds the canonical form to gowebpki/jcs, which also takes
// some text that is not JSON. Its seeds are the differential test.
func FuzzCanonical(f *testing.F) {
	s := newScene(0)
	for range 300 {
		f.Add(s.value(3))
	}
	for _, seed := range append(awkwardValues, `1e400`, `-1e400`, `{"a":1,"\u0061":2}`, `"\ud800"`, "\"\xff\"", `01`, `"1.7976931348623157e+308"`) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		data := []byte("[" + value + "]")
		ours, err := feed.Canonical(data)
		if feed.ReasonOf(err) == feed.TooDeep || err != nil && !jsontext.Value(data).IsValid() {
			return
		}
		if theirs, theirErr := jcs.Transform(data); (err == nil) != (theirErr == nil) || !bytes.Equal(ours, theirs) {
			t.Fatalf("%s\nours   %s, %v\ntheirs %s, %v", data, ours, err, theirs, theirErr)
		}
	})
}

func TestAPayloadsTypeIsItsOwn(t *testing.T) {
	for payload, want := range map[string]string{
		`{"a":1,"type":"t"}`:                        "t",
		`{"a":1,"type":"t","z":"u"}`:                "t",
		`{"a":1,"type":"t\n\"}"}`:                   "t\n\"}",
		`{"type":"t","z":{"a":1,"type":"inner"}}`:   "t",
		`{"type":"t","z":",\"type\":\"quoted"}`:     "t",
		`{"type":"t","z,\"type":"in a name"}`:       "t",
		`{"a":{"b":1,"type":"inner"},"z":"string"}`: "",
		`[{"a":1,"type":"t"}]`:                      "",
	} {
		if e, err := feed.ParseEntry([]byte(unsignedEntry(payload))); e.Type != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q, %v", payload, e.Type, err)
		}
	}
}
