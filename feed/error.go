package feed

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
)

// A Reason is the stable code of one way in which an object can fail.
type Reason string

// The reasons.
const (
	MalformedJSON         Reason = "malformed_json"
	NotAnObject           Reason = "not_an_object"
	FieldSetMismatch      Reason = "field_set_mismatch"
	UnknownVersion        Reason = "unknown_version"
	PayloadNotTypedObject Reason = "payload_not_typed_object"
	SeqNotNonNegativeInt  Reason = "seq_not_non_negative_int"
	EntryHashMismatch     Reason = "entry_hash_mismatch"
	BadSignature          Reason = "bad_signature"
	FeedIDMismatch        Reason = "feed_id_mismatch"
	ChainBreak            Reason = "chain_break"
	NonContiguousSeq      Reason = "non_contiguous_seq"
	HeadMissing           Reason = "head_missing"
	HeadBehindEntries     Reason = "head_behind_entries"
	HeadMismatch          Reason = "head_mismatch"
	UndeclaredPartialPage Reason = "undeclared_partial_page"
	HeadRewind            Reason = "head_rewind"
	HeadConflict          Reason = "head_conflict_at_pinned_seq"
	HeadAbsentAfterPinned Reason = "head_absent_after_pinned"
	NotACheckpoint        Reason = "not_a_checkpoint"
	ChainTipMismatch      Reason = "chain_tip_mismatch"
	NoConflict            Reason = "no_conflict"
	WeakKey               Reason = "weak_key"
	TooLarge              Reason = "too_large"
	TooDeep               Reason = "too_deep"
)

// Conflict reports whether the reason is one that a fork can cause: the
// objects may be validly signed, and do not fit together.
func (r Reason) Conflict() bool {
	return slices.Contains([]Reason{ChainBreak, NonContiguousSeq, HeadBehindEntries, HeadMismatch, HeadRewind, HeadConflict}, r)
}

// NoSeq is the seq of an [Error] that is about no entry or head, and of a
// [Position] whose seq is not known.
const NoSeq = -1

// An Error is a refusal. Its message is safe to print: whatever it repeats of
// the input is quoted and cut short.
type Error struct {
	Reason  Reason
	Seq     int64 // of the entry or head at fault, or NoSeq
	Message string
	Fork    *Fork // set when the objects at fault prove a fork
}

func (e *Error) Error() string { return string(e.Reason) + ": " + e.Message }

// ReasonOf returns the reason of the [*Error] in err's chain, or "".
func ReasonOf(err error) Reason {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Reason
	}
	return ""
}

// ForkOf returns the evidence in the [*Error] in err's chain, or nil.
func ForkOf(err error) *Fork {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Fork
	}
	return nil
}

func refuse(reason Reason, seq int64, format string, args ...any) *Error {
	return &Error{Reason: reason, Seq: seq, Message: fmt.Sprintf(format, args...)}
}

// Advice says, in a sentence, what usually causes the failure and what to do.
func (r Reason) Advice() string {
	switch r {
	case MalformedJSON, NotAnObject, FieldSetMismatch:
		return "Check that the source is a VeriFeed object, whole, and that nothing on the way rewrites it."
	case UnknownVersion:
		return "The publisher must write a version that this program reads."
	case PayloadNotTypedObject, SeqNotNonNegativeInt, HeadMissing, HeadBehindEntries, UndeclaredPartialPage:
		return "The publisher builds its pages wrongly; send it this message."
	case EntryHashMismatch, BadSignature:
		return "It was altered after signing, or not signed over RFC 8785 bytes; ask the publisher to check its server."
	case FeedIDMismatch:
		return "Check that the URL and the DID belong to the same feed."
	case ChainBreak, NonContiguousSeq:
		return "An entry was left out or replaced; the publisher must serve every entry, in order."
	case HeadMismatch, HeadConflict:
		return "The key has signed two histories; the publisher needs a new key."
	case HeadRewind, HeadAbsentAfterPinned:
		return "The server shows less than it did before; the publisher must restore its whole log."
	case NotACheckpoint, ChainTipMismatch:
		return "Start from seq 0, or from a checkpoint that names the entry before it."
	case NoConflict:
		return "This is no evidence of a fork; disregard it."
	case WeakKey:
		return "Anyone can sign for this key; the publisher needs a freshly generated one."
	case TooLarge, TooDeep:
		return "The publisher must keep within the limit: serve partial pages, and put large data in documents."
	}
	return ""
}

// within says where a refusal that names no seq arose.
func within(err error, seq int64, place string) error {
	if e, ok := errors.AsType[*Error](err); ok && e.Seq == NoSeq {
		return refuse(e.Reason, seq, "%s: %s", place, e.Message)
	}
	return err
}

// subject names an object in a message, by its seq if it has one.
func subject(what string, seq int64) string {
	if seq == NoSeq {
		return "the " + what
	}
	return what + " " + strconv.FormatInt(seq, 10)
}
