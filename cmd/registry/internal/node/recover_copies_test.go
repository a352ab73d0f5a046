package node_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/cmd/registry/internal/recovery"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/internal/store"
)

// imageOf returns a function that puts both directories back as they are now, as a machine's snapshot does.
func imageOf(t *testing.T, r *nodetest.Registry) (rollBack func()) {
	r.Stop()
	defer r.Restart()
	images := map[string]string{r.Config.Data: t.TempDir(), r.Config.State(): t.TempDir()}
	for dir, image := range images {
		r.Must(os.CopyFS(image, os.DirFS(dir)))
	}
	return func() {
		r.Stop()
		for dir, image := range images {
			r.Must(os.RemoveAll(dir))
			r.Must(os.CopyFS(dir, os.DirFS(image)))
		}
	}
}

// pastAnImage starts a registry whose agent pushes twice before an image is taken, and twice after.
func pastAnImage(t *testing.T) (r *nodetest.Registry, f *feedtest.Feed, rollBack func()) {
	r, f = nodetest.Start(t, expectingErrors), feedtest.New("agent")
	addPushOnly(r, f)
	pushMore(r, f, 2)
	rollBack = imageOf(t, r)
	pushMore(r, f, 2)
	return r, f, rollBack
}

func TestAMarkThatAnyHeadHasOvertakenShowsNoTailToBeWhole(t *testing.T) {
	t.Parallel()
	r, f, rollBack := pastAnImage(t)
	head, saved := *r.Site.Log.Key().Head, saveLog(t, r)
	pushMore(r, f, 2) // which only another follower has seen
	rollBack()
	r.Restart()
	tell(r, feedhttp.Gossip{Heads: []feed.Head{head}})
	expectHalted(t, r, f)
	expectRefusal(t, r, recovery.Options{Files: []string{saved}}, "nothing shows how far the log went")
}

func TestACopyThatCannotBeJoinedStillShowsThatTheLogWentFurther(t *testing.T) {
	t.Parallel()
	r, f, rollBack := pastAnImage(t)
	whole, mirror := saveLog(t, r), mirrorNow(t, r)
	lines := bytes.SplitAfter(must(os.ReadFile(whole)), []byte("\n"))
	late := filepath.Join(t.TempDir(), "late.jsonl")
	r.Must(os.WriteFile(late, lines[3], 0o600))
	page := must(r.Operator.Pull(t.Context(), mirror, feedhttp.Query{Since: 2}))
	pruned := feedtest.New("a copy that begins later")
	pruned.Intercept(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { feedhttp.WriteJSON(w, must(page.MarshalJSON())) }))

	rollBack()
	expectRefusal(t, r, recovery.Options{Files: []string{late}}, "entry 3 that the recovered log lacks")
	expectRefusal(t, r, recovery.Options{URLs: []string{pruned.Serve(t)}}, "entry 3 that the recovered log lacks")

	// The rolled-back registry has gone on, so the copies hold another history, of any length.
	for range 2 {
		r.Restart()
		r.Must(r.Call(http.MethodPut, "/v1/feeds/"+f.ID()+"/alias", map[string]string{"alias": "a" + feed.Digest([]byte(r.URL))[7:20]}, nil))
		expectRefusal(t, r, recovery.Options{Files: []string{whole}}, "that the recovered log lacks")
		expectRefusal(t, r, recovery.Options{URLs: []string{mirror}}, "that the recovered log lacks")
	}
}

func TestADamagedLogIsNotMendedWithAnothers(t *testing.T) {
	t.Parallel()
	r, other := nodetest.Start(t), nodetest.Start(t)
	listAgent(r, "ours")
	listAgent(other, "theirs")
	r.Stop()
	alter(t, r.Config.Data, flip("log", "entry", "{", "z", "seq = 0"))
	expectRefusal(t, r, recovery.Options{URLs: []string{other.URL + "/feed"}, NewKey: true, Relist: true}, "nothing shows that the log")
}

func TestRecoveryFromAPeer(t *testing.T) {
	t.Parallel()
	r, peer := nodetest.Start(t), nodetest.Start(t, quickRounds, expectingErrors)
	f := addAndAwait(r, agentWith("agent", "a", "b"))
	backup := backUp(t, r)
	addPeer(peer, resource.PeerRequest{URL: r.URL})
	r.Must(r.Call(http.MethodPost, "/v1/rotate-key", nil, nil))
	nodetest.Withdraw(f, "b")
	r.AwaitTip(f)
	seen, _ := r.Log()
	awaitPeer(t, peer, peerAt(r.Site.Log.Seq()))
	url := peer.URL + "/v1/peers/" + logID(r) + "/feed"
	destroy(r)
	recovered(t, r, recovery.Options{Backup: backup, URLs: []string{url}})
	awaitLifted(r, f)
	expectListed(t, r, f.ID(), "a")
	if news := expectContinues(t, r, seen); len(news) != 0 {
		t.Errorf("%d entries follow the recovery", len(news))
	}
}

func TestADamagedCopyOfAPeersLogIsFoundAndReadAgain(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{
		"an entry":     flip("peer_log", "entry", "endpoint", "endpoinu", "seq = 0"),
		"a lost entry": `DELETE FROM peer_log WHERE seq = 3`,
		"a head":       flip("peer_keys", "head", "generated_at\":\"2", "generated_at\":\"3", "1"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, other := nodetest.Start(t, quickRounds), nodetest.Start(t)
			listAgent(other, "one")
			other.Must(other.Call(http.MethodPost, "/v1/rotate-key", nil, nil))
			listAgent(other, "two")
			addPeer(r, resource.PeerRequest{URL: other.URL})
			awaitPeer(t, r, peerAt(3))
			r.Audit()
			r.Stop()
			if alter(t, r.Config.Data, statement); r.AuditReport().OK {
				t.Fatal("the audit finds nothing")
			}
			recovered(t, r, recovery.Options{})
			awaitPeer(t, r, func(p resource.Peer) bool { return p.State == store.Following && peerAt(3)(p) })
			r.Audit()
		})
	}
}
