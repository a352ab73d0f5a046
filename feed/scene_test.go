package feed_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gowebpki/jcs"

	"verifeed/feed"
)

type object = map[string]any

// A scene is an honest page, held as plain JSON values so that a case can
// damage any part of it and sign the result. It is hashed with another RFC 8785
// library than the package's own.
type scene struct {
	*rand.Rand
	key, stranger ed25519.PrivateKey
	log           []object // the whole feed
	page, head    object
	entries       []object // of the page: at least four, neither first nor last in the log
	mid, last     object   // two of them

	kind    feed.Kind
	subject any // what is verified
	want    feed.Expected
	edit    func(string) string // of the subject's JSON
}

func newScene(seed uint64) *scene {
	s := &scene{Rand: rand.New(rand.NewPCG(seed, 0)), kind: feed.KindPage, edit: strings.Clone}
	s.key, s.stranger = keyOf(fmt.Sprint("feed ", seed)), keyOf(fmt.Sprint("stranger ", seed))
	from, n := 1+s.IntN(2), 4+s.IntN(2)
	for range from + n + 1 {
		s.log = append(s.log, s.next(s.log, s.payload()))
	}
	s.want = feed.Expected{FeedID: didOf(s.key), PrevHash: hashOf(s.log[from-1])}
	s.page = object{"version": feed.PageVersion, "feed_id": didOf(s.key), "since": from - 1}
	s.subject = s.page
	s.serve(s.log[from : from+n : from+n]...)
	s.mid, s.last = s.entries[1+s.IntN(n-2)], s.entries[n-1]
	s.setHead(s.headAt(s.last))
	return s
}

func keyOf(name string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(name))
	return ed25519.NewKeyFromSeed(seed[:])
}

