package signature

import (
	"encoding/binary"
	"sync"

	"filippo.io/edwards25519"
)

const (
	scalarBits = 253
	baseWidth  = 10 // 2 MiB, shared by all keys
	minWidth   = 7  // a ladder is cheaper than any narrower table
	maxWidth   = 8  // 640 KiB
)

// A table multiplies one point P by a scalar with an addition for each signed
// digit of width bits. Row i holds 1 to 2^(width-1) times 2^(i*width) P.
type table struct {
	width  int
	points []edwards25519.Point
	kept   bool // it has been in the cache, so anyone may hold it
}

// spareLadders holds released ones: a fleet of new feeds would allocate more for these than for anything else.
var spareLadders sync.Pool

var base = sync.OnceValue(func() *table { return newTable(edwards25519.NewGeneratorPoint(), baseWidth) })

func rows(width int) int   { return scalarBits/width + 1 }
func points(width int) int { return rows(width) << (width - 1) }

// widthFor returns the width at which building a table and checking n
// signatures takes the fewest additions, or 0 if having no table is cheaper.
func widthFor(n int) (best int) {
	const untabled = 250 // what ed25519.Verify costs, counted in additions
	least := n * untabled
	consider := func(width, each int) {
		if cost := points(width) + n*(each+rows(baseWidth)); cost < least {
			best, least = width, cost
		}
	}
	consider(ladderWidth, ladderCost)
	for width := minWidth; width <= maxWidth; width++ {
		consider(width, rows(width))
	}
	return best
}

func newTable(p *edwards25519.Point, width int) *table {
	var t *table
	if width == ladderWidth {
		t, _ = spareLadders.Get().(*table)
	}
	if t == nil {
		t = &table{width: width, points: make([]edwards25519.Point, points(width))}
	}
	t.points[0].Set(p)
	for i, length := 1, 1<<(width-1); i < len(t.points); i++ {
		if last := &t.points[i-1]; i%length == 0 {
			t.points[i].Double(last)
		} else {
			t.points[i].Add(last, &t.points[i-i%length])
		}
	}
	return t
}

// digits is a scalar's bytes, with room to read past the last.
type digits [32 + 3]byte

func (d *digits) at(bit, width int) int {
	return int(binary.LittleEndian.Uint32(d[bit/8:])>>(bit%8)) & (1<<width - 1)
}

// multiply adds [scalar]P to a sum. The digits add up to the scalar as an integer, not
// just modulo the group's order, so a small-order component of P is multiplied rightly.
func (t *table) multiply(total *sum, scalar *edwards25519.Scalar) {
	var s digits
	if copy(s[:], scalar.Bytes()); t.width == ladderWidth {
		t.climb(total, s)
		return
	}
	var (
		terms    [scalarBits/minWidth + 1]edwards25519.Point
		negative [len(terms)]bool
		n        int
	)
	// The terms are copied out first, so that the processor waits for memory once for all of them.
	// The last digit carries nothing: its top bit is beyond the scalar's.
	half, carry := 1<<(t.width-1), 0
	for row := range rows(t.width) {
		digit := s.at(row*t.width, t.width) + carry
		if carry = 0; digit > half {
			carry = 1
		}
		if digit -= carry << t.width; digit != 0 {
			terms[n], negative[n] = t.points[row*half+max(digit, -digit)-1], digit < 0
			n++
		}
	}
	for i := range n {
		total.add(&terms[i], negative[i])
	}
}
