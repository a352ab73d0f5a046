package node_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/profiles/registry"
)

// addPushOnly subscribes to a feed that has no URL.
func addPushOnly(r *nodetest.Registry, f *feedtest.Feed) {
	r.Must(r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{FeedID: f.ID()}, nil))
}

// pushAll pushes a whole feed as a stranger.
func pushAll(r *nodetest.Registry, f *feedtest.Feed) error {
	_, err := r.Push(f.Page(feed.NoSeq, 0))
	return err
}

func TestAPushIsCommittedWhenItIsAnswered(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), agentWith("pusher", "a", "b", "c")
	expectCode(t, pushAll(r, f), "not_subscribed")
	addPushOnly(r, f)

	_, err := r.Push(f.Page(0, 0))
	if problem, ok := errors.AsType[*feedhttp.Problem](err); !ok || problem.Status != http.StatusConflict || *problem.Seq != feed.NoSeq {
		t.Fatalf("a push past the cursor got %v", err)
	}
	_, err = r.Push(f.Page(feed.NoSeq, 2))
	r.Must(err)
	if _, problem := r.Record(f.ID()); problem == nil {
		t.Fatal("the agent is listed before a signed head is reached")
	}
	receipt, err := r.Push(f.Page(feed.NoSeq, 0)) // it overlaps
	if err != nil || receipt.Seq != 2 || len(receipt.MissingDocuments) != 3 {
		t.Fatalf("got %+v, %v", receipt, err)
	}
	expectListed(t, r, f.ID(), "a", "b", "c")

	stranger := feedhttp.Client{}
	expectCode(t, nodetest.PutDocument(t.Context(), stranger, r.URL, []byte(`{}`)), "document_not_named")
	digits, _ := feed.DigestHex(receipt.MissingDocuments[0])
	expectCode(t, stranger.Call(t.Context(), http.MethodPut, r.URL+"/v1/documents/"+digits, []byte(`{}`), nil), "wrong_document")
	for _, digest := range slices.Repeat(receipt.MissingDocuments, 2) {
		r.Must(nodetest.PutDocument(t.Context(), stranger, r.URL, f.Document(digest)))
	}
	if got := expectListed(t, r, f.ID(), "a", "b", "c").Skills[2].Description; got != "Does c" {
		t.Errorf("the description is %q", got)
	}
	expectCode(t, r.Call(http.MethodPost, "/v1/feeds/"+f.ID()+"/poll", nil, nil), "push_only")
	expectCode(t, r.Call(http.MethodPost, "/v1/feeds/"+f.ID()+"/reset", nil, nil), "push_only")
}

func TestAPushedSuccessorNeedsNoOperator(t *testing.T) {
	t.Parallel()
	r, old := nodetest.Start(t), agentWith("old", "a")
	addPushOnly(r, old)
	r.Must(pushAll(r, old))
	old.Append(feed.NewRotation(old.Tip(), feedtest.New("next").ID()))
	r.Must(pushAll(r, old))
	r.Must(pushAll(r, old))
	expectGone(t, r, old.ID(), registry.KeyRotation)

	expectCode(t, pushAll(r, agentWith("next", "alone")), "not_subscribed")
	next := old.Succeed("next", checkpointOf(old))
	r.Must(pushAll(r, next))
	expectListed(t, r, next.ID(), "a")
	nodetest.Announce(old, "late", "Signed by the key that has ended")
	expectCode(t, pushAll(r, old), "rotated")
}

func TestAResetFeedIsAdvancedByItsURLAlone(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), agentWith("reset", "a", "b")
	r.Add(f)
	r.AwaitTip(f)
	restarted := f.Branch(0)
	nodetest.Announce(restarted, "c", "Does c")
	f.Intercept(restarted)
	r.Await(f.ID(), func(s feedhttp.Status) bool { return s.State == "forked" })
	expectGone(t, r, f.ID(), registry.Equivocation)
	expectCode(t, pushAll(r, restarted), "forked")

	r.Must(r.Call(http.MethodPost, "/v1/feeds/"+f.ID()+"/reset", nil, nil))
	r.AwaitTip(restarted)
	expectCode(t, pushAll(r, f), "pull_only")
	expectListed(t, r, f.ID(), "c")
}

func TestDocumentsUploadedTogetherAreOneChange(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t), agentWith("uploader", "a", "b", "c")
	addPushOnly(r, f)
	receipt, err := r.Push(f.Page(feed.NoSeq, 0))
	r.Must(err)
	lines := []byte("\n{\"named\":\"by no entry\"}\r\n")
	for _, digest := range slices.Repeat(receipt.MissingDocuments, 2) {
		lines = append(append(lines, f.Document(digest)...), "\r\n"...)
	}
	r.Must(feedhttp.Client{}.PutDocuments(t.Context(), r.URL, f.ID(), lines))
	if entries, _ := r.Log(); len(entries) != 2 || r.Status(f.ID()).MissingDocuments != 0 {
		t.Errorf("the log has %d entries, and the status is %+v", len(entries), r.Status(f.ID()))
	}
}

func TestAReplayDoesNotBringBackARemovedFeed(t *testing.T) {
	t.Parallel()
	r, f := nodetest.Start(t, openToLoopback), consenting("removed")
	r.Must(pushAll(r, f))
	r.Must(r.Call(http.MethodDelete, "/v1/feeds/"+f.ID(), nil, nil))
	expectCode(t, pushAll(r, f), "removed")
	addPushOnly(r, f)
	r.Must(pushAll(r, f))
}
