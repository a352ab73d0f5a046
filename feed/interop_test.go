package feed_test

import (
	"bytes"
	"flag"
	"os/exec"
	"testing"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/internal/peertest"
)

var rounds = flag.Int("rounds", 36, "how many inputs of each case to put to the reference")

// ask puts requests to the reference, and returns an answer to each.
func ask[Answer, Request any](t *testing.T, python, question string, requests []Request) []Answer {
	t.Helper()
	var in, stderr bytes.Buffer
	for _, request := range requests {
		in.Write(append(must(json.Marshal(request)), '\n'))
	}
	cmd := exec.CommandContext(t.Context(), python, "../testdata/interop/reference.py", question)
	cmd.Stdin, cmd.Stderr = &in, &stderr
	out, err := cmd.Output()
	if err != nil || bytes.Count(out, []byte("\n")) != len(requests) {
		t.Fatalf("the reference failed: %v\n%s", err, &stderr)
	}
	var answers []Answer
	for line := range bytes.Lines(out) {
		var answer Answer
		if err := json.Unmarshal(line, &answer); err != nil {
			t.Fatal(err)
		}
		answers = append(answers, answer)
	}
	return answers
}

type written struct {
	Canonical []byte `json:"canonical"`
	Sent      []byte `json:"sent"`
}

func TestPagesAreByteForByteTheReferences(t *testing.T) {
	t.Parallel()
	python := peertest.Python(t, "sm_feed")
	var (
		requests []object
		ours     []*feed.Page
	)
	for seed := range uint64(200) {
		s := newScene(seed)
		signer, time, digest := must(feed.NewSigner(s.key.Seed())), pick(s, "2027-01-01T00:00:00Z", "é <&> 😀"), hashOf(s.tip())
		var (
			payloads []string
			entries  []feed.Entry
			tip      feed.Position
		)
		for range 6 {
			payload := s.payload()
			e := must(signer.Entry(tip, time, payload))
			payloads, entries, tip = append(payloads, string(payload)), append(entries, e), e.Position()
		}
		entries = append(entries, must(signer.Entry(tip, time, feed.NewCheckpoint(tip, digest))))
		since, limit := pick(s, -1, -1, s.IntN(7)), pick(s, 7, 7, 1+s.IntN(6))
		request := object{"seed": s.key.Seed(), "time": time, "payloads": payloads, "state_digest": digest, "since": since, "limit": limit}
		if since < 0 {
			request["since"] = nil
		}
		requests = append(requests, request)
		ours = append(ours, feed.NewPage(signer.ID(), int64(since), entries[since+1:min(since+1+limit, 7)], signer.Head(entries[6].Position(), time)))
	}
	for i, theirs := range ask[written](t, python, "publish", requests) {
		if want := must(ours[i].MarshalJSON()); !bytes.Equal(theirs.Canonical, want) {
			t.Fatalf("seed %d:\nreference %s\nours      %s", i, theirs.Canonical, want)
		}
		page := must(feed.ParsePage(theirs.Sent))
		if err := page.Verify(ours[i].FeedID); err != nil || !bytes.Equal(must(page.MarshalJSON()), theirs.Canonical) {
			t.Fatalf("seed %d: we misread (%v) %s", i, err, theirs.Sent)
		}
	}
}

func TestVerdictsAreTheReferences(t *testing.T) {
	t.Parallel()
	for name, cases := range map[string][]wireCase{"agreed": agreed, "stricter": stricter} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			python := peertest.Python(t, "sm_feed")
			var vectors []vector
			for i := range *rounds * len(cases) {
				vectors = append(vectors, cases[i%len(cases)].vector(uint64(i)))
			}
			failed := map[string]bool{}
			for i, theirs := range ask[feed.Verdict](t, python, "verify", vectors) {
				v := vectors[i]
				ours := feed.Check(v.Input, v.Expected)
				same := ours.OK == theirs.OK && ours.CompleteToHead == theirs.CompleteToHead
				if (ours.Reason != v.Reason || same != (name == "agreed")) && !failed[v.Name] {
					failed[v.Name] = true
					t.Errorf("%s, seed %d: want %s; ours is %s (%s), the reference's %s, complete %t",
						v.Name, i, v.Reason, ours.Reason, ours.Message, theirs.Reason, theirs.CompleteToHead)
				}
			}
			t.Logf("%d inputs of %d cases", len(vectors), len(cases))
		})
	}
}

func TestEquivocationProofsAreByteForByteTheReferences(t *testing.T) {
	t.Parallel()
	python := peertest.Python(t, "sm_feed")
	var pairs []map[string]feed.Signed
	for seed := range uint64(100) {
		s := newScene(seed)
		rival := s.headAt(s.rival(s.last))
		other := pick(s, rival, rival, s.head, s.headAt(s.mid), sign(s.stranger, s.headAt(s.rival(s.last))))
		a, b := must(feed.ParseHead(canonicalOf(s.head))), must(feed.ParseHead(canonicalOf(other)))
		pairs = append(pairs, map[string]feed.Signed{"a": {Head: &a}, "b": {Head: &b}})
	}
	var proofs []vector
	for i, theirs := range ask[written](t, python, "prove", pairs) {
		var ours []byte
		if fork := feed.FindFork([]feed.Signed{pairs[i]["a"], pairs[i]["b"]}); fork != nil {
			ours = must(fork.MarshalJSON())
			proofs = append(proofs, vector{Kind: feed.KindEvidence, Input: ours})
		}
		if !bytes.Equal(ours, theirs.Canonical) {
			t.Fatalf("seed %d:\nreference %s\nours      %s", i, theirs.Canonical, ours)
		}
	}
	for i, theirs := range ask[feed.Verdict](t, python, "verify", proofs) {
		if !theirs.OK {
			t.Fatalf("the reference says %s of %s", theirs.Reason, proofs[i].Input)
		}
	}
	if len(proofs) < 20 {
		t.Errorf("only %d pairs made a proof", len(proofs))
	}
}
