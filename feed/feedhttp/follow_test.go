package feedhttp_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
)

func grow(f *feedtest.Feed, n int, word string) *feedtest.Feed {
	for range n {
		f.Append(map[string]string{"type": word})
	}
	return f
}

func checkpointOn(f *feedtest.Feed) feed.Checkpoint { return feed.NewCheckpoint(f.Tip(), "sha256:aa") }

func rotateTo(f *feedtest.Feed, name string) *feedtest.Feed {
	f.Append(feed.NewRotation(f.Tip(), feedtest.New(name).ID()))
	return f.Succeed(name, checkpointOn(f))
}

// asFile serves a feed's whole history, whatever is asked for.
func asFile(f *feedtest.Feed) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { sendJSON(w, f.Page(feed.NoSeq, 0)) }
}

func sendJSON(w http.ResponseWriter, v any) { _ = json.MarshalWrite(w, v) }

// inMemory is a transport that a fake clock can run.
type inMemory struct{ http.Handler }

func (h inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if h.ServeHTTP(w, r); w.Code == http.StatusTeapot {
		return nil, errors.New("connection refused")
	}
	return w.Result(), nil
}

func followerOf(h http.Handler, once bool) feedhttp.Follower {
	return feedhttp.Follower{Client: feedhttp.Client{HTTP: &http.Client{Transport: inMemory{h}}}, URL: "http://feed.test/feed", Once: once}
}

// followFor returns the seqs that a follower delivers in an hour of the test's
// clock, and its last place as it comes back from storage.
func followFor(t *testing.T, f feedhttp.Follower, from feedhttp.Place) (seqs []int64, place feedhttp.Place, err error) {
	t.Helper()
	stored, _ := json.Marshal(from)
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		err = f.Follow(ctx, from, func(run feedhttp.Run) (err error) {
			for _, e := range run.Entries {
				seqs = append(seqs, e.Seq)
			}
			stored, err = json.Marshal(run.Place)
			return err
		})
	})
	if err := json.Unmarshal(stored, &place); err != nil {
		t.Fatal(err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return seqs, place, err
}

func mustFollow(t *testing.T, f feedhttp.Follower, from feedhttp.Place, first, last int64) feedhttp.Place {
	t.Helper()
	var want []int64
	for seq := first; seq <= last; seq++ {
		want = append(want, seq)
	}
	seqs, place, err := followFor(t, f, from)
	if err != nil || !slices.Equal(seqs, want) {
		t.Fatalf("followed %v, %v; want %v", seqs, err, want)
	}
	return place
}

// counting lets a test answer the nth request itself, from 1, by returning true.
func counting(n *atomic.Int64, h http.Handler, instead func(n int64, w http.ResponseWriter, r *http.Request) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if nth := n.Add(1); instead == nil || !instead(nth, w, r) {
			h.ServeHTTP(w, r)
		}
	}
}

func TestFollowerDeliversEachEntryOnceAndResumes(t *testing.T) {
	for _, name := range []string{"paged", "static"} {
		t.Run(name, func(t *testing.T) {
			f := feedtest.New("a")
			f.SetPageSize(3)
			follower := followerOf(map[string]http.Handler{"paged": f, "static": asFile(f)}[name], true)
			place := mustFollow(t, follower, feedhttp.Place{}, 0, -1)
			if place.FeedID != f.ID() {
				t.Errorf("pinned %q", place.FeedID)
			}
			grow(f, 10, "x")
			place = mustFollow(t, follower, place, 0, 9)
			place = mustFollow(t, follower, place, 0, -1)
			grow(f, 4, "x")
			mustFollow(t, follower, place, 10, 13)
		})
	}
}

func TestFollowerRefusesAnotherKey(t *testing.T) {
	_, _, err := followFor(t, followerOf(grow(feedtest.New("a"), 2, "x"), false), feedhttp.Start(feedtest.New("b").ID()))
	if feed.ReasonOf(err) != feed.FeedIDMismatch {
		t.Fatal(err)
	}
}

