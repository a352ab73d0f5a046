package node_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
)

// witnessOf starts a registry that has verified all of a log.
func witnessOf(t *testing.T, log *feedtest.Feed) (*nodetest.Registry, feedhttp.Witness) {
	r := nodetest.Start(t, quickRounds, expectingErrors)
	addPeer(r, resource.PeerRequest{URL: log.Serve(t)})
	awaitPeer(t, r, peerAt(log.Tip().Seq))
	return r, feedhttp.Witness{ID: logID(r), URL: r.URL}
}

// followOnce returns how many entries were handed on, and the place after them.
func followOnce(t *testing.T, log *feedtest.Feed, from feedhttp.Place, quorum int, witnesses ...feedhttp.Witness) (handed int, _ feedhttp.Place, err error) {
	follower := feedhttp.Follower{URL: log.Serve(t), Once: true, Interval: 20 * time.Millisecond, Witnesses: witnesses, Quorum: quorum}
	err = follower.Follow(t.Context(), from, func(run feedhttp.Run) error {
		handed, from = handed+len(run.Entries), run.Place
		return nil
	})
	return handed, from, err
}

func expectFork(t *testing.T, err error) {
	t.Helper()
	if refusal, ok := errors.AsType[*feed.Error](err); !ok || refusal.Fork == nil || refusal.Fork.Verify() != nil {
		t.Fatalf("got %v, want the proof of a fork", err)
	}
}

func TestAWitnessRevealsAForkWhereverEitherStands(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, quickRounds, expectingErrors)
	witness := feedhttp.Witness{ID: logID(r), URL: r.URL}
	// The witness has seen 4 entries, and the follower's branch leaves them after 1.
	for _, length := range []int{2, 4, 5, 9} {
		for _, resumed := range []bool{false, true} {
			log := feedtest.New(fmt.Sprint("log", length, resumed))
			register(log, 4)
			addPeer(r, resource.PeerRequest{URL: log.Serve(t)})
			nodetest.Eventually(func() bool { _, err := witness.Client.Attestation(t.Context(), r.URL, log.ID(), 0); return err == nil })
			branch := log.Branch(1)
			announceMore(branch, length-1)
			var (
				from feedhttp.Place
				err  error
			)
			if resumed {
				_, from, err = followOnce(t, branch, from, 0)
				r.Must(err)
			}
			handed, _, err := followOnce(t, branch, from, 1, witness)
			if expectFork(t, err); handed > 0 {
				t.Errorf("%d entries of a fork passed the quorum", handed)
			}
			// The witness has been told, so those who follow the other branch hear too.
			expectProof(t, r, log.ID())
			_, _, err = followOnce(t, log, feedhttp.Place{}, 0, witness)
			expectFork(t, err)
		}
	}
}

func TestAWitnessRevealsAForkThatHidesBehindARotation(t *testing.T) {
	t.Parallel()
	log := feedtest.New("log")
	register(log, 3)
	_, witness := witnessOf(t, log)
	branch := log.Branch(2)
	rotation := branch.Append(feed.NewRotation(branch.Tip(), feedtest.New("for one follower").ID()))
	next := branch.Succeed("for one follower", feed.NewCheckpoint(branch.Tip(), feed.Digest(nil)))
	branch.Tamper(func(p *feed.Page) {
		if p.Since >= rotation.Seq {
			*p = *next.Page(p.Since, 0)
		}
	})
	_, _, err := followOnce(t, branch, feedhttp.Place{}, 0, witness)
	expectFork(t, err)
}

func TestAWitnessRevealsAFrozenView(t *testing.T) {
	t.Parallel()
	log := feedtest.New("log")
	register(log, 3)
	_, witness := witnessOf(t, log)
	for held := range 3 {
		if handed, _, err := followOnce(t, log.Branch(held), feedhttp.Place{}, 1, witness); handed != held || !errors.Is(err, feedhttp.ErrWithheld) {
			t.Errorf("of %d entries, %d were handed on, and then: %v", held, handed, err)
		}
	}
	// A log that has only moved on since it was pulled withholds nothing.
	moving := log.Branch(2)
	moving.Tamper(func(*feed.Page) { moving.Intercept(log) })
	if handed, _, err := followOnce(t, moving, feedhttp.Place{}, 0, witness); handed != 3 || err != nil {
		t.Errorf("%d entries were handed on, and then: %v", handed, err)
	}

	frozen := log.Branch(2)
	c := mirrorConfig(t, frozen.Serve(t))
	c.Witness, c.MaxLag = []feedhttp.Witness{witness}, 10*c.Interval
	m := startMirror(t, c)
	for _, code := range []string{"stale", ""} {
		if !nodetest.Eventually(func() bool { return nodetest.Code(m.get("/readyz", nil)) == code }) {
			t.Fatalf("the mirror's readiness is never %q", code)
		}
		frozen.Intercept(log)
	}
}

func TestAQuorumHoldsEntriesBackUntilWitnessesVouch(t *testing.T) {
	t.Parallel()
	log := feedtest.New("log")
	register(log, 2)
	behind := log.Branch(1)
	first, prompt := witnessOf(t, log)
	_, slow := witnessOf(t, behind)
	first.Must(first.Call(http.MethodPost, "/v1/rotate-key", nil, nil)) // its old DID stays a good pin
	rotated := feedhttp.Witness{ID: logID(first), URL: first.URL}
	impostor := feedhttp.Witness{ID: feedtest.New("another witness").ID(), URL: first.URL}
	// The log's own key, and one that lies and cannot prove it.
	cosigning := func(by *feed.Signer, at feed.Position) feedhttp.Witness {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			forged := *headOf(log)
			forged.Seq++
			_ = json.MarshalWrite(w, feedhttp.Attestation{Head: &forged, Cosignature: by.Cosign(log.ID(), at, "")})
		}))
		t.Cleanup(server.Close)
		return feedhttp.Witness{ID: by.ID(), URL: server.URL}
	}
	liar := cosigning(feed.GenerateSigner(), feed.Position{Seq: 1, Hash: feed.Digest(nil)})
	for i, second := range []feedhttp.Witness{slow, rotated, impostor, liar, cosigning(log.Signer(), log.Tip())} {
		if handed, _, err := followOnce(t, log, feedhttp.Place{}, 1, prompt, second); handed != 2 || err != nil {
			t.Errorf("case %d, one of two: %d entries, %v", i, handed, err)
		}
		if handed, _, err := followOnce(t, log, feedhttp.Place{}, 2, prompt, second); handed != 0 || !errors.Is(err, feedhttp.ErrNoQuorum) {
			t.Errorf("case %d, two of two: %d entries, %v", i, handed, err)
		}
	}

	var caughtUp atomic.Bool
	follower := feedhttp.Follower{
		URL: log.Serve(t), Interval: 20 * time.Millisecond, Witnesses: []feedhttp.Witness{prompt, slow}, Quorum: 2,
		Notef: func(format string, _ ...any) {
			if strings.Contains(format, "held back") {
				caughtUp.Store(true)
				behind.Intercept(log)
			}
		},
	}
	ctx, cancel := context.WithTimeout(t.Context(), nodetest.Patience)
	defer cancel()
	err := follower.Follow(ctx, feedhttp.Place{}, func(feedhttp.Run) error { return errors.ErrUnsupported })
	if !errors.Is(err, errors.ErrUnsupported) || !caughtUp.Load() {
		t.Errorf("a live follower ended with %v; it had waited: %t", err, caughtUp.Load())
	}
}
