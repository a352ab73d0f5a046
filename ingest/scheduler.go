package ingest

import (
	"cmp"
	"container/heap"
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"verifeed/internal/bus"
	"verifeed/internal/egress"
	"verifeed/internal/store"
)

const (
	// maxJobs bounds the jobs in flight. Slow lanes get half of them at most.
	maxJobs = 4096
	// slowShare is the part of a host's jobs that its slow lane adds.
	slowShare = 4
	// commitShare times a host's jobs may have started and not been committed. More
	// makes larger transactions, and a longer wait for a push behind them.
	commitShare = 16
	// unconditionalEvery is how often a poll goes without its validator, in case the server's is wrong.
	unconditionalEvery = 10
	// tick is the least time between wake-ups by the clock, so that jobs go in batches.
	tick = 20 * time.Millisecond
)

// A Scheduler issues each feed's jobs when they are due. All that it knows is
// rebuilt from the database, and every job is made from a committed row.
type Scheduler struct {
	DB       *store.DB
	Bus      Bus
	Interval time.Duration // between polls of a feed
	PerHost  int           // jobs at one host at once
	Deadline time.Duration // after which a job that nothing has been heard of is issued again
	Halted   func() bool   // nothing can be committed, so nothing is issued
	Now      func() time.Time
	Logger   *slog.Logger

	mu          sync.Mutex
	tasks       map[taskKey]*task
	agenda      agenda
	lanes       map[laneKey]*lane
	busy        map[*lane]bool // the lanes in which tasks wait
	running     map[uint64]*task
	runningSlow int
	wake        chan struct{}
	lastNow     time.Time
}

// now reads the wall clock, by which the database's times go. If that has been
// set back, so is every task.
func (s *Scheduler) now() time.Time {
	now := s.Now().Round(0)
	if step := now.Sub(s.lastNow); step < 0 {
		for _, t := range s.tasks {
			t.due = t.due.Add(step)
		}
	}
	s.lastNow = now
	return now
}

// Load reads the subscriptions. It comes before any other method.
func (s *Scheduler) Load(ctx context.Context) error {
	s.tasks, s.lanes, s.busy, s.running = map[taskKey]*task{}, map[laneKey]*lane{}, map[*lane]bool{}, map[uint64]*task{}
	s.wake = make(chan struct{}, 1)
	// The interval may have been shortened.
	latest := s.now().Add(s.Interval + s.Interval/10)
	return s.DB.View(ctx, func(v *store.View) error {
		return v.EachOutline(func(f *store.Feed) {
			if f.Rebase(s.now()); f.Failures == 0 && f.DueAt.After(latest) {
				f.DueAt = latest.Add(-rand.N(s.Interval))
			}
			s.plan(f)
		})
	})
}

// Arrived lets another job at the host of one whose last run has reached the
// writer, so that fetching goes on during a commit.
func (s *Scheduler) Arrived(ticket uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.running[ticket]; t != nil && !t.arrived {
		t.arrived = true
		// Until half the slots are free, the next commit is soon enough, and jobs share their messages.
		if t.lane.arrived++; s.busy[t.lane] && t.lane.running-t.lane.arrived <= s.PerHost/2 {
			s.rouse()
		}
	}
}

// Working puts off the deadline of a job that its worker is still at.
func (s *Scheduler) Working(ticket uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.running[ticket]; t != nil {
		s.agenda.set(t, s.now().Add(s.Deadline))
	}
}

// Committed ends the jobs that have receipts, and plans the feeds' next.
func (s *Scheduler) Committed(feeds []*store.Feed, receipts []bus.Receipt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range receipts {
		if t := s.running[r.Ticket]; t != nil {
			// If no feed follows, the row is read again and the task dropped or planned.
			s.stop(t)
			s.agenda.set(t, s.now().Add(time.Second))
		}
	}
	for _, f := range feeds {
		s.plan(f)
	}
	s.rouse()
}

// Poke polls a feed as soon as its allowance lets it, and fetches its missing documents.
func (s *Scheduler) Poke(f *store.Feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.Rebase(s.now())
	for _, documents := range []bool{false, true} {
		if t := s.tasks[taskKey{f.N, documents}]; t != nil {
			if t.poked = later(s.now(), f.ReadyAt); t.ticket == 0 && t.index >= 0 && t.poked.Before(t.due) {
				s.agenda.set(t, t.poked)
			}
		}
	}
	s.rouse()
}

// Reissue brings forward the deadline of every job in flight, when the bus may have lost them.
func (s *Scheduler) Reissue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.running {
		s.agenda.set(t, s.Now())
	}
	s.rouse()
}

// Overdue returns how long the most overdue job has waited to be issued.
func (s *Scheduler) Overdue() (longest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	if len(s.agenda) > 0 {
		longest = max(0, now.Sub(s.agenda[0].due))
	}
	for l := range s.busy {
		longest = max(longest, now.Sub(l.waiting[0].due))
	}
	return longest
}

func (s *Scheduler) rouse() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// dueAt returns when a feed's task is due, and whether it has one.
func dueAt(f *store.Feed, documents bool) (time.Time, bool) {
	if documents {
		return later(f.DocumentsDueAt, f.ReadyAt), f.Active() && f.URL != "" && !f.DocumentsDueAt.IsZero()
	}
	return later(f.DueAt, f.ReadyAt), f.Polled()
}

func later(a, b time.Time) time.Time {
	if a.Before(b) {
		return b
	}
	return a
}