func TestFollowerDeliversNothingOfABadPage(t *testing.T) {
	for reason, damage := range map[feed.Reason]func(*feed.Page){
		feed.BadSignature:          func(p *feed.Page) { p.Entries[1].Signature = p.Entries[0].Signature },
		feed.ChainBreak:            func(p *feed.Page) { p.Entries = p.Entries[1:] },
		feed.UndeclaredPartialPage: func(p *feed.Page) { p.Version = feed.PageVersion },
	} {
		f := grow(feedtest.New("a"), 9, "x")
		f.SetPageSize(3)
		f.Tamper(func(p *feed.Page) {
			if p.Since == 2 {
				damage(p)
			}
		})
		seqs, place, err := followFor(t, followerOf(f, false), feedhttp.Place{})
		if feed.ReasonOf(err) != reason || len(seqs) != 3 || place.At.Seq != 2 {
			t.Errorf("%s: followed %v to %d, then %v", reason, seqs, place.At.Seq, err)
		}
	}
}

func TestFollowerRetriesAMislabelledPage(t *testing.T) {
	f := grow(feedtest.New("a"), 4, "x")
	h := counting(new(atomic.Int64), f, func(n int64, w http.ResponseWriter, _ *http.Request) bool {
		if page := f.Page(feed.NoSeq, 2); n == 1 {
			page.Version = feed.PageVersion
			sendJSON(w, page)
		}
		return n == 1
	})
	mustFollow(t, followerOf(h, true), feedhttp.Place{}, 0, 3)
}

func TestFollowerNeverLoopsBusily(t *testing.T) {
	f := grow(feedtest.New("a"), 4, "x")
	withholding := f.Branch(4)
	withholding.Tamper(func(p *feed.Page) { p.Entries = nil })
	for name, c := range map[string]struct {
		http.Handler
		most, last int64
	}{"ignores wait": {f, 725, 3}, "ignores since": {asFile(f), 725, 3}, "withholds": {withholding, 90, -1}} {
		var pulls atomic.Int64
		mustFollow(t, followerOf(counting(&pulls, c, nil), false), feedhttp.Place{}, 0, c.last)
		if n := pulls.Load(); n > c.most || n < 50 {
			t.Errorf("a server that %s was pulled %d times in an hour", name, n)
		}
	}
	if _, _, err := followFor(t, followerOf(withholding, true), feedhttp.Place{}); !errors.Is(err, feedhttp.ErrWithheld) {
		t.Errorf("with Once: %v", err)
	}
}

func TestFollowerPullsAStaticFileConditionally(t *testing.T) {
	f := grow(feedtest.New("a"), 2, "x")
	var whole atomic.Int64
	h := counting(new(atomic.Int64), counting(&whole, asFile(f), nil), func(n int64, w http.ResponseWriter, r *http.Request) bool {
		if n == 100 {
			grow(f, 1, "x")
		}
		w.Header().Set("ETag", `"never changes"`)
		conditional := r.Header.Get("If-None-Match") != ""
		if conditional {
			w.WriteHeader(http.StatusNotModified)
		}
		return conditional
	})
	mustFollow(t, followerOf(h, false), feedhttp.Place{}, 0, 2)
	if whole.Load() > 80 {
		t.Errorf("the file was sent %d times", whole.Load())
	}
}

