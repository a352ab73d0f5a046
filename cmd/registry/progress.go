package main

import (
	"io"
	"os"
	"sync"

	"github.com/cheggaaa/pb/v3"
	"golang.org/x/term"
)

// newProgress returns a bar that shows only on a terminal. Call Finish on it.
func newProgress(total int64) *pb.ProgressBar {
	bar := pb.New64(total).SetTemplate(pb.Simple).Set(pb.CleanOnFinish, true)
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		bar.SetWriter(io.Discard)
	}
	return bar.Start()
}

// A backlogBar shows a follower's progress for as long as it is behind the head.
// It is safe for concurrent use, since an audit reports from all cores.
type backlogBar struct {
	mu  sync.Mutex
	bar *pb.ProgressBar
}

func (b *backlogBar) show(seq, head int64) {
	if seq >= head {
		b.finish()
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bar == nil {
		b.bar = newProgress(head)
	}
	b.bar.SetTotal(head).SetCurrent(seq)
}

func (b *backlogBar) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bar != nil {
		b.bar.Finish()
		b.bar = nil
	}
}
