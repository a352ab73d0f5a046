package feed_test

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
)

// A wireCase turns a scene into one kind of input, with the reason that it must get.
type wireCase struct {
	name   string
	reason feed.Reason
	apply  func(s *scene)
}

// agreed are the cases that the reference accepts or refuses as we do.
var agreed = []wireCase{
	{"page", feed.Verified, func(*scene) {}},
	{"page-from-the-start", feed.Verified, func(s *scene) {
		s.serve(s.log[:seqOf(s.last)+1]...)
		s.page["since"], s.want.PrevHash = nil, ""
	}},
	{"page-partial", feed.Verified, (*scene).partial},
	{"page-full-labelled-partial", feed.Verified, func(s *scene) { s.page["version"] = feed.PartialPageVersion }},
	{"page-empty", feed.Verified, func(s *scene) { s.pin(s.before()); s.setHead(s.headAt(s.before())); s.serve() }},
	{"page-empty-with-head-ahead", feed.Verified, func(s *scene) { s.serve() }},
	{"page-of-an-empty-feed", feed.Verified, func(s *scene) { s.serve(); s.page["head"], s.want.PrevHash = nil, "" }},
	{"page-with-wrong-since", feed.Verified, func(s *scene) { s.page["since"] = pick[any](s, nil, 99, -1, "x") }},
	{"page-past-a-pin", feed.Verified, func(s *scene) { s.pin(pick(s, s.before(), s.mid, s.last)) }},
	{"page-short-of-a-pin", feed.Verified, func(s *scene) { s.partial(); s.pin(s.tip()) }},
	{"time-going-back", feed.Verified, func(s *scene) { s.reissue("issued_at", pick(s, "1999-01-01T00:00:00Z", "", "<é\n>")) }},
	{"payload-at-the-depth-limit", feed.Verified, func(s *scene) { s.reissue("payload", nested(feed.MaxDepth-1)) }},

	{"cut-short", feed.MalformedJSON, func(s *scene) { s.edit = func(text string) string { return text[:s.IntN(len(text))] } }},
	{"trailing-text", feed.MalformedJSON, func(s *scene) { s.edit = func(text string) string { return text + "{}" } }},
	{"invalid-utf8", feed.MalformedJSON, func(s *scene) { s.replace("test/event", "test/\xff") }},
	{"lone-surrogate", feed.MalformedJSON, func(s *scene) { s.replace("test/event", `test/\ud800`) }},
	{"number-beyond-a-double", feed.MalformedJSON, func(s *scene) {
		s.reissue("payload", jsontext.Value(`{"type":"t","huge":1.7976931348623157e308}`))
		s.replace(`"huge":1.7976931348623157e308`, `"huge":1e400`)
	}},
	{"page-not-an-object", feed.NotAnObject, func(s *scene) { s.subject = pick[any](s, nil, 1, "page", []any{s.page}) }},
	{"entry-not-an-object", feed.NotAnObject, func(s *scene) { s.page["entries"] = []any{pick[any](s, nil, 1, "entry")} }},
	{"head-not-an-object", feed.NotAnObject, func(s *scene) { s.page["head"] = pick[any](s, 1, "head", []any{}) }},
	{"entries-not-an-array", feed.FieldSetMismatch, func(s *scene) { s.page["entries"] = pick[any](s, nil, 1, object{}) }},
	{"page-extra-field", feed.FieldSetMismatch, func(s *scene) { s.page["next"] = 1 }},
	{"page-missing-field", feed.FieldSetMismatch, func(s *scene) { delete(s.page, s.anyField(s.page)) }},
	{"entry-extra-field", feed.FieldSetMismatch, func(s *scene) { s.reissue("note", "signed, but not hashed") }},
	{"entry-missing-field", feed.FieldSetMismatch, func(s *scene) { delete(s.mid, s.anyField(s.mid)) }},
	{"head-extra-field", feed.FieldSetMismatch, func(s *scene) { s.resignHead("note", 1) }},
	{"head-missing-field", feed.FieldSetMismatch, func(s *scene) { delete(s.head, s.anyField(s.head)) }},
	{"field-in-capitals", feed.FieldSetMismatch, func(s *scene) { s.replace(`"seq"`, `"Seq"`) }},
	{"page-version", feed.UnknownVersion, func(s *scene) { s.page["version"] = pick[any](s, "feed-page/0.3", "", 0.1, nil) }},
	{"entry-version", feed.UnknownVersion, func(s *scene) { s.reissue("version", "feed-entry/0.2") }},
	{"head-version", feed.UnknownVersion, func(s *scene) { s.resignHead("version", "feed-head/0.2") }},
	{"payload-untyped", feed.PayloadNotTypedObject, func(s *scene) {
		s.reissue("payload", pick[any](s, nil, "type", []any{}, object{}, object{"Type": "t"}, object{"type": 1}, object{"type": ""}))
	}},
	{"entry-seq-not-an-integer", feed.SeqNotNonNegativeInt, func(s *scene) { s.reissue("seq", pick[any](s, -1, 1.5, "5", nil, true)) }},
	{"head-seq-not-an-integer", feed.SeqNotNonNegativeInt, func(s *scene) { s.resignHead("seq", pick[any](s, -1, 1.5, "5", nil)) }},
	{"seq-with-a-fraction", feed.SeqNotNonNegativeInt, func(s *scene) { s.replace(`"seq":3`, `"seq":3.0`) }},
	{"payload-altered", feed.EntryHashMismatch, func(s *scene) { s.mid["payload"] = object{"type": "altered"} }},
	{"envelope-altered", feed.EntryHashMismatch, func(s *scene) { s.mid[pick(s, "issued_at", "prev_hash", "entry_hash")] = hashOf(s.tip()) }},
	{"entry-signed-by-a-stranger", feed.BadSignature, func(s *scene) { sign(s.stranger, s.mid) }},
	{"signature-with-a-bit-flipped", feed.BadSignature, func(s *scene) {
		o := pick(s, s.mid, s.head)
		signature := must(base64.StdEncoding.DecodeString(o["signature"].(string)))
		signature[s.IntN(64)] ^= 1 << s.IntN(8)
		o["signature"] = signature
	}},
	{"signature-not-base64", feed.BadSignature, func(s *scene) { s.mid["signature"] = pick[any](s, "", "?", nil, 1, strings.Repeat("A", 88)) }},
	{"head-signed-by-a-stranger", feed.BadSignature, func(s *scene) { sign(s.stranger, s.head) }},
	{"head-altered", feed.BadSignature, func(s *scene) { s.head[pick(s, "generated_at", "entry_hash")] = hashOf(s.tip()) }},
	{"page-relabelled", feed.FeedIDMismatch, func(s *scene) { s.page["feed_id"], s.want.FeedID = didOf(s.stranger), "" }},
	{"entry-of-another-feed", feed.FeedIDMismatch, func(s *scene) { s.reissue("feed_id", didOf(s.stranger)); sign(s.stranger, s.last) }},
	{"head-of-another-feed", feed.FeedIDMismatch, func(s *scene) { s.head["feed_id"] = didOf(s.stranger); sign(s.stranger, s.head) }},
	{"first-entry-dropped", feed.ChainBreak, func(s *scene) { s.serve(s.entries[1:]...) }},
	{"middle-entry-dropped", feed.ChainBreak, func(s *scene) { s.serve(slices.Concat(s.entries[:1], s.entries[2:])...) }},
	{"entries-swapped", feed.ChainBreak, func(s *scene) { s.serve(s.entries[0], s.entries[2], s.entries[1], s.entries[3]) }},
	{"entry-repeated", feed.ChainBreak, func(s *scene) { s.serve(append(s.entries, s.last)...) }},
	{"entry-replaced", feed.ChainBreak, func(s *scene) { maps.Copy(s.mid, s.rival(s.mid)) }},
	{"another-hash-held", feed.ChainBreak, func(s *scene) { s.want.PrevHash = pick(s, "", hashOf(s.tip())) }},
	{"seq-skipped", feed.NonContiguousSeq, func(s *scene) { s.reissue("seq", seqOf(s.last)+pick(s, -1, 1, 100)) }},
	{"head-null", feed.HeadMissing, func(s *scene) { s.page["head"] = nil }},
	{"head-behind", feed.HeadBehindEntries, func(s *scene) { s.setHead(s.headAt(s.mid)) }},
	{"head-of-a-rival", feed.HeadMismatch, func(s *scene) { s.setHead(s.headAt(s.rival(s.last))) }},
	{"last-entry-dropped", feed.UndeclaredPartialPage, func(s *scene) { s.serve(s.entries[:len(s.entries)-1]...) }},
	{"head-rewound", feed.HeadRewind, func(s *scene) { s.pin(s.tip()) }},
	{"head-rewound-on-an-empty-page", feed.HeadRewind, func(s *scene) { s.pin(s.tip()); s.serve() }},
	{"head-against-a-pin", feed.HeadConflict, func(s *scene) { s.pin(s.rival(s.last)) }},
	{"head-null-after-a-pin", feed.HeadAbsentAfterPinned, func(s *scene) { s.pin(s.before()); s.serve(); s.page["head"] = nil }},

	{"entry", feed.Verified, func(s *scene) { s.alone(feed.KindEntry, s.mid) }},
	{"lone-entry-forged", feed.BadSignature, func(s *scene) { s.alone(feed.KindEntry, sign(s.stranger, s.mid)) }},
	{"head", feed.Verified, func(s *scene) { s.alone(feed.KindHead, s.head) }},
	{"lone-head-forged", feed.BadSignature, func(s *scene) { s.alone(feed.KindHead, sign(s.stranger, s.head)) }},
	{"checkpoint", feed.Verified, func(s *scene) { s.checkpoint(nil) }},
	{"checkpoint-missing-field", feed.NotACheckpoint, func(s *scene) {
		s.checkpoint(object{pick(s, "covers_through_seq", "chain_tip", "state_digest"): nil})
	}},
	{"checkpoint-of-another-tip", feed.ChainTipMismatch, func(s *scene) { s.checkpoint(object{"chain_tip": hashOf(s.mid)}) }},
	{"checkpoint-forged", feed.BadSignature, func(s *scene) { s.checkpoint(nil); sign(s.stranger, s.subject.(object)) }},
	{"equivocation", feed.Verified, func(s *scene) { s.equivocation() }},
	{"equivocation-of-equal-heads", feed.NoConflict, func(s *scene) { s.equivocation()["head_b"] = s.head }},
	{"equivocation-across-seqs", feed.NoConflict, func(s *scene) { s.equivocation()["head_b"] = s.headAt(s.mid) }},
	{"equivocation-at-another-seq", feed.NoConflict, func(s *scene) { s.equivocation()["seq"] = 99 }},
	{"equivocation-forged", feed.BadSignature, func(s *scene) { s.equivocation(); sign(s.stranger, s.head) }},
	{"equivocation-blaming-another", feed.FeedIDMismatch, func(s *scene) { s.equivocation()["feed_id"], s.want.FeedID = didOf(s.stranger), "" }},
	{"equivocation-version", feed.UnknownVersion, func(s *scene) { s.equivocation()["version"] = "feed-equivocation/0.2" }},
}

