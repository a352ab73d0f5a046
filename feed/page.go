package feed

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// The page versions. They differ only in whether the head may be beyond the entries.
const (
	PageVersion        = "feed-page/0.1"
	PartialPageVersion = "feed-page/0.2"
)

// A Page is a run of entries with the issuer's head. It is what a subscriber
// pulls or is pushed.
type Page struct {
	Version string
	FeedID  string
	Since   int64 // NoSeq stands for null; nothing signs it, so nothing relies on it
	Entries []Entry
	Head    *Head // nil only for a feed with no entries
}

// NewPage returns the page of entries that follow since, under the right version.
func NewPage(feedID string, since int64, entries []Entry, head *Head) *Page {
	last := since
	if len(entries) > 0 {
		last = entries[len(entries)-1].Seq
	}
	return &Page{pageVersion(last, head), feedID, since, entries, head}
}

func pageVersion(last int64, head *Head) string {
	if head != nil && head.Seq != last {
		return PartialPageVersion
	}
	return PageVersion
}

var pageShape = shape{"page", []string{"version", "feed_id", "since", "entries", "head"}}

// ParsePage reads a page, without verifying it. The page does not refer to data.
func ParsePage(data []byte) (*Page, error) {
	if len(data) > MaxPageSize {
		return nil, tooLarge(NoSeq, "page", MaxPageSize)
	}
	p := new(Page)
	if err := parseWhole(data, func(dec *jsontext.Decoder) error { return p.read(dec, data) }); err != nil {
		return nil, err
	}
	if err := p.setPayloads(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Page) setPayloads() error {
	return inChunks(len(p.Entries), func(from, to int) (err error) {
		for i := from; i < to && err == nil; i++ {
			err = p.Entries[i].setPayload(p.Entries[i].Payload)
		}
		return err
	})
}

func (p *Page) read(dec *jsontext.Decoder, data []byte) error {
	return pageShape.read(dec, func(field int) error {
		name := pageShape.fields[field]
		switch {
		case name == "entries":
			return p.readEntries(dec, data)
		case name == "head" && dec.PeekKind() != 'n':
			p.Head = new(Head)
			return p.Head.read(dec, data)
		}
		raw, err := readValue(dec, data)
		if err != nil {
			return err
		}
		if len(raw) > maxHeadSize {
			return tooLarge(NoSeq, "page's "+name, maxHeadSize)
		}
		r := fieldReader{what: "page", seq: NoSeq}
		switch name {
		case "version":
			p.Version = r.version(raw, PageVersion, PartialPageVersion)
		case "feed_id":
			p.FeedID = r.text("feed_id", raw, FeedIDMismatch)
		case "since":
			if raw.Kind() == 'n' {
				p.Since = NoSeq
			} else if p.Since, err = readSeq("page", raw); err != nil {
				p.Since = NoSeq // nothing relies on it, so any sound JSON will do
				_, r.err = canonical(raw, MaxDepth)
			}
		}
		return r.err
	})
}

func (p *Page) readEntries(dec *jsontext.Decoder, data []byte) error {
	open, err := dec.ReadToken()
	if err != nil {
		return malformed(err)
	}
	if open.Kind() != '[' {
		return refuse(FieldSetMismatch, NoSeq, "the page's entries are not an array")
	}
	for dec.PeekKind() != ']' {
		if err := p.readEntry(dec, data); err != nil {
			return err
		}
	}
	if _, err := dec.ReadToken(); err != nil {
		return malformed(err)
	}
	return nil
}

func (p *Page) readEntry(dec *jsontext.Decoder, data []byte) error {
	var e Entry
	n := len(p.Entries)
	switch err := e.read(dec, data); {
	case err != nil && n > 0:
		return within(err, p.Entries[n-1].Seq+1, fmt.Sprintf("after entry %d", p.Entries[n-1].Seq))
	case err != nil:
		return within(err, NoSeq, "at the first entry")
	}
	if n == cap(p.Entries) {
		p.Entries = slices.Grow(p.Entries, n) // append alone would allocate five times the result
	}
	p.Entries = append(p.Entries, e)
	return nil
}

// MarshalJSON returns the page's canonical form.
func (p Page) MarshalJSON() ([]byte, error) {
	room := 600
	for i := range p.Entries {
		room += p.Entries[i].sizeHint()
	}
	dst := append(make([]byte, 0, room), PageOpening...)
	for i := range p.Entries {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = p.Entries[i].AppendJSON(dst)
	}
	return p.appendClosing(dst), nil
}

// UnmarshalJSON is [ParsePage].
func (p *Page) UnmarshalJSON(data []byte) error {
	parsed, err := ParsePage(data)
	if err == nil {
		*p = *parsed
	}
	return err
}

// PageOpening is what a canonical page has before its entries.
const PageOpening = `{"entries":[`

// ClosePage completes a canonical page without parsing its entries, for servers
// that store them as bytes. dst has [PageOpening] and their canonical forms,
// joined by commas. last is the seq of the last, or since if there are none.
func ClosePage(dst []byte, feedID string, since, last int64, head *Head) []byte {
	p := Page{Version: pageVersion(last, head), FeedID: feedID, Since: since, Head: head}
	return p.appendClosing(dst)
}

func (p *Page) appendClosing(dst []byte) []byte {
	dst = append(appendField(dst, `],"feed_id":`, p.FeedID), `,"head":`...)
	if p.Head == nil {
		dst = append(dst, "null"...)
	} else {
		dst = p.Head.AppendJSON(dst)
	}
	dst = append(dst, `,"since":`...)
	if p.Since < 0 {
		dst = append(dst, "null"...)
	} else {
		dst = strconv.AppendInt(dst, p.Since, 10)
	}
	return append(appendField(dst, `,"version":`, p.Version), '}')
}

// Verify checks all that needs no cursor: that the page is one unbroken run of
// the feed's own entries, with its head (rules 1, 2, 4, 5, and 3 between
// entries). Long pages are checked on all cores.
func (p *Page) Verify(feedID string) error {
	if err := p.checkEnvelope(feedID); err != nil {
		return err
	}
	by, err := newVerifier(feedID, len(p.Entries)+1)
	if err != nil {
		return err
	}
	defer by.key.Release()
	if err := verifyRun(p.Entries, by); err != nil {
		return err
	}
	return p.verifyHead(by)
}

func (p *Page) checkEnvelope(feedID string) error {
	if p.Version != PageVersion && p.Version != PartialPageVersion {
		return refuse(UnknownVersion, NoSeq, "the page has version %.40q; expected %s or %s", p.Version, PageVersion, PartialPageVersion)
	}
	if p.FeedID != feedID {
		return refuse(FeedIDMismatch, NoSeq, "the page belongs to %.80q, not to %.80q", p.FeedID, feedID)
	}
	return nil
}

func (p *Page) verifyHead(by verifier) error {
	if p.Head != nil {
		if err := p.Head.verify(by); err != nil {
			return err
		}
	}
	if len(p.Entries) == 0 {
		return nil
	}
	switch last, head := &p.Entries[len(p.Entries)-1], p.Head; {
	case head == nil:
		return refuse(HeadMissing, last.Seq, "the page has entries up to %d and no head", last.Seq)
	case head.Seq < last.Seq:
		return refuse(HeadBehindEntries, head.Seq, "head %d is behind entry %d of its page", head.Seq, last.Seq)
	case head.Seq == last.Seq && head.Hash != last.Hash:
		return refuse(HeadMismatch, head.Seq, "head %d names another entry than entry %d of its page", head.Seq, last.Seq)
	case head.Seq > last.Seq && p.Version == PageVersion:
		return refuse(UndeclaredPartialPage, head.Seq, "head %d is beyond entry %d, so the page's version must be %s",
			head.Seq, last.Seq, PartialPageVersion)
	}
	return nil
}

// Entry returns the page's entry with this seq, or nil. It relies on rule 4.
func (p *Page) Entry(seq int64) *Entry {
	if len(p.Entries) == 0 {
		return nil
	}
	if i := seq - p.Entries[0].Seq; i >= 0 && i < int64(len(p.Entries)) && p.Entries[i].Seq == seq {
		return &p.Entries[i]
	}
	return nil
}
