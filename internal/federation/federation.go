// Package federation is all that passes between registries. It verifies each
// peer's log, exchanges heads and evidence with it, reads from its relay what an
// agent has withheld from us, and vouches to anyone for what we have verified.
//
// Nothing here rests on a peer's word. A head, an entry or a proof counts for
// the signature that it carries, and reaches the writer as a stranger's push does.
package federation

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"verifeed/feed"
	"verifeed/internal/changelog"
	"verifeed/internal/egress"
	"verifeed/internal/store"
)

// A Publisher owns our log, our key and the right to write.
type Publisher interface {
	Commit(write func(tx *store.Tx, publish func(store.Update) (bool, error)) error) error
	Signed(feedID string) bool
	Witness(ctx context.Context, head *feed.Head) error
	Cosign(feedID string, at feed.Position) (*feed.Cosignature, error)
}

// An Intake brings agents' signed objects to the writer.
type Intake interface {
	Accuse(ctx context.Context, f *store.Feed, fork *feed.Fork) error
	CatchUp(ctx context.Context, peerURL, feedID, owner string) (f *store.Feed, more bool, err error)
}

// A Config is what a federation needs.
type Config struct {
	Log       *changelog.Log
	Publisher Publisher
	Intake    Intake
	Client    *egress.Client
	Interval  time.Duration // between rounds with a peer
	Timeout   time.Duration // of one request
	// DailyBytes is what a peer's log may add to the database in a day before it is delayed.
	DailyBytes int64
	// FeedsPerPeer is the quota on the feeds adopted from one peer.
	FeedsPerPeer int64
	Now          func() time.Time
	Logger       *slog.Logger
}

// A Federation is a registry's dealings with others. Its refusals are [*feedhttp.Problem]s.
type Federation struct {
	Config
	life context.Context // of every link
	end  context.CancelFunc

	changing sync.Mutex // held while a link is started or stopped
	links    sync.Map   // from a peer's N to its *link
}

// New returns a federation that talks to its peers once it runs.
func New(c Config) *Federation {
	g := &Federation{Config: c}
	g.life, g.end = context.WithCancel(context.Background())
	return g
}

// Run keeps a link to each peer until ctx ends.
func (g *Federation) Run(ctx context.Context) error {
	g.changing.Lock()
	peers, err := changelog.Read(context.WithoutCancel(ctx), g.Log, (*store.View).Peers)
	for i := range peers {
		g.connect(peers[i].N)
	}
	g.changing.Unlock()
	if err == nil {
		<-ctx.Done()
	}
	g.changing.Lock()
	defer g.changing.Unlock()
	g.end()
	for n := range g.links.Range {
		g.disconnect(n.(int64))
	}
	return err
}

func (g *Federation) commit(write func(*store.Tx) error) error {
	return g.Publisher.Commit(func(tx *store.Tx, _ func(store.Update) (bool, error)) error { return write(tx) })
}