func (s *Scheduler) plan(f *store.Feed) {
	f.Rebase(s.now())
	for _, documents := range []bool{false, true} {
		key := taskKey{f.N, documents}
		due, wanted := dueAt(f, documents)
		t := s.tasks[key]
		switch {
		case t == nil && wanted:
			t = &task{taskKey: key, index: -1}
			s.tasks[key] = t
		case t == nil, t.ticket == 0 && t.index < 0: // a waiting task is checked as it is issued
			continue
		case t.ticket != 0 && t.generation == f.Generation:
			continue
		case !wanted:
			s.drop(t)
			continue
		}
		s.stop(t)
		s.join(t, &laneKey{egress.Host(cmp.Or(f.URL, f.Located)), documents || f.Failures > 0})
		if !t.poked.IsZero() && t.poked.Before(due) {
			due = later(t.poked, f.ReadyAt)
		}
		s.agenda.set(t, due)
	}
}

// join moves a task that is not running to a lane, or with nil out of its own.
func (s *Scheduler) join(t *task, key *laneKey) {
	if t.lane != nil && key != nil && t.lane.laneKey == *key {
		return
	}
	if t.lane != nil {
		if t.lane.tasks--; t.lane.tasks == 0 {
			delete(s.lanes, t.lane.laneKey)
		}
	}
	if key != nil {
		if t.lane = s.lanes[*key]; t.lane == nil {
			t.lane = &lane{laneKey: *key}
			s.lanes[*key] = t.lane
		}
		t.lane.tasks++
	}
}

func (s *Scheduler) drop(t *task) {
	s.stop(t)
	s.agenda.remove(t)
	s.join(t, nil)
	delete(s.tasks, t.taskKey)
}

// stop frees the slot of a task, if it is running.
func (s *Scheduler) stop(t *task) {
	if t.ticket == 0 {
		return
	}
	delete(s.running, t.ticket)
	if t.arrived {
		t.lane.arrived--
	}
	t.ticket, t.arrived = 0, false
	if t.lane.running--; t.lane.slow {
		s.runningSlow--
	}
}

// Run issues jobs until ctx ends.
func (s *Scheduler) Run(ctx context.Context) error {
	timer := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-s.wake:
		case <-timer.C:
		}
		if s.Halted() {
			continue
		}
		jobs, err := s.issue(ctx)
		if err == nil {
			err = s.Bus.SendJobs(ctx, jobs)
		}
		if err != nil && ctx.Err() == nil {
			s.Logger.Error("jobs could not be issued; they are tried again after their deadline", "error", err)
		}
		timer.Reset(s.idleFor())
	}
}

func (s *Scheduler) idleFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.agenda) == 0 {
		return time.Minute
	}
	now := s.now()
	return min(max(s.agenda[0].due.Sub(now), tick), time.Minute)
}

// issue starts the due tasks that have room, and makes their jobs.
func (s *Scheduler) issue(ctx context.Context) (jobs []bus.Job, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	started := s.start(now)
	if len(started) == 0 {
		return nil, nil
	}
	err = s.DB.View(ctx, func(v *store.View) error {
		for _, t := range started {
			f, err := v.FeedByRow(t.feed)
			if err != nil {
				return err
			}
			if f == nil {
				s.drop(t)
				s.rouse()
				continue
			}
			f.Rebase(now)
			if _, wanted := dueAt(f, t.documents); !wanted || f.ReadyAt.After(now) {
				s.stop(t)
				s.plan(f)
				s.rouse()
				continue
			}
			t.generation, t.poked = f.Generation, time.Time{}
			job, err := newJob(v, f, t)
			if err != nil {
				return err
			}
			jobs = append(jobs, job)
		}
		return nil
	})
	return jobs, err
}

// start takes due tasks from the lanes in turn, so that every host gets its share.
func (s *Scheduler) start(now time.Time) (started []*task) {
	for len(s.agenda) > 0 && !s.agenda[0].due.After(now) {
		t := heap.Pop(&s.agenda).(*task)
		s.stop(t)
		t.lane.waiting, s.busy[t.lane] = append(t.lane.waiting, t), true
	}
	for before := -1; before < len(started); {
		before = len(started)
		for l := range s.busy {
			if len(s.running) == maxJobs {
				return started
			}
			if !s.hasRoom(l) {
				continue
			}
			t := l.waiting[0]
			if l.waiting = l.waiting[1:]; len(l.waiting) == 0 {
				l.waiting = nil
				delete(s.busy, l)
			}
			if l.running++; l.slow {
				s.runningSlow++
			}
			t.ticket = newTicket()
			s.running[t.ticket], started = t, append(started, t)
			s.agenda.set(t, now.Add(s.Deadline))
		}
	}
	return started
}

func (s *Scheduler) hasRoom(l *lane) bool {
	atOnce := s.PerHost
	if l.slow {
		atOnce = max(atOnce/slowShare, 1)
	}
	return l.running-l.arrived < atOnce && l.running < commitShare*atOnce && (!l.slow || s.runningSlow < maxJobs/2)
}

func newJob(v *store.View, f *store.Feed, t *task) (job bus.Job, err error) {
	job = bus.Job{Ticket: t.ticket, Generation: f.Generation, Cursor: f.Cursor, URL: f.URL, Trusted: f.Trusted}
	switch {
	case t.documents:
		job.Kind = bus.Fetch
	case f.SeeksSuccessor():
		job.Kind, job.Successor = bus.SeekSuccessor, f.Successor
		return job, nil
	case f.Located != f.URL:
		job.MoveTo = f.Located
	}
	if t.documents || !f.Cursor.Complete() {
		job.Missing, err = v.MissingDocuments(f)
	} else if f.Polls%unconditionalEvery != 0 {
		job.Validator = f.Validator
	}
	return job, err
}
