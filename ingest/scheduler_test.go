package ingest

import (
	"slices"
	"testing"
	"time"

	"verifeed/internal/bus"
	"verifeed/internal/store"
)

// A rig is a scheduler on a real database, whose clock and turns the test drives.
type rig struct {
	*Scheduler
	t     *testing.T
	clock time.Time
	feeds map[string]*store.Feed
}

func newRig(t *testing.T, perHost int) *rig {
	r, dir := &rig{t: t, clock: time.Unix(1e9, 0), feeds: map[string]*store.Feed{}}, t.TempDir()
	r.must(store.Create(dir, "the registry"))
	db, err := store.Open(dir)
	r.must(err)
	t.Cleanup(func() { r.must(db.Close()) })
	r.Scheduler = &Scheduler{DB: db, Interval: time.Minute, PerHost: perHost, Deadline: 2 * time.Minute, Now: func() time.Time { return r.clock }}
	r.must(r.Load(t.Context()))
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// add subscribes to feeds on one host, due in the order given.
func (r *rig) add(host string, failures int, ids ...string) {
	for _, id := range ids {
		f := store.NewFeed(id)
		f.URL, f.Failures, f.DueAt = "http://"+host+"/"+id, failures, r.clock
		r.feeds[id], r.clock = f, r.clock.Add(time.Millisecond)
		r.commit(f)
	}
}

// commit stores a feed and tells the scheduler, as the writer does.
func (r *rig) commit(f *store.Feed, receipts ...bus.Receipt) {
	r.must(r.DB.Update(func(tx *store.Tx) error { return tx.SaveFeed(f) }))
	r.Committed([]*store.Feed{new(*f)}, receipts)
}

// end ends a job, and makes its feed due in an hour.
func (r *rig) end(job bus.Job) {
	f := r.feeds[job.Cursor.FeedID]
	f.DueAt = r.clock.Add(time.Hour)
	r.commit(f, bus.Receipt{Ticket: job.Ticket})
}

// expect moves the clock on, and checks which feeds then get a job.
func (r *rig) expect(after time.Duration, want ...string) map[string]bus.Job {
	r.t.Helper()
	r.clock = r.clock.Add(after)
	jobs, err := r.issue(r.t.Context())
	r.must(err)
	got, byFeed := []string{}, map[string]bus.Job{}
	for _, job := range jobs {
		got, byFeed[job.Cursor.FeedID] = append(got, job.Cursor.FeedID), job
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		r.t.Fatalf("jobs went to %q, want %q", got, want)
	}
	return byFeed
}

func TestAFullLaneHoldsUpOnlyItself(t *testing.T) {
	r := newRig(t, 2)
	r.add("busy.test", 3, "failing1", "failing2")
	r.add("busy.test", 0, "a", "b", "c")
	r.add("other.test", 0, "other")
	jobs := r.expect(0, "a", "b", "failing1", "other")
	r.expect(time.Minute)
	if overdue := r.Overdue(); overdue < time.Minute {
		t.Errorf("the longest wait is given as %v", overdue)
	}
	r.end(jobs["a"])
	r.expect(0, "c")
	r.end(jobs["failing1"])
	r.expect(0, "failing2")
}

func TestAJobThatNeverEndsIsIssuedAgainBehindThoseThatWait(t *testing.T) {
	r := newRig(t, 1)
	r.add("host.test", 0, "lost", "next")
	lost := r.expect(0, "lost")["lost"]
	r.expect(r.Deadline - time.Second)
	r.end(r.expect(time.Second, "next")["next"])
	again := r.expect(0, "lost")["lost"]

	// The first job's late end frees no slot.
	r.add("host.test", 0, "third")
	r.end(lost)
	r.expect(0)
	r.end(again)
	r.expect(0, "third")
}

func TestPokesDuringAPollBringOneMoreAndWaitForTheAllowance(t *testing.T) {
	r := newRig(t, 2)
	r.add("host.test", 0, "a")
	f, job := r.feeds["a"], r.expect(0, "a")["a"]
	r.Poke(f)
	r.Poke(f)
	r.expect(0)
	r.end(job)
	r.end(r.expect(0, "a")["a"])
	r.expect(time.Minute)

	f.ReadyAt = r.clock.Add(time.Minute)
	r.commit(f)
	r.Poke(f)
	r.expect(time.Minute - time.Second)
	r.expect(time.Second, "a")
}

func TestAPausedOrRemovedFeedLeavesNothingBehind(t *testing.T) {
	r := newRig(t, 1)
	r.add("host.test", 0, "running", "waiting", "removed")
	r.expect(0, "running")
	for _, id := range []string{"running", "waiting"} {
		r.feeds[id].State = store.Paused
		r.feeds[id].NextGeneration()
		r.commit(r.feeds[id])
	}
	r.must(r.DB.Update(func(tx *store.Tx) error { return tx.DeleteFeed(r.feeds["removed"].N) }))
	r.expect(0)
	r.expect(0)
	if left := len(r.tasks) + len(r.lanes) + len(r.busy) + len(r.running) + len(r.agenda); left > 0 {
		t.Errorf("the scheduler still holds %+v", r.Scheduler)
	}
}
