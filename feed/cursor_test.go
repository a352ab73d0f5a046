package feed_test

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"verifeed/feed"
	"verifeed/feed/feedtest"
)

func start(f *feedtest.Feed) feed.Cursor { return feed.Cursor{FeedID: f.ID()} }

func TestAWalkPinsTheOldestAndNewestHead(t *testing.T) {
	f := feedOf("a", 4, "")
	c := start(f)
	for _, want := range [][]int64{{3}, {3, 5}, {3, 7}, {7, 9}} {
		c = must(c.Verify(f.Page(c.At.Since(), 1)))
		var stored feed.Cursor
		must(0, json.Unmarshal(must(json.Marshal(c)), &stored))
		var got []int64
		for _, pin := range stored.Ahead {
			got = append(got, pin.Seq)
		}
		if !cmp.Equal(got, want) || !cmp.Equal(stored, c) || c.Complete() {
			t.Fatalf("at %d the pins are %v, want %v", c.At.Seq, got, want)
		}
		extended(f, 2, "")
	}
	empty := f.Page(f.Tip().Seq, 0)
	if after := must(c.Verify(empty)); !cmp.Equal(after, c) {
		t.Error("an empty page moved the cursor or a pin")
	}
	if c = must(c.Verify(f.Page(c.At.Seq, 0))); !c.Complete() || c.At != f.Tip() || c.Reached.Position() != f.Tip() {
		t.Errorf("ended at %+v", c)
	}
}

func TestOnlyTwoSignedHistoriesAreAFork(t *testing.T) {
	f := feedOf("a", 6, "")
	held := must(start(f).Verify(f.Page(feed.NoSeq, 3)))
	forged := extended(f.Branch(3), 3, "other").Page(2, 0)
	forged.Head.Signature = forged.Entries[0].Signature
	for name, c := range map[string]struct {
		page   *feed.Page
		reason feed.Reason
		fork   bool
	}{
		"rival head":    {extended(f.Branch(3), 3, "other").Page(2, 0), feed.HeadConflict, true},
		"longer rival":  {extended(f.Branch(3), 9, "other").Page(2, 0), feed.HeadConflict, true},
		"earlier rival": {extended(f.Branch(1), 5, "other").Page(2, 0), feed.ChainBreak, true},
		"replay":        {f.Branch(4).Page(2, 0), feed.HeadRewind, false},
		"gap":           {f.Page(3, 0), feed.ChainBreak, false},
		"forgery":       {forged, feed.BadSignature, false},
	} {
		after, err := held.Verify(c.page)
		refusal, _ := errors.AsType[*feed.Error](err)
		if feed.ReasonOf(err) != c.reason || (refusal.Fork != nil) != c.fork || !cmp.Equal(after, held) {
			t.Errorf("%s: got %v", name, err)
		} else if c.fork && !feed.Check(must(refusal.Fork.MarshalJSON()), feed.Expected{FeedID: f.ID()}).OK {
			t.Errorf("%s: the evidence does not verify", name)
		}
	}
}

func TestUnseenComparesTheHashAtTheCursor(t *testing.T) {
	f := feedOf("a", 5, "")
	c := must(start(f).Verify(f.Page(feed.NoSeq, 3)))
	if rest := must(c.Unseen(f.Page(feed.NoSeq, 0))); len(rest.Entries) != 2 || must(c.Verify(rest)).At != f.Tip() {
		t.Errorf("left %d entries", len(rest.Entries))
	}
	if _, err := c.Unseen(feedOf("a", 5, "other").Page(feed.NoSeq, 0)); feed.ReasonOf(err) != feed.ChainBreak {
		t.Errorf("another history: %v", err)
	}
}

func TestAPrunedFeedIsAdoptedAtItsCheckpointAndNeverBackwards(t *testing.T) {
	f := feedOf("a", 3, "")
	checkpoint := f.Append(feed.NewCheckpoint(f.Tip(), "sha256:aa"))
	extended(f, 2, "").Prune(3)
	page := f.Page(feed.NoSeq, 0)
	if _, err := start(f).Verify(page); feed.ReasonOf(err) != feed.ChainBreak || !start(f).Pruned(page) {
		t.Fatalf("without adopting: %v", err)
	}
	c := must(must(start(f).Adopt(&checkpoint)).Verify(page))
	_, backwards := c.Adopt(&checkpoint)
	_, plain := start(f).Adopt(&page.Entries[1])
	if c.At != f.Tip() || c.Pruned(page) || feed.ReasonOf(backwards) != feed.ChainBreak || feed.ReasonOf(plain) != feed.NotACheckpoint {
		t.Errorf("at %d: %v, %v", c.At.Seq, backwards, plain)
	}
}

