package signature

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"filippo.io/edwards25519"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func scalarOf(parts ...[]byte) *edwards25519.Scalar {
	sum := sha512.Sum512(slices.Concat(parts...))
	return must(edwards25519.NewScalar().SetUniformBytes(sum[:]))
}

var (
	order, _ = new(big.Int).SetString("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed", 16)
	prime    = new(big.Int).Sub(new(big.Int).Lsh(big.NewInt(1), 255), big.NewInt(19))
)

// plus adds to a little-endian number of 32 bytes.
func plus(number []byte, n *big.Int) []byte {
	out := slices.Clone(number)
	slices.Reverse(out)
	new(big.Int).Add(new(big.Int).SetBytes(out), n).FillBytes(out)
	slices.Reverse(out)
	return out
}

// smallOrder is every encoding of the eight points of small order, canonical or not.
var smallOrder = func() (encodings [][]byte) {
	generator := must(new(edwards25519.Point).SetBytes(must(hex.DecodeString("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"))))
	for i, p := 0, edwards25519.NewIdentityPoint(); i < 8; i, p = i+1, p.Add(p, generator) {
		encodings = append(encodings, p.Bytes())
	}
	zero := make([]byte, 32)
	one, minusOne := plus(zero, big.NewInt(1)), plus(zero, new(big.Int).Sub(prime, big.NewInt(1)))
	encodings = append(encodings, plus(zero, prime), plus(one, prime))
	for _, y := range [][]byte{one, minusOne, plus(zero, prime), plus(one, prime)} {
		encodings = append(encodings, append(y[:31:31], y[31]|0x80))
	}
	return encodings
}()

// crooked returns a secret and its point, plus a small-order point that shape
// chooses. From 128 up the secret is 0, and the encoding may be non-canonical.
func crooked(shape byte, seed ...[]byte) (*edwards25519.Scalar, []byte) {
	small := smallOrder[int(shape&127)%len(smallOrder)]
	if shape >= 128 {
		return edwards25519.NewScalar(), small
	}
	secret := scalarOf(seed...)
	p := new(edwards25519.Point).ScalarBaseMult(secret)
	return secret, p.Add(p, must(new(edwards25519.Point).SetBytes(small))).Bytes()
}

// craft signs so that the equation holds up to a point of small order. Shapes of 0 are honest.
func craft(seed, message []byte, keyShape, rShape byte) (key, sig []byte) {
	a, key := crooked(keyShape, seed)
	r, encoded := crooked(rShape, seed, message, []byte("r"))
	return key, slices.Concat(encoded, r.MultiplyAdd(scalarOf(encoded, key, message), a, r).Bytes())
}

func withWidth(key []byte, width int) Verifier {
	c := cache{byKey: map[[32]byte]*table{}}
	return Verifier{[32]byte(key), c.get([32]byte(key), width, false)}
}

var widths = []int{ladderWidth, minWidth, maxWidth}

func TestCrookedSignaturesGetTheStandardVerdict(t *testing.T) {
	var shapes []byte
	for i := range byte(len(smallOrder)) {
		shapes = append(shapes, 128+i)
	}
	shapes = append(shapes, 0, 1, 2, 3, 4, 5, 6, 7)
	verdicts := map[bool]int{}
	for i, keyShape := range slices.Repeat(shapes, 2) {
		seed := []byte{keyShape}
		_, key := crooked(keyShape, seed)
		v := withWidth(key, ladderWidth)
		if i >= len(shapes) {
			v = withWidth(key, minWidth+i%2)
		}
		for _, rShape := range shapes {
			for m := range byte(6) {
				message := []byte{m, rShape}
				_, sig := craft(seed, message, keyShape, rShape)
				want := ed25519.Verify(key, message, sig)
				if verdicts[want]++; v.Verify(message, sig) != want {
					t.Fatalf("key %x, message %x, signature %x: want %t", key, message, sig, want)
				}
				for _, bad := range [][]byte{slices.Concat(sig[:32], plus(sig[32:], order)), sig[:63], append(sig, 0), nil} {
					if v.Verify(message, bad) {
						t.Fatalf("key %x, message %x: accepted %x", key, message, bad)
					}
				}
			}
		}
	}
	if verdicts[true] < 200 || verdicts[false] < 200 {
		t.Errorf("the cases are one-sided: %v", verdicts)
	}
}

func TestEveryBitOfASignatureCounts(t *testing.T) {
	key, sig := craft(nil, nil, 0, 0)
	v := withWidth(key, ladderWidth)
	for bit := range 8 * len(sig) {
		flipped := slices.Clone(sig)
		if flipped[bit/8] ^= 1 << (bit % 8); v.Verify(nil, flipped) || !v.Verify(nil, sig) {
			t.Fatalf("bit %d", bit)
		}
	}
}

func TestAKeyOffTheCurveSignsNothing(t *testing.T) {
	_, sig := craft(nil, nil, 128, 128)
	if key := plus(make([]byte, 32), big.NewInt(2)); For(key, 100).minusA != nil || For(key, 100).Verify(nil, sig) {
		t.Error("y = 2 was taken for a point")
	}
}

func TestTablesMultiplyAtTheEdgesOfDigits(t *testing.T) {
	zero := make([]byte, 32)
	scalars := [][]byte{zero, plus(zero, new(big.Int).Sub(order, big.NewInt(1)))}
	for bit := range uint(scalarBits) {
		power := plus(zero, new(big.Int).Lsh(big.NewInt(1), bit))
		scalars = append(scalars, power, plus(power, big.NewInt(-1)), plus(power, big.NewInt(1)))
	}
	_, encoded := crooked(1)
	p := must(new(edwards25519.Point).SetBytes(encoded))
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		scalars = append(scalars, scalarOf(fmt.Append(nil, random.Uint64())).Bytes())
	}
	var all []*table
	for _, width := range append(widths, baseWidth) {
		all = append(all, newTable(p, width))
	}
	for _, raw := range scalars {
		s := must(edwards25519.NewScalar().SetCanonicalBytes(raw))
		want := new(edwards25519.Point).ScalarMult(s, p)
		for _, table := range all {
			var got sum
			if table.multiply(&got, s); new(got.result()).Equal(want) != 1 {
				t.Fatalf("width %d, scalar %x", table.width, raw)
			}
		}
	}
}