func TestFollowerWaitsOutTroubleOnlyWhenLive(t *testing.T) {
	f := grow(feedtest.New("a"), 6, "x")
	f.SetPageSize(3)
	for _, status := range []int{http.StatusTeapot, http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		trouble := func() http.Handler {
			var notBefore time.Time
			return counting(new(atomic.Int64), f, func(n int64, w http.ResponseWriter, _ *http.Request) bool {
				if time.Now().Before(notBefore) && status != http.StatusTeapot {
					t.Errorf("pulled before Retry-After of a %d", status)
				}
				if n == 1 || n > 5 {
					return false
				}
				notBefore = time.Now().Add(100 * time.Second)
				w.Header().Set("Retry-After", "100")
				w.WriteHeader(status)
				return true
			})
		}
		mustFollow(t, followerOf(trouble(), false), feedhttp.Place{}, 0, 5)
		if seqs, _, err := followFor(t, followerOf(trouble(), true), feedhttp.Place{}); !feedhttp.Transient(err) || len(seqs) != 3 {
			t.Errorf("with Once: %v, %v", seqs, err)
		}
	}
}

func TestFollowerToleratesLagButNotARewind(t *testing.T) {
	f := grow(feedtest.New("a"), 5, "x")
	place := mustFollow(t, followerOf(f, true), feedhttp.Place{}, 0, 4)
	replica := f.Branch(2)
	h := counting(new(atomic.Int64), grow(f, 2, "x"), func(n int64, w http.ResponseWriter, r *http.Request) bool {
		if n < 6 {
			replica.ServeHTTP(w, r)
		}
		return n < 6
	})
	mustFollow(t, followerOf(h, false), place, 5, 6)
	for _, once := range []bool{true, false} {
		if _, _, err := followFor(t, followerOf(replica, once), place); feed.ReasonOf(err) != feed.HeadRewind {
			t.Errorf("a lasting rewind gave %v", err)
		}
	}
}

func TestFollowerProvesAForkOfAnyLength(t *testing.T) {
	for _, length := range []int{3, 5, 8} {
		f := grow(feedtest.New("a"), 5, "x")
		other := grow(f.Branch(1), length-1, "y")
		h := counting(new(atomic.Int64), other, func(n int64, w http.ResponseWriter, r *http.Request) bool {
			if n == 1 {
				f.ServeHTTP(w, r)
			}
			return n == 1
		})
		seqs, _, err := followFor(t, followerOf(h, false), feedhttp.Place{})
		if refusal, ok := errors.AsType[*feed.Error](err); !ok || refusal.Fork == nil || refusal.Fork.Verify() != nil || len(seqs) != 5 {
			t.Errorf("a branch of %d: %v, %v", length, seqs, err)
		}
	}
}

func TestFollowerSkipsOnlyWhenAsked(t *testing.T) {
	f := grow(feedtest.New("a"), 2, "x")
	place := mustFollow(t, followerOf(f, true), feedhttp.Place{}, 0, 1)
	f.Append(checkpointOn(grow(f, 2, "x")))
	latest := f.Append(checkpointOn(grow(f, 2, "x")))
	grow(f, 1, "x").Prune(4)
	for _, from := range []feedhttp.Place{{}, place} {
		if seqs, _, err := followFor(t, followerOf(f, false), from); !errors.Is(err, feedhttp.ErrPruned) || seqs != nil {
			t.Errorf("followed %v, %v", seqs, err)
		}
	}
	follower := followerOf(f, true)
	follower.FromCheckpoint = true
	mustFollow(t, follower, place, 4, 8)
	mustFollow(t, follower, feedhttp.Place{}, 7, 8)

	// With pages this short, only the route shows which checkpoint is the latest.
	f.SetPageSize(1)
	mux := http.NewServeMux()
	mux.Handle("/feed", f)
	mux.HandleFunc("/checkpoint", func(w http.ResponseWriter, _ *http.Request) { sendJSON(w, latest) })
	follower.Client = followerOf(mux, true).Client
	mustFollow(t, follower, feedhttp.Start(f.ID()), 7, 8)
}

