package feed_test

import (
	"fmt"
	"log"

	"verifeed/feed"
)

func Example() {
	// The issuer signs an entry and a head, and serves them as a page.
	const now = "2027-01-01T00:00:00Z"
	signer := feed.GenerateSigner()
	entry, err := signer.Entry(feed.Position{}, now, map[string]string{"type": "note", "text": "hello"})
	if err != nil {
		log.Fatal(err)
	}
	sent, err := feed.NewPage(signer.ID(), feed.NoSeq, []feed.Entry{entry}, signer.Head(entry.Position(), now)).MarshalJSON()
	if err != nil {
		log.Fatal(err)
	}

	// The subscriber needs only the DID.
	page, err := feed.ParsePage(sent)
	if err != nil {
		log.Fatal(err)
	}
	cursor, err := feed.Cursor{FeedID: signer.ID()}.Verify(page)
	fmt.Println(string(page.Entries[0].Payload), cursor.Complete(), err)

	_, err = cursor.Verify(page)
	fmt.Println(err)
	// Output:
	// {"text":"hello","type":"note"} true <nil>
	// chain_break: entry 0 does not link to entry 0 before it
}

func ExampleFindFork() {
	signer := feed.GenerateSigner()
	a := signer.Head(feed.Position{Seq: 7, Hash: feed.Digest([]byte(`"one history"`))}, "")
	b := signer.Head(feed.Position{Seq: 7, Hash: feed.Digest([]byte(`"another"`))}, "")
	evidence, err := feed.FindFork([]feed.Signed{{Head: a}, {Head: b}}).MarshalJSON()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(feed.Check(evidence, feed.Expected{FeedID: signer.ID()}).Message)
	// Output: the fork is proven: the key signed two histories that differ at seq 7
}

func ExampleCanonical() {
	canonical, err := feed.Canonical([]byte(`{"b": 1.0, "a": "\u003c"}`))
	fmt.Println(string(canonical), err)
	// Output: {"a":"<","b":1} <nil>
}

func ExampleCheck() {
	signer := feed.GenerateSigner()
	entry, err := signer.Entry(feed.Position{}, "2027-01-01T00:00:00Z", map[string]string{"type": "note"})
	if err != nil {
		log.Fatal(err)
	}
	entry.IssuedAt = "2026-01-01T00:00:00Z"
	verdict := feed.Check(entry.AppendJSON(nil), feed.Expected{FeedID: signer.ID()})
	fmt.Printf("%s, %s: %s\n", verdict.Kind, verdict.Reason, verdict.Message)
	// Output: entry, entry_hash_mismatch: entry 0 does not hash to its entry_hash
}
