package feed_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"verifeed/feed"
	"verifeed/feed/feedtest"
)

// feedOf returns a feed of n entries that say word.
func feedOf(name string, n int, word string) *feedtest.Feed {
	return extended(feedtest.New(name), n, word)
}

func extended(f *feedtest.Feed, n int, word string) *feedtest.Feed {
	for range n {
		f.Append(object{"type": "test/event", "word": word})
	}
	return f
}

func lines(entries ...feed.Entry) (text []byte) {
	for i := range entries {
		text = append(entries[i].AppendJSON(text), '\n')
	}
	return text
}

func TestSavedEntries(t *testing.T) {
	old := feedOf("old", 3, "")
	old.Append(feed.NewRotation(old.Tip(), feedtest.New("new").ID()))
	log, typed := old.Entries(), object{"type": "t"}
	rotated := slices.Concat(log, extended(old.Succeed("new", typed), 2, "").Entries())
	head := func(seq int64, of feed.Entry) feed.Expected {
		return feed.Expected{Head: &feed.Position{Seq: seq, Hash: of.Hash}}
	}
	for _, c := range []struct {
		name   string
		input  []byte
		want   feed.Expected
		reason feed.Reason
		seq    int64
	}{
		{"whole", lines(log...), head(3, log[3]), feed.Verified, 3},
		{"blank lines and CRLF", bytes.ReplaceAll(lines(log...), []byte("\n"), []byte("\r\n\r\n")), feed.Expected{}, feed.Verified, 3},
		{"resumed", lines(log[2:]...), feed.Expected{PrevHash: log[1].Hash}, feed.Verified, 3},
		{"start missing", lines(log[2:]...), feed.Expected{}, feed.ChainBreak, 2},
		{"line missing", lines(log[0], log[2]), feed.Expected{}, feed.ChainBreak, 2},
		{"end missing", lines(log[:3]...), head(3, log[3]), feed.HeadRewind, 2},
		{"against a head", lines(log...), head(1, log[2]), feed.HeadConflict, 1},
		{"another feed", lines(log...), feed.Expected{FeedID: rotated[5].FeedID}, feed.FeedIDMismatch, 0},
		{"rotated", lines(rotated...), feed.Expected{FeedID: old.ID()}, feed.Verified, 6},
		{"taken over", lines(append(log[:4:4], old.Succeed("thief", typed).Entries()...)...), feed.Expected{}, feed.FeedIDMismatch, 4},
		{"last line cut", lines(log...)[:1500], feed.Expected{}, feed.MalformedJSON, feed.NoSeq},
		{"junk after", append(lines(log...), "[]"...), feed.Expected{}, feed.NotAnObject, feed.NoSeq},
		{"endless line", append(lines(log...), `"`+strings.Repeat("x", 3<<20)...), feed.Expected{}, feed.TooLarge, feed.NoSeq},
		{"junk after much space", append(lines(log...), strings.Repeat(" ", 3<<20)+"x"...), feed.Expected{}, feed.TooLarge, feed.NoSeq},
	} {
		got := must(feed.CheckReader(bytes.NewReader(c.input), c.want))
		if got.Reason != c.reason || got.Kind != feed.KindEntries || (got.Seq == nil) != (c.seq == feed.NoSeq) || got.Seq != nil && *got.Seq != c.seq {
			t.Errorf("%s: got %s %s: %s", c.name, got.Kind, got.Reason, got.Message)
		}
	}
}

func TestSavedEntriesAreOneChainAcrossBatches(t *testing.T) {
	log := feedOf("long", 24, strings.Repeat("x", 250<<10)).Entries()
	if got := must(feed.CheckReader(bytes.NewReader(lines(log...)), feed.Expected{})); !got.OK || *got.Seq != 23 {
		t.Errorf("got %s", got.Message)
	}
	for drop := 16; drop <= 18; drop++ {
		if got := feed.Check(lines(slices.Concat(log[:drop], log[drop+1:])...), feed.Expected{}); got.Reason != feed.ChainBreak {
			t.Errorf("without entry %d: %s", drop, got.Message)
		}
	}
}

func TestAFailedReadIsNoVerdict(t *testing.T) {
	f := feedOf("a", 20, "")
	for _, input := range [][]byte{nil, lines(f.Entries()...), lines(f.Entries()...)[:5000], must(f.Page(feed.NoSeq, 0).MarshalJSON())} {
		for _, broken := range []error{errors.New("broken"), io.ErrUnexpectedEOF} {
			got, err := feed.CheckReader(io.MultiReader(bytes.NewReader(input), iotest.ErrReader(broken)), feed.Expected{})
			if got.OK || !errors.Is(err, broken) {
				t.Errorf("after %d bytes: %+v, %v", len(input), got, err)
			}
		}
	}
}