func TestFollowerCrossesRotations(t *testing.T) {
	a := grow(feedtest.New("a"), 2, "x")
	b := grow(rotateTo(a, "b"), 1, "x")
	c := grow(rotateTo(b, "c"), 1, "x")
	bySince := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		q, _ := feedhttp.ParseQuery(r.URL.Query())
		[]*feedtest.Feed{a, b, c}[min((q.Since+1)/3, 2)].ServeHTTP(w, r)
	})
	site := http.NewServeMux()
	site.Handle("/feed", asFile(a))
	site.Handle("/"+feed.ShortName(b.ID())+"/feed", asFile(b))

	seqs, place, err := followFor(t, followerOf(site, true), feedhttp.Start(a.ID()))
	if len(seqs) != 6 || err == nil || !strings.Contains(err.Error(), "not published") {
		t.Fatalf("before the last key is published: %v, %v", seqs, err)
	}
	site.Handle("/"+feed.ShortName(c.ID())+"/feed", asFile(c))
	for _, h := range []http.Handler{bySince, site} {
		mustFollow(t, followerOf(h, true), place, 6, 7)
		end := mustFollow(t, followerOf(h, false), feedhttp.Start(a.ID()), 0, 7)
		if end.FeedID != c.ID() || !end.Of(a.ID()) {
			t.Errorf("ended at %+v", end)
		}
		mustFollow(t, followerOf(h, true), end, 0, -1)
	}
	alone := followerOf(site, true)
	alone.URL, alone.AdoptPruned = feedhttp.Beside(alone.URL, feed.ShortName(b.ID())+"/feed"), true
	mustFollow(t, alone, feedhttp.Place{}, 3, 7)
}

func TestFollowerEndsAKeyWhereItsRotationSays(t *testing.T) {
	a := grow(feedtest.New("a"), 1, "x")
	a.Append(feed.Rotation{Type: feed.RotationType, SuccessorFeedID: feedtest.New("b").ID(), EffectiveFromSeq: 4})
	site := http.NewServeMux()
	site.Handle("/feed", a)
	place := mustFollow(t, followerOf(site, true), feedhttp.Place{}, 0, 1)
	b := grow(a, 2, "x").Succeed("b", map[string]string{"type": "x"})
	grow(a, 5, "stolen")
	site.Handle("/"+feed.ShortName(b.ID())+"/feed", b)
	if end := mustFollow(t, followerOf(site, true), place, 2, 4); end.At != b.Tip() {
		t.Errorf("ended at %+v", end.At)
	}
}

func TestFollowerRefusesASuccessorThatStartsAfresh(t *testing.T) {
	a := grow(feedtest.New("a"), 3, "x")
	rotateTo(a, "b")
	site := http.NewServeMux()
	site.Handle("/feed", a)
	site.Handle("/"+feed.ShortName(feedtest.New("b").ID())+"/feed", grow(feedtest.New("b"), 1, "x"))
	if _, _, err := followFor(t, followerOf(site, false), feedhttp.Place{}); err == nil || !strings.Contains(err.Error(), "does not continue") {
		t.Fatal(err)
	}
}

func TestFollowerFetchesAheadOfItsHandler(t *testing.T) {
	f := grow(feedtest.New("a"), 30, "x")
	f.SetPageSize(3)
	synctest.Test(t, func(t *testing.T) {
		var pulls atomic.Int64
		stop := errors.New("stop")
		err := followerOf(counting(&pulls, f, nil), true).Follow(t.Context(), feedhttp.Place{}, func(feedhttp.Run) error {
			if synctest.Wait(); pulls.Load() != 3 {
				t.Errorf("%d pages were fetched during the first run, want 3", pulls.Load())
			}
			return stop
		})
		if !errors.Is(err, stop) {
			t.Error(err)
		}
	})
}

func TestFollowerReportsProgress(t *testing.T) {
	f := grow(feedtest.New("a"), 5, "x")
	f.SetPageSize(2)
	var heard string
	follower := followerOf(f, true)
	follower.Progress = func(seq, head int64) { heard += fmt.Sprintf("%d/%d ", seq, head) }
	if mustFollow(t, follower, feedhttp.Place{}, 0, 4); heard != "1/4 3/4 4/4 " {
		t.Error(heard)
	}
}
