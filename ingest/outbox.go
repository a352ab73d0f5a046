package ingest

import (
	"context"
	"slices"

	"verifeed/feed"
	"verifeed/internal/bus"
)

// An outbox gathers a job's results into as few runs as it can, so that an
// announcement, its document and the end of the job land together.
type outbox struct {
	*Worker
	ctx   context.Context
	blank bus.Run
	run   *bus.Run
	size  int   // of run
	held  int64 // of the ration, for run
	err   error // the first failure to send
}

func newOutbox(ctx context.Context, w *Worker, blank bus.Run) *outbox {
	out := &outbox{Worker: w, ctx: ctx, blank: blank}
	out.run = new(out.blank)
	return out
}

// addPage sends a page's entries. If it is the last, its last run stays back for documents.
func (o *outbox) addPage(page *feed.Page, adopts, last bool) error {
	if len(page.Entries) == 0 {
		return nil
	}
	for _, run := range split(o.blank, page, adopts) {
		o.flush()
		o.run = run
	}
	if o.size = o.run.Size(); last && o.ration.held.TryAcquire(int64(o.size)) {
		// The rest of a long page is no longer counted, so it must not stay in memory.
		o.held, o.run.Entries = int64(o.size), slices.Clone(o.run.Entries)
	} else {
		o.flush()
	}
	return o.err
}

// addDocument takes a document, with the part of the ration that was acquired for it.
func (o *outbox) addDocument(d bus.Document) {
	if o.size+d.Size() > bus.RunSize {
		o.flush()
	}
	o.run.Documents = append(o.run.Documents, d)
	o.size += d.Size()
	o.held += int64(d.Size())
}

// flush sends the run, if it has anything to say.
func (o *outbox) flush() {
	if o.err == nil && (len(o.run.Entries) > 0 || len(o.run.Documents) > 0 || o.run.Outcome != nil) {
		o.err = o.bus.SendRun(o.ctx, o.run)
	}
	o.ration.held.Release(o.held)
	o.run, o.size, o.held = new(o.blank), 0, 0
}
