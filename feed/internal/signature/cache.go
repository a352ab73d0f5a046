package signature

import (
	"sync"

	"filippo.io/edwards25519"
)

const (
	cachePoints = 16 << 20 / 160 // 16 MiB
	longRun     = 32             // signatures; the table of a shorter run is not kept
)

// A cache keeps the tables of keys that have signed long runs. A table is built
// only where the run in hand repays it, so a miss is never worse than no cache.
type cache struct {
	mu     sync.Mutex
	byKey  map[[32]byte]*table
	points int
}

var tables = cache{byKey: map[[32]byte]*table{}}

// get returns a table of the key's negation that is at least this wide. It is
// nil if the key is no point, or if width is 0 and none is kept.
func (c *cache) get(key [32]byte, width int, keep bool) *table {
	c.mu.Lock()
	t := c.byKey[key]
	c.mu.Unlock()
	if width == 0 || t != nil && t.width >= width {
		return t
	}
	a, err := new(edwards25519.Point).SetBytes(key[:])
	if err != nil {
		return nil
	}
	if t = newTable(a.Negate(a), width); keep {
		c.keep(key, t)
	}
	return t
}

// keep evicts in the map's random order. Feeds take turns, and evicting the
// least recently used would then always miss.
func (c *cache) keep(key [32]byte, t *table) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(key)
	for other := range c.byKey {
		if c.points+len(t.points) <= cachePoints {
			break
		}
		c.drop(other)
	}
	c.byKey[key], t.kept = t, true
	c.points += len(t.points)
}

func (c *cache) drop(key [32]byte) {
	if t := c.byKey[key]; t != nil {
		c.points -= len(t.points)
		delete(c.byKey, key)
	}
}