func TestTheFirstFaultOfALongPageIsNamed(t *testing.T) {
	f := feedOf("a", 200, "")
	damage := map[feed.Reason]func(p *feed.Page, i int){
		feed.BadSignature:      func(p *feed.Page, i int) { p.Entries[i].Signature = p.Head.Signature },
		feed.EntryHashMismatch: func(p *feed.Page, i int) { p.Entries[i].IssuedAt = "" },
		feed.FeedIDMismatch:    func(p *feed.Page, i int) { p.Entries[i].FeedID = "" },
		feed.ChainBreak: func(p *feed.Page, i int) {
			p.Entries[i] = must(f.Signer().Entry(feed.Position{Seq: int64(i - 1), Hash: "other"}, "", object{"type": "t"}))
		},
	}
	for want, first := range damage {
		for _, second := range damage {
			for _, i := range []int{1, 63, 64, 197} {
				page := f.Page(feed.NoSeq, 0)
				first(page, i)
				second(page, i+2)
				if refusal, ok := errors.AsType[*feed.Error](page.Verify(f.ID())); !ok || refusal.Reason != want || refusal.Seq != int64(i) {
					t.Fatalf("want %s at %d, got %v", want, i, refusal)
				}
			}
		}
	}
}

func TestRotations(t *testing.T) {
	f, next := feedOf("a", 2, ""), feedtest.New("b").ID()
	for _, c := range []struct {
		successor string
		from      any
		want      int64 // 0 if unusable
	}{{next, 3, 3}, {next, 9, 9}, {next, 0, 3}, {next, -1, 0}, {next, "3", 0}, {next, nil, 0}, {f.ID(), 3, 0}, {"did:web:a", 3, 0}} {
		e := f.Branch(2).Append(object{"type": feed.RotationType, "successor_feed_id": c.successor, "effective_from_seq": c.from})
		if r, err := e.Rotation(); r.EffectiveFromSeq != c.want || (err == nil) != (c.want > 0) {
			t.Errorf("%+v: got %+v, %v", c, r, err)
		}
	}
}

func TestTimestampsNeverDecrease(t *testing.T) {
	now := time.Date(2027, 1, 1, 1, 0, 0, 0, time.FixedZone("", 3600))
	for last, want := range map[string]string{
		"":                          "2027-01-01T00:00:00.000Z",
		"2026-01-01T00:00:00Z":      "2027-01-01T00:00:00.000Z",
		"2028-01-01T00:00:00.001Z":  "2028-01-01T00:00:00.001Z",
		"2028-01-01T00:00:00.0011Z": "2028-01-01T00:00:00.002Z",
	} {
		if got := feed.Timestamp(now, last); got != want {
			t.Errorf("after %q: got %s", last, got)
		}
	}
}

func TestOnlyTheVeryHeadThatWasReachedIsNotCheckedAgain(t *testing.T) {
	f, other := feedOf("a", 3, ""), feedOf("b", 3, "")
	c := must(start(f).Verify(f.Page(feed.NoSeq, 0)))
	for name, want := range map[string]struct {
		alter  func(*feed.Page, *feed.Cursor)
		reason feed.Reason
	}{
		"the same":          {func(*feed.Page, *feed.Cursor) {}, ""},
		"another time":      {func(p *feed.Page, _ *feed.Cursor) { p.Head.GeneratedAt += "0" }, feed.BadSignature},
		"another signature": {func(p *feed.Page, _ *feed.Cursor) { p.Head.Signature = other.Page(2, 0).Head.Signature }, feed.BadSignature},
		"another version":   {func(p *feed.Page, _ *feed.Cursor) { p.Version = "feed-page/9" }, feed.UnknownVersion},
		"another feed":      {func(p *feed.Page, _ *feed.Cursor) { p.FeedID = other.ID() }, feed.FeedIDMismatch},
		"a predecessor's":   {func(p *feed.Page, c *feed.Cursor) { p.FeedID, c.FeedID = other.ID(), other.ID() }, feed.FeedIDMismatch},
	} {
		page, from := f.Page(2, 0), c
		want.alter(page, &from)
		if next, err := from.Verify(page); feed.ReasonOf(err) != want.reason || !cmp.Equal(next, from) {
			t.Errorf("%s: got %v, want %q", name, err, want.reason)
		}
	}
}

func TestAKeyThatIsNotReducedIsRefused(t *testing.T) {
	for y := range byte(19) {
		for _, top := range []byte{0x7f, 0xff} {
			key := append(append([]byte{0xed + y}, bytes.Repeat([]byte{0xff}, 30)...), top) // 2^255 - 19 + y
			if _, err := feed.PublicKey(feed.DID(key)); feed.ReasonOf(err) != feed.WeakKey {
				t.Errorf("%x: %v", key, err)
			}
		}
	}
}