func TestLeadingStopsAtTheFirstBadSignature(t *testing.T) {
	key, good := craft(nil, nil, 0, 0)
	_, wrong := craft(nil, []byte("other"), 0, 0)
	random := rand.New(rand.NewPCG(1, 2))
	for _, v := range []Verifier{withWidth(key, 0), withWidth(key, ladderWidth), withWidth(key, minWidth)} {
		for range 100 {
			sigs := make([][]byte, random.IntN(12))
			want := len(sigs)
			for i := range sigs {
				if sigs[i] = good; random.IntN(6) == 0 {
					sigs[i], want = [][]byte{wrong, nil}[random.IntN(2)], min(want, i)
				}
			}
			if got := v.Leading(len(sigs), func(i int) ([]byte, []byte) { return nil, sigs[i] }); got != want {
				t.Fatalf("got %d of %d, want %d", got, len(sigs), want)
			}
		}
	}
}

func TestTheCacheIsBoundedAndKeepsOnlyLongRuns(t *testing.T) {
	c := cache{byKey: map[[32]byte]*table{}}
	keyOf := func(i int) [32]byte { _, key := crooked(0, []byte{byte(i)}); return [32]byte(key) }
	if c.get(keyOf(0), widthFor(1), false) != nil || c.get(keyOf(0), widthFor(6), false) == nil || len(c.byKey) > 0 {
		t.Fatal("a lone signature needs no table, and a short run leaves none")
	}
	var workers sync.WaitGroup
	for i := range 40 {
		workers.Go(func() { c.get(keyOf(i), widthFor(100), true); c.get(keyOf(i), widthFor(1000), true) })
	}
	workers.Wait()
	held := 0
	for key, table := range c.byKey {
		if held += len(table.points); c.get(key, 0, false) != table {
			t.Error("a kept table was not used")
		}
	}
	if held != c.points || held > cachePoints || held < cachePoints/2 {
		t.Errorf("holds %d points and counts %d, of %d", held, c.points, cachePoints)
	}
}

func TestAReleasedLadderServesOnlyItsNextKey(t *testing.T) {
	var workers sync.WaitGroup
	for worker := range byte(4) {
		workers.Go(func() {
			for i := range 20 {
				key, sig := craft([]byte{worker, byte(i % 3)}, nil, 0, 0)
				_, others := craft([]byte{worker, byte((i + 1) % 3)}, nil, 0, 0)
				v := For(key, []int{3, 3, longRun}[i%3])
				if !v.Verify(nil, sig) || v.Verify(nil, others) {
					t.Errorf("worker %d, turn %d: a wrong verdict", worker, i)
				}
				v.Release()
			}
		})
	}
	workers.Wait()
}

// FuzzVerify crafts a signature, and then flips bits of key and signature.
func FuzzVerify(f *testing.F) {
	for _, shape := range []byte{0, 1, 4, 128, 129, 136, 138} {
		f.Add([]byte("message"), shape, byte(0), byte(3), false, []byte{})
		f.Add([]byte{}, byte(0), shape, byte(0), true, []byte{})
		f.Add([]byte{shape}, shape, shape, byte(1), false, append(make([]byte, 31), 0x80))
	}
	f.Fuzz(func(t *testing.T, message []byte, keyShape, rShape, width byte, addOrder bool, flips []byte) {
		key, sig := craft(message, message, keyShape, rShape)
		if addOrder {
			copy(sig[32:], plus(sig[32:], order))
		}
		both := slices.Concat(sig, key)
		for i, flip := range flips {
			both[i%len(both)] ^= flip
		}
		sig, key = both[:64], both[64:]
		want := 0
		if ed25519.Verify(key, message, sig) {
			want = 2
		}
		if got := withWidth(key, widths[int(width)%len(widths)]).Leading(2, func(int) ([]byte, []byte) { return message, sig }); got != want {
			t.Fatalf("key %x, message %x, signature %x: %d valid, want %d", key, message, sig, got, want)
		}
	})
}

// BenchmarkRun checks n signatures of a key that is not cached, and reports how many times faster than ed25519.Verify.
func BenchmarkRun(b *testing.B) {
	for _, n := range []int{2, 3, 6, 30, 100, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			var (
				key            []byte
				messages, sigs = make([][]byte, n), make([][]byte, n)
				ours, standard []time.Duration
			)
			for i := range n {
				messages[i] = bytes.Repeat(fmt.Appendf(nil, "%5d", i), 110)
				key, sigs[i] = craft(nil, messages[i], 0, 0)
			}
			for b.Loop() {
				start := time.Now()
				valid := withWidth(key, widthFor(n)).Leading(n, func(i int) ([]byte, []byte) { return messages[i], sigs[i] })
				ours, start = append(ours, time.Since(start)), time.Now()
				for i := range n {
					if !ed25519.Verify(key, messages[i], sigs[i]) || valid != n {
						b.Fatal("refused")
					}
				}
				standard = append(standard, time.Since(start))
			}
			b.ReportMetric(float64(slices.Min(ours))/float64(n), "ns/op")
			b.ReportMetric(float64(slices.Min(standard))/float64(slices.Min(ours)), "x-stdlib")
		})
	}
}
