package feedhttp_test

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
)

// FuzzGossip covers all that one registry reads from another, or a follower from its witness or its flags.
func FuzzGossip(f *testing.F) {
	log, old := feedtest.New("log"), feedtest.New("old witness")
	witness := feedtest.New("witness").Signer()
	entry := log.Append(map[string]string{"type": "t"})
	head, rival := log.Page(feed.NoSeq, 0).Head, log.Signer().Head(feed.Position{Hash: feed.Digest(nil)}, "")
	fork := feed.FindFork([]feed.Signed{{Entry: &entry}, {Head: rival}})
	rotation := old.Append(feed.NewRotation(old.Tip(), witness.ID()))
	for _, seed := range []any{
		feedhttp.Gossip{Heads: []feed.Head{*head}, Evidence: []feed.Fork{*fork}, Cursor: new(int64(7)), More: true},
		feedhttp.Attestation{Head: head, At: &feed.Signed{Entry: &entry}, Cosignature: witness.Cosign(log.ID(), log.Tip(), ""), Rotations: []feed.Entry{rotation}},
		map[string]any{"heads": []any{nil}, "evidence": []any{nil}, "at": nil, "rotations": []any{nil}},
	} {
		data, err := json.Marshal(seed)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Add([]byte(witness.ID() + "@https://user@witness.example/feed/"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if message, err := feedhttp.ParseGossip(data, 4); err == nil {
			for _, proof := range message.Evidence {
				if proof.Verify() == nil && proof.FeedID != log.ID() {
					t.Fatalf("a proof against %s was forged", proof.FeedID)
				}
			}
			written, _ := json.Marshal(message)
			again, err := feedhttp.ParseGossip(written, 4)
			if err != nil || again.Items() != message.Items() || !reflect.DeepEqual(again.Cursor, message.Cursor) {
				t.Fatalf("%s does not read back: %v", written, err)
			}
		} else if feed.ReasonOf(err) == "" {
			t.Fatalf("a refusal with no reason: %v", err)
		}
		if a := new(feedhttp.Attestation); json.Unmarshal(data, a) == nil {
			if at, err := a.Vouched(old.ID(), log.ID()); err == nil && at != log.Tip() {
				t.Fatalf("a cosignature of %v was forged", at)
			}
		}
		if w := new(feedhttp.Witness); w.UnmarshalText(data) == nil {
			_, badID := feed.PublicKey(w.ID)
			if _, badURL := feedhttp.ParseURL(w.URL); badID != nil || badURL != nil {
				t.Fatalf("%q is read as %+v", data, w)
			}
		}
	})
}