// stricter are the cases that the reference accepts and we refuse. docs/protocol.md lists them.
var stricter = []wireCase{
	{"page-of-another-feed", feed.FeedIDMismatch, func(s *scene) { s.want.FeedID = didOf(s.stranger) }},
	{"start-after-seq-0", feed.NonContiguousSeq, func(s *scene) { s.reissue("prev_hash", nil); s.serve(s.last); s.want.PrevHash = "" }},
	{"seq-0-after-a-hash", feed.NonContiguousSeq, func(s *scene) { s.reissue("seq", 0); s.serve(s.last); s.want.PrevHash = s.last["prev_hash"].(string) }},
	{"walk-past-a-rival-pin", feed.HeadConflict, func(s *scene) { s.pin(s.rival(pick(s, s.before(), s.mid))) }},
	{"duplicate-field", feed.MalformedJSON, func(s *scene) { s.replace(`"issued_at"`, `"issued_at":"unsigned","issued_at"`) }},
	{"duplicate-payload-key", feed.MalformedJSON, func(s *scene) { s.replace(`"type"`, `"typ\u0065":"unsigned","type"`) }},
	{"duplicate-key-in-since", feed.MalformedJSON, func(s *scene) { s.page["since"] = "x"; s.replace(`"since":"x"`, `"since":{"a":1,"a":1}`) }},
	{"time-not-a-string", feed.FieldSetMismatch, func(s *scene) { s.reissue("issued_at", pick[any](s, 1, nil)) }},
	{"signature-with-spare-bits", feed.BadSignature, func(s *scene) {
		signature := []byte(s.mid["signature"].(string))
		signature[85]++
		s.mid["signature"] = string(signature)
	}},
	{"seq-beyond-2-to-the-53", feed.SeqNotNonNegativeInt, func(s *scene) { s.partial(); s.resignHead("seq", int64(feed.MaxSeq+1)) }},
	{"small-order-key", feed.WeakKey, func(s *scene) {
		identity := append([]byte{1}, make([]byte, 31)...)
		s.head["feed_id"], s.head["signature"], s.want.FeedID = feed.DID(identity), append(identity, make([]byte, 32)...), ""
		s.alone(feed.KindHead, s.head)
	}},
	{"head-too-large", feed.TooLarge, func(s *scene) { s.resignHead("generated_at", strings.Repeat("x", 4<<10)) }},
	{"payload-too-deep", feed.TooDeep, func(s *scene) { s.reissue("payload", nested(feed.MaxDepth)) }},
	{"checkpoint-of-another-seq", feed.ChainTipMismatch, func(s *scene) { s.checkpoint(object{"covers_through_seq": 0}) }},
	{"equivocation-extra-field", feed.FieldSetMismatch, func(s *scene) { s.equivocation()["note"] = 1 }},
}