func didOf(key ed25519.PrivateKey) string { return feed.DID(key.Public().(ed25519.PublicKey)) }
func hashOf(o object) string              { return o["entry_hash"].(string) }
func seqOf(o object) int                  { return o["seq"].(int) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func canonicalOf(v any) []byte { return must(jcs.Transform(must(json.Marshal(v)))) }

func sign(key ed25519.PrivateKey, o object) object {
	delete(o, "signature")
	o["signature"] = base64.StdEncoding.EncodeToString(ed25519.Sign(key, canonicalOf(o)))
	return o
}

// seal hashes and signs an entry as it now stands.
func (s *scene) seal(entry object) object {
	hashed := object{}
	for _, field := range []string{"version", "feed_id", "seq", "issued_at", "payload", "prev_hash"} {
		hashed[field] = entry[field]
	}
	entry["entry_hash"] = feed.Digest(canonicalOf(hashed))
	return sign(s.key, entry)
}

func (s *scene) next(log []object, payload any) object {
	entry := object{
		"version": feed.EntryVersion, "feed_id": didOf(s.key), "seq": len(log),
		"issued_at": "2027-01-01T00:00:00Z", "payload": payload, "prev_hash": nil,
	}
	if len(log) > 0 {
		entry["prev_hash"] = hashOf(log[len(log)-1])
	}
	return s.seal(entry)
}

// rival is another validly signed entry in the place of this one.
func (s *scene) rival(entry object) object {
	return s.next(s.log[:seqOf(entry)], object{"type": "rival"})
}

func (s *scene) headAt(entry object) object {
	return sign(s.key, object{
		"version": feed.HeadVersion, "feed_id": didOf(s.key), "seq": entry["seq"],
		"entry_hash": entry["entry_hash"], "generated_at": "2027-01-01T00:00:01Z",
	})
}

func (s *scene) serve(entries ...object) { s.entries, s.page["entries"] = entries, entries }
func (s *scene) setHead(head object)     { s.head, s.page["head"] = head, head }
func (s *scene) tip() object             { return s.log[len(s.log)-1] }
func (s *scene) before() object          { return s.log[seqOf(s.entries[0])-1] }

func (s *scene) pin(entry object) {
	s.want.Head = &feed.Position{Seq: int64(seqOf(entry)), Hash: hashOf(entry)}
}

func (s *scene) partial() {
	s.page["version"] = feed.PartialPageVersion
	s.setHead(s.headAt(s.tip()))
}

// reissue changes a field of the last entry, as its issuer could: all is validly signed.
func (s *scene) reissue(field string, value any) {
	s.last[field] = value
	s.setHead(s.headAt(s.seal(s.last)))
}

func (s *scene) resignHead(field string, value any) {
	s.head[field] = value
	sign(s.key, s.head)
}

func (s *scene) replace(old, with string) {
	s.edit = func(text string) string { return strings.Replace(text, old, with, 1) }
}

func (s *scene) alone(kind feed.Kind, o object) {
	s.kind, s.subject, s.want.PrevHash = kind, o, ""
}

func (s *scene) checkpoint(changes object) {
	payload := object{
		"type": feed.CheckpointType, "covers_through_seq": seqOf(s.tip()),
		"chain_tip": hashOf(s.tip()), "state_digest": feed.Digest([]byte("{}")),
	}
	maps.Copy(payload, changes)
	maps.DeleteFunc(payload, func(_ string, v any) bool { return v == nil })
	s.alone(feed.KindCheckpoint, s.next(s.log, payload))
}

// equivocation makes the subject a sound proof, whose head_a is s.head.
func (s *scene) equivocation() object {
	proof := object{
		"version": feed.EquivocationVersion, "feed_id": didOf(s.key), "seq": s.last["seq"],
		"head_a": s.head, "head_b": s.headAt(s.rival(s.last)),
	}
	s.alone(feed.KindEvidence, proof)
	return proof
}

func (s *scene) fork(seq int, a, b object) {
	s.alone(feed.KindEvidence, object{"version": feed.ForkVersion, "feed_id": didOf(s.key), "seq": seq, "a": a, "b": b})
}

// cosignature makes the stranger a witness of the head.
func (s *scene) cosignature() object {
	c := sign(s.stranger, object{
		"version": feed.CosignatureVersion, "witness_id": didOf(s.stranger), "feed_id": didOf(s.key),
		"seq": s.head["seq"], "entry_hash": s.head["entry_hash"], "observed_at": "2027-01-01T00:00:00.000Z",
	})
	s.alone(feed.KindCosignature, c)
	return c
}

func (s *scene) bytes() []byte {
	options := json.JoinOptions(json.Deterministic(true), jsontext.PreserveRawStrings(true), jsontext.SpaceAfterComma(s.IntN(2) == 0))
	return []byte(s.edit(string(must(json.Marshal(s.subject, options)))))
}

func pick[T any](s *scene, from ...T) T { return from[s.IntN(len(from))] }

func (s *scene) anyField(o object) string { return pick(s, slices.Sorted(maps.Keys(o))...) }

// Names that RFC 8785 sorts otherwise than UTF-8 does, and values whose canonical form is not their spelling.
var (
	awkwardNames  = []string{`""`, `"a"`, `"A"`, `"10"`, `"2"`, `"é"`, `"e\u0301"`, `"\u20ac"`, `"😀"`, `"\ud800\udc00"`, `"\ufb33"`, `"\uffff"`, `"<&>"`, `"\r"`}
	awkwardValues = []string{
		`null`, `true`, `false`, `0`, `-0`, `-0.0`, `1.0`, `1E2`, `0.1`, `1e-7`, `0.000001`, `1e20`, `1e21`, `5e-324`, `1e-400`,
		`1.7976931348623157e308`, `333333333.33333329`, `9007199254740991`, `9007199254740993`, `-9223372036854775809`,
		`123456789012345678901234567890`, `"<&>"`, `"\u003c\/"`, `"\u0000\u001f\u007f\b\t\n\f\r\"\\"`, `"\u2028\u2029"`,
		`"日本語"`, `"\ud83d\ude00"`, `"\ufffd"`, `[]`, `{}`,
	}
)

func (s *scene) payload() jsontext.Value {
	return jsontext.Value(`{"type":"test/event"` + s.members(2) + `}`)
}

func (s *scene) members(depth int) (text string) {
	for _, i := range s.Perm(len(awkwardNames))[:s.IntN(5)] {
		text += "," + awkwardNames[i] + ":" + s.value(depth)
	}
	return text
}

func (s *scene) value(depth int) string {
	switch n := s.IntN(8); {
	case n == 0 && depth > 0:
		return "{" + strings.TrimPrefix(s.members(depth-1), ",") + "}"
	case n == 1 && depth > 0:
		return "[" + s.value(depth-1) + "," + s.value(depth-1) + "]"
	case n == 2:
		return strconv.FormatFloat(math.Float64frombits(s.Uint64()&^(1<<52)), 'e', 17, 64) // never NaN or infinite
	}
	return pick(s, awkwardValues...)
}
