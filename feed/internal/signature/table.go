package signature

import (
	"encoding/binary"
	"sync"

	"filippo.io/edwards25519"
)

const (
	scalarBits = 253
	baseWidth  = 10 // 2 MiB, shared by all keys
	maxWidth   = 8  // 640 KiB
)

// A table multiplies one point P by a scalar with an addition for each signed
// digit of width bits. Row i holds 1 to 2^(width-1) times 2^(i*width) P.
type table struct {
	width  int
	points []edwards25519.Point
}

var identity = edwards25519.NewIdentityPoint()

var base = sync.OnceValue(func() *table { return newTable(edwards25519.NewGeneratorPoint(), baseWidth) })

func rows(width int) int   { return (scalarBits + width - 1) / width }
func points(width int) int { return rows(width) << (width - 1) }

// widthFor returns the width at which building a table and checking n
// signatures takes the fewest additions, or 0 if having no table is cheaper.
func widthFor(n int) (best int) {
	const untabled = 250 // what ed25519.Verify costs, counted in additions
	least := n * untabled
	for width := 3; width <= maxWidth; width++ {
		if cost := points(width) + n*(rows(width)+rows(baseWidth)); cost < least {
			best, least = width, cost
		}
	}
	return best
}

func newTable(p *edwards25519.Point, width int) *table {
	t := &table{width, make([]edwards25519.Point, points(width))}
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

// A term is a point to add or subtract.
type term struct {
	point    *edwards25519.Point
	negative bool
}

// appendTerms appends the terms of [s]P. The digits add up to s as an integer, not
// just modulo the group's order, so a small-order component of P is multiplied rightly.
func (t *table) appendTerms(terms []term, s *edwards25519.Scalar) []term {
	var bytes [32 + 3]byte
	copy(bytes[:], s.Bytes())
	// The last digit carries nothing: s is below 2^252, or has zeros under that bit.
	half, carry := 1<<(t.width-1), 0
	for row := range rows(t.width) {
		bit := row * t.width
		digit := int(binary.LittleEndian.Uint32(bytes[bit/8:])>>(bit%8))&(2*half-1) + carry
		if carry = 0; digit > half {
			carry = 1
		}
		if digit -= carry << t.width; digit != 0 {
			terms = append(terms, term{&t.points[row*half+max(digit, -digit)-1], digit < 0})
		}
	}
	return terms
}

// total sets sum to the sum of terms. They are copied from their tables a
// handful at a time, so that the processor waits for memory once for all of them.
func total(sum *edwards25519.Point, terms []term) {
	var near [32]edwards25519.Point
	sum.Set(identity)
	for len(terms) > 0 {
		handful := terms[:min(len(terms), len(near))]
		terms = terms[len(handful):]
		for i, term := range handful {
			near[i].Set(term.point)
		}
		for i, term := range handful {
			if term.negative {
				sum.Subtract(sum, &near[i])
			} else {
				sum.Add(sum, &near[i])
			}
		}
	}
}