// added are the cases of objects that the reference does not have.
var added = []wireCase{
	{"fork-of-two-entries", feed.Verified, func(s *scene) { s.fork(seqOf(s.mid), s.mid, s.rival(s.mid)) }},
	{"fork-of-a-head-and-a-link", feed.Verified, func(s *scene) { s.fork(seqOf(s.last), s.headAt(s.rival(s.last)), s.tip()) }},
	{"fork-of-one-history", feed.NoConflict, func(s *scene) { s.fork(seqOf(s.last), s.head, s.tip()) }},
	{"fork-forged", feed.BadSignature, func(s *scene) { s.fork(seqOf(s.mid), s.mid, sign(s.stranger, s.rival(s.mid))) }},
	{"cosignature", feed.Verified, func(s *scene) { s.cosignature() }},
	{"cosignature-altered", feed.BadSignature, func(s *scene) { s.cosignature()["entry_hash"] = hashOf(s.mid) }},
	{"cosignature-by-the-feed", feed.BadSignature, func(s *scene) { sign(s.key, s.cosignature()) }},
	{"cosignature-of-another-feed", feed.FeedIDMismatch, func(s *scene) { s.cosignature(); s.want.FeedID = didOf(s.stranger) }},
	{"cosignature-as-a-head", feed.BadSignature, func(s *scene) {
		c := s.cosignature()
		c["witness_id"], c["observed_at"] = didOf(s.key), s.head["generated_at"]
		s.head["signature"] = sign(s.key, c)["signature"]
		s.alone(feed.KindHead, s.head)
	}},
}

var allCases = slices.Concat(agreed, stricter, added)

// nested returns a payload that is this many levels deep.
func nested(depth int) jsontext.Value {
	return jsontext.Value(`{"type":"t","v":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + `}`)
}

// A vector is an input with its verdict.
type vector struct {
	Name     string        `json:"name"`
	Kind     feed.Kind     `json:"kind"`
	Expected feed.Expected `json:"expected"`
	Reason   feed.Reason   `json:"reason"`
	Input    []byte        `json:"input,omitzero"`
}

func (c wireCase) vector(seed uint64) vector {
	s := newScene(seed)
	c.apply(s)
	return vector{c.name, s.kind, s.want, c.reason, s.bytes()}
}
