package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mattn/go-sqlite3"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/internal/changelog/logtest"
	"verifeed/internal/durable"
	"verifeed/internal/store"
)

// These tests run on synctest's clock, which moves only when every webhook is
// waiting. So their receivers are functions, and nothing is dialled.
type receivers func(r *http.Request, since int64, entries int) (status int)

func (receive receivers) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	// Parsing every page would be most of these tests' time.
	since := int64(feed.NoSeq)
	_, _ = fmt.Sscanf(string(body[bytes.LastIndex(body, []byte(`"since":`)):]), `"since":%d`, &since) // it is null at the start
	answer := httptest.NewRecorder()
	answer.WriteHeader(receive(r, since, bytes.Count(body, []byte(`"prev_hash"`))))
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return answer.Result(), nil
}

type scene struct {
	*Sender
	log     *logtest.Writer
	commits atomic.Int64
	full    atomic.Bool // the disk
}

// newScene runs a sender with some stored webhooks, named by number, on a log with some entries.
func newScene(t *testing.T, webhooks, entries int, receive receivers) *scene {
	s := &scene{log: logtest.New(t)}
	s.grow(entries)
	must(t, s.log.DB.Update(func(tx *store.Tx) (err error) {
		for i := range webhooks {
			err = errors.Join(err, tx.PutWebhook(&store.Webhook{ID: fmt.Sprint(i), URL: fmt.Sprint("http://receiver.test/", i), Seq: feed.NoSeq}))
		}
		return err
	}))
	s.log.DB.WrapWrite = func(_ durable.Write, write func() error) error {
		if s.commits.Add(1); s.full.Load() {
			return sqlite3.Error{Code: sqlite3.ErrFull}
		}
		return write()
	}
	var err error
	s.Sender, err = Open(t.Context(), Config{
		DB: s.log.DB, Log: s.log.Log, Transport: receive, Timeout: time.Hour, Retry: time.Minute, Now: time.Now, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = s.Run(t.Context()) }) // it returns no error
	t.Cleanup(running.Wait)
	synctest.Wait()
	return s
}

func (s *scene) grow(entries int) {
	var agents []logtest.Agent
	for i := range entries {
		agents = append(agents, logtest.Agent{Name: fmt.Sprint(s.log.Log.Seq(), "+", i), Skills: []string{"a"}})
	}
	s.log.Put(agents...)
}

// expectSaved checks the cursors that a crash would leave.
func (s *scene) expectSaved(t *testing.T, seq int64) {
	t.Helper()
	rows, err := store.Read(context.Background(), s.DB, (*store.View).Webhooks)
	must(t, err)
	for _, row := range rows {
		if row.Seq != seq {
			t.Fatalf("webhook %s is saved at %d, want %d", row.ID, row.Seq, seq)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pass(d time.Duration) { time.Sleep(d); synctest.Wait() }

func TestAThousandCursorsAreSavedInOneCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, 1000, 1, func(*http.Request, int64, int) int { return http.StatusNoContent })
		s.grow(1)
		s.commits.Store(0)
		if pass(time.Minute); s.commits.Load() != 1 {
			t.Errorf("two changes, and then an idle minute, took %d commits", s.commits.Load())
		}
		s.expectSaved(t, 1)
	})
}

func TestDeliveryGoesOnWhileTheDiskIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, 1, 3, func(*http.Request, int64, int) int { return http.StatusOK })
		s.full.Store(true)
		if pass(5 * saveEvery); s.Backlog() != 0 {
			t.Errorf("the backlog is %d", s.Backlog())
		}
		s.expectSaved(t, feed.NoSeq)
		if err := s.Remove("0", true); err == nil || len(s.List()) != 1 {
			t.Errorf("a removal that was not stored gave %v", err)
		}
		s.full.Store(false)
		pass(saveEvery)
		s.expectSaved(t, 2)
	})
}

func TestStalledReceiversShareOneAllowanceAndHoldUpNobody(t *testing.T) {
	const webhooks, entries, stallAt = 150, 600, 255
	synctest.Test(t, func(t *testing.T) {
		var held atomic.Int64
		start := make(chan struct{})
		s := newScene(t, webhooks, entries, func(r *http.Request, since int64, entries int) int {
			if r.URL.Path == "/0" {
				select {
				case <-start:
				case <-r.Context().Done():
				}
			} else if since >= stallAt {
				held.Add(int64(entries))
				<-r.Context().Done()
			}
			return http.StatusOK
		})
		if n := held.Load(); n < entriesInFlight/2 || n > entriesInFlight+webhooks*smallPage {
			t.Errorf("stalled requests hold %d entries, with an allowance of %d", n, entriesInFlight)
		}
		close(start)
		synctest.Wait()
		if w, err := s.Get("0", true); err != nil || w.Lag != 0 {
			t.Errorf("the healthy webhook is %+v, %v", w, err)
		}
	})
}

func TestPagesGrowToWhatTheReceiverTakes(t *testing.T) {
	for _, most := range []int{1, 100, feedhttp.DefaultLimit} {
		synctest.Test(t, func(t *testing.T) {
			var taken, largest, refused int
			var mu sync.Mutex
			newScene(t, 1, 600, func(_ *http.Request, since int64, entries int) int {
				mu.Lock()
				defer mu.Unlock()
				if since != int64(taken-1) {
					t.Errorf("a page starts after %d, with %d entries taken", since, taken)
				}
				if entries > most {
					refused++
					return http.StatusRequestEntityTooLarge
				}
				taken, largest = taken+entries, max(largest, entries)
				return http.StatusOK
			})
			pass(time.Minute)
			mu.Lock()
			defer mu.Unlock()
			if taken != 600 || largest < min(most, 256)/2 || refused > 4 {
				t.Errorf("with a limit of %d, it took %d entries, at most %d at once, and refused %d pages", most, taken, largest, refused)
			}
		})
	}
}

func TestADeadReceiverIsTriedAboutOnceAMinuteWhateverTheLogDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int64
		s := newScene(t, 1, 1, func(*http.Request, int64, int) int { tries.Add(1); return http.StatusBadGateway })
		for range 100 {
			s.grow(1)
			pass(6 * time.Second)
		}
		if n := tries.Load(); n < 15 || n > 20 {
			t.Errorf("ten minutes saw %d tries", n)
		}
		must(t, s.Remove("0", true))
		tries.Store(0)
		if pass(time.Hour); tries.Load() != 0 {
			t.Error("it was tried after its removal")
		}
	})
}
