package ingest

import (
	"container/heap"
	"time"
)

// A task is the next poll of a feed, or the next fetch of its documents.
type task struct {
	taskKey
	lane  *lane
	due   time.Time // while it runs, its deadline
	index int       // in the agenda, or -1 while it waits in its lane
	// ticket and generation are those of its job, while it runs.
	ticket     uint64
	generation int64
	arrived    bool // the job is done with its host, and waits for its commit
	// poked is the time from which a poll that was asked for is due, or zero.
	poked time.Time
}

type taskKey struct {
	feed      int64
	documents bool
}

// An agenda is a heap of tasks, soonest first.
type agenda []*task

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].due.Before(a[j].due) }

func (a agenda) Swap(i, j int) {
	a[i], a[j] = a[j], a[i]
	a[i].index, a[j].index = i, j
}

func (a *agenda) Push(x any) {
	t := x.(*task)
	t.index, *a = len(*a), append(*a, t)
}

func (a *agenda) Pop() any {
	last := len(*a) - 1
	t := (*a)[last]
	t.index, (*a)[last], *a = -1, nil, (*a)[:last]
	return t
}

// set puts a task on the agenda, or moves it.
func (a *agenda) set(t *task, due time.Time) {
	if t.due = due.Round(0); t.index < 0 {
		heap.Push(a, t)
	} else {
		heap.Fix(a, t.index)
	}
}

func (a *agenda) remove(t *task) {
	if t.index >= 0 {
		heap.Remove(a, t.index)
	}
}

// A lane is where due tasks wait for their host. Failing feeds and documents
// have lanes of their own, so that they cannot hold up a healthy feed.
type lane struct {
	laneKey
	tasks   int // that belong to it
	running int
	arrived int // of those running
	waiting []*task
}

type laneKey struct {
	host string
	slow bool
}
