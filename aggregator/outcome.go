package aggregator

import (
	"errors"
	"hash/maphash"
	"time"

	"verifeed/feed/feedhttp"
	"verifeed/internal/bus"
	"verifeed/internal/egress"
	"verifeed/internal/store"
)

const (
	// maxDoublings puts the ceiling of a back-off at 64 poll intervals.
	maxDoublings = 6
	// maxRetryAfter is the longest that a server can put us off.
	maxRetryAfter = day
	// stepsPerInterval is how many groups an interval's polls make, and neighbours how many rows keep together.
	stepsPerInterval, neighbours = 256, 8
	// uploadTime is how long a pusher has to upload documents before they are fetched.
	uploadTime = time.Second
)

var lagging = feedhttp.Trouble{
	Code:    "lagging",
	Message: "The server shows an older head than the feed has reached, as a cache or replica does. If this lasts, its publisher must restore its whole log.",
}

// conclude takes the end of a job, and says when the next is due.
func (s *subscription) conclude(o *bus.Outcome, lags bool) error {
	switch {
	case o.Documents == bus.Unfinished, o.Kind == bus.Fetch && o.URL != s.URL:
		s.DocumentsDueAt = s.now
	case o.Documents == bus.Untried:
	case o.Kind == bus.Fetch:
		s.retryDocuments()
	case s.DocumentsDueAt.IsZero() || s.DocumentFailures > 0:
		// A poll tries new documents, which owe nothing for the failures of old ones.
		s.DocumentFailures = 0
		s.retryDocuments()
	}
	if o.Kind == bus.Fetch || !s.Polled() {
		return nil
	}
	s.Polls++
	s.CheckedAt = s.now
	switch {
	case o.Successor != nil:
		s.Problem = feedhttp.Trouble{}
		return s.succeed(*o.Successor)
	case lags:
		s.follow(lagging)
	case o.Problem != nil:
		s.fail(*o.Problem, o.RetryAfter)
	default:
		s.follow(feedhttp.Trouble{})
		// The turn ended in a backlog, or the bus lost a run.
		if o.Last > s.Cursor.At.Since() || !s.Cursor.Complete() {
			s.DueAt = s.now
		} else {
			s.Validator = o.Validator
			s.freshen(s.Cursor.At.Since())
		}
	}
	switch {
	case !s.Active() || s.Located == "" || s.Located == s.URL:
	case o.MoveTo != s.Located:
		s.DueAt = s.now // it was signed while the job ran, and the old server has no say in when it is tried
	case o.Moved:
		return s.move()
	}
	return nil
}

func (s *subscription) follow(note feedhttp.Trouble) {
	s.State, s.Problem, s.Failures, s.Validator = store.Following, note, 0, ""
	s.DueAt = s.after(1)
}

func (s *subscription) fail(problem feedhttp.Trouble, retryAfter time.Duration) {
	if s.Active() {
		s.State = store.Failing
	}
	s.Problem, s.Validator = problem, ""
	if s.backOff(&s.Failures, &s.DueAt); retryAfter > 0 && s.DueAt.Sub(s.now) < min(retryAfter, maxRetryAfter) {
		s.DueAt = s.now.Add(min(retryAfter, maxRetryAfter))
	}
}

func (s *subscription) retryDocuments() { s.backOff(&s.DocumentFailures, &s.DocumentsDueAt) }

// backOff counts a failure, and puts off the next try. Anyone may ask for a try
// before it is due, so such a one does not lengthen the wait.
func (s *subscription) backOff(failures *int, due *time.Time) {
	if *failures == 0 || !s.now.Before(*due) {
		*failures++
		*due = s.after(*failures)
	}
}

// after returns the time for the nth try: a poll interval away, doubled for each
// try before, and moved by up to a tenth towards the feed's own step of the
// interval. So polls spread evenly, and come due in groups, which share their
// messages and their commits. Feeds in neighbouring rows also share pages of the database.
func (s *subscription) after(n int) time.Time {
	wait, step := s.PollInterval<<min(n-1, maxDoublings), s.PollInterval/stepsPerInterval
	own := step * time.Duration(maphash.Comparable(stepSeed, s.N/neighbours)%stepsPerInterval)
	due := s.now.Add(wait)
	nearest := due.Add(-own).Round(s.PollInterval).Add(own)
	leeway := wait/10 - step
	return due.Add(min(max(nearest.Sub(due), -leeway), leeway)).Round(step)
}

var stepSeed = maphash.MakeSeed()

// pushed notes that a push brought new entries. It leaves a problem with the feed's URL standing.
func (s *subscription) pushed() {
	s.CheckedAt, s.DocumentsDueAt = s.now, s.now.Add(uploadTime)
	if s.State == store.New {
		s.State = store.Following
	}
}

// move polls the feed, from now on, at the URL that it has signed.
func (s *subscription) move() error {
	if domain := egress.Domain(s.Located); s.Owner != "" && domain != s.Domain {
		if err := s.checkDomainQuota(domain); err != nil {
			refusal, ok := errors.AsType[*feedhttp.Problem](err)
			if !ok {
				return err
			}
			s.fail(feedhttp.Trouble{Code: refusal.Code, Message: refusal.Detail}, 0)
			return nil
		}
		s.Domain = domain
	}
	s.URL, s.Trusted = s.Located, false
	s.follow(feedhttp.Trouble{})
	s.DueAt, s.DocumentsDueAt = s.now, s.now
	return nil
}
