package signature

import "filippo.io/edwards25519"

const (
	// ladderWidth is that of a ladder: a table of P's doublings alone, which is the cheapest to build.
	ladderWidth = 1
	// window is the bits in one of a ladder's digits, and ladderCost the additions that a scalar then takes.
	window, ladderCost = 5, 50
)

// climb adds [s]P to a sum, from a ladder (Yao's method). s is written in odd,
// signed digits with runs of zeros between them. The rungs that have the same
// digit are added up, and each of those sums is then multiplied once.
func (t *table) climb(total *sum, s digits) {
	var byDigit [1 << (window - 2)]sum // 1, 3, 5 and so on
	for bit, carry := 0, 0; bit < len(t.points); {
		digit := s.at(bit, window) + carry
		if digit%2 == 0 {
			bit++
			continue
		}
		carry = digit >> (window - 1)
		digit -= carry << window
		byDigit[max(digit, -digit)/2].add(&t.points[bit], digit < 0)
		bit += window
	}
	// The ith is wanted 2i+1 times. A running sum from the last counts it i times.
	var running, weighted sum
	for i := len(byDigit) - 1; i > 0; i-- {
		running.addSum(&byDigit[i])
		weighted.addSum(&running)
	}
	for _, part := range []*sum{&weighted, &weighted, &running, &byDigit[0]} {
		total.addSum(part)
	}
}

// A sum is a point to which nothing need have been added yet, which saves an addition.
type sum struct {
	point edwards25519.Point
	begun bool
}

func (s *sum) add(p *edwards25519.Point, negative bool) {
	switch {
	case s.begun && negative:
		s.point.Subtract(&s.point, p)
	case s.begun:
		s.point.Add(&s.point, p)
	case negative:
		s.point.Negate(p)
	default:
		s.point.Set(p)
	}
	s.begun = true
}

func (s *sum) addSum(other *sum) {
	if other.begun {
		s.add(&other.point, false)
	}
}

func (s *sum) result() edwards25519.Point {
	if !s.begun {
		return *edwards25519.NewIdentityPoint()
	}
	return s.point
}
