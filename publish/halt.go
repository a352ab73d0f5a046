package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"verifeed/feed"
	"verifeed/internal/store"
)

// halt refuses all further writes. Reads go on.
func (p *Publisher) halt(cause error) {
	err := fmt.Errorf("%w: %w; stop the registry and run `registry recover`", store.ErrHalted, cause)
	if p.halted.CompareAndSwap(nil, &err) {
		p.logger.Error("serving reads only", "error", err)
	}
}

// checkTip returns why the database's log must not be continued, or nil.
func (p *Publisher) checkTip(v *store.View) error {
	last, err := v.LastSeq()
	if err != nil {
		return err
	}
	if head := p.tip.key().Head; head != nil || last != feed.NoSeq {
		e, err := v.LogEntry(last)
		if err != nil || e == nil || head == nil || e.Verify() != nil || head.Verify() != nil ||
			e.Position() != head.Position() || e.FeedID != p.tip.signer.ID() {
			return fmt.Errorf("the log's last entry, %d, or its head is damaged", last)
		}
		p.tip.stamp = e.IssuedAt
	}
	marked, err := p.mark.Head()
	if err != nil || marked == nil {
		return err
	}
	return holds(v, marked)
}

// A contradiction is a head of ours that the database does not hold.
type contradiction struct{ error }

func holds(v *store.View, head *feed.Head) error {
	switch e, err := v.LogEntry(head.Seq); {
	case err != nil:
		return err
	case e == nil:
		return contradiction{fmt.Errorf("entry %d has been released, and the database ends before it, as a restored backup does", head.Seq)}
	case e.Hash != head.Hash:
		return contradiction{fmt.Errorf("the database's entry %d is not the one that has been released", head.Seq)}
	}
	return nil
}

// Signed reports whether a DID is one of the log's own.
func (p *Publisher) Signed(feedID string) bool {
	return slices.ContainsFunc(p.Log.Keys(), func(k store.Key) bool { return k.FeedID == feedID })
}

// Witness takes a head from anywhere. If one of our keys signed it and the
// database does not hold it, signing halts, also across restarts.
func (p *Publisher) Witness(ctx context.Context, head *feed.Head) error {
	if head == nil || !p.Signed(head.FeedID) || head.Verify() != nil {
		return nil
	}
	err := p.db.View(ctx, func(v *store.View) error { return holds(v, head) })
	if _, contradicted := errors.AsType[contradiction](err); !contradicted {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// A mark that has already halted us may know of a later head than this.
	if marked, _ := p.mark.Head(); p.halted.Load() != nil && marked != nil && marked.Seq >= head.Seq {
		return nil
	}
	p.halt(err)
	return p.mark.Overrule(head)
}
