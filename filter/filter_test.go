package filter

import (
	"encoding"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"testing"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func checkIs(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

// numbered returns n keys that differ little, which is the hard case for a hash.
func numbered(prefix string, n int) [][]byte {
	keys := make([][]byte, n)
	for i := range keys {
		keys[i] = strconv.AppendInt([]byte(prefix), int64(i), 10)
	}
	return keys
}

func countFound(f Filter, keys [][]byte) (found int) {
	for _, key := range keys {
		if f.MayContain(key) {
			found++
		}
	}
	return found
}

type stored interface {
	Filter
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
	MayContainString(string) bool
	M() uint64
}

type growing interface {
	stored
	Add([]byte)
	AddString(string)
	TestAndAddString(string) bool
	EstimatedCount() uint64
	FalsePositiveRate() float64
	Clear()
}

func filled[F growing](f F, keys [][]byte) F {
	for _, key := range keys {
		f.Add(key)
	}
	return f
}

var makers = map[string]func(keys [][]byte, rate float64) stored{
	"bloom": func(keys [][]byte, rate float64) stored { return filled(must(New(uint64(len(keys)), rate)), keys) },
	"classic": func(keys [][]byte, rate float64) stored {
		return filled(must(NewClassic(uint64(len(keys)), rate)), keys)
	},
	"ribbon": func(keys [][]byte, rate float64) stored { return must(NewRibbon(keys, rate)) },
}

func TestMeasuredRateMatchesTheRequest(t *testing.T) {
	n := 200_000
	if testing.Short() {
		n = 20_000
	}
	keys, absent := numbered("in", n), numbered("out", 5*n)
	for name, newFilter := range makers {
		for _, rate := range cases(2, 0.1, 0.01, 0.03, 0.001, 0.0001) {
			t.Run(fmt.Sprint(name, "/", rate), func(t *testing.T) {
				f := newFilter(keys, rate)
				if found := countFound(f, keys); found != len(keys) {
					t.Fatalf("found %d keys of %d", found, len(keys))
				}
				absent := absent[:min(int(2000/rate), len(absent))]
				checkHits(t, countFound(f, absent), len(absent), rate)
			})
		}
	}
}

// Classic is left out: it must keep Guava's sizes, which run over the rate on tiny sets.
func TestTinySetsStayWithinTheRate(t *testing.T) {
	const sets, rate = 100, 0.01
	absent := numbered("out", 2000)
	for _, name := range []string{"bloom", "ribbon"} {
		for _, n := range cases(3, 0, 52, 190, 1, 2, 10, 50, 100, 300, 1000) {
			hits := 0
			for set := range sets {
				keys := numbered(fmt.Sprint(set, "-"), n)
				f := makers[name](keys, rate)
				if countFound(f, keys) != n {
					t.Fatalf("%s of %d lost a key", name, n)
				}
				hits += countFound(f, absent)
			}
			if got := float64(hits) / sets / float64(len(absent)); got > 1.08*rate {
				t.Errorf("%s of %d: rate %v", name, n, got)
			}
		}
	}
}

func TestSizes(t *testing.T) {
	if bits, _ := bloomBitsPerKey(0.03); bits > 7.5 {
		t.Errorf("Bloom takes %v bits a key at 3%%", bits)
	}
	keys := numbered("in", 100_000)
	for _, rate := range []float64{0.03, 0.001, 1e-9} {
		if over := float64(must(NewRibbon(keys, rate)).M()) / float64(len(keys)) / -math.Log2(rate); over > 1.05 {
			t.Errorf("Ribbon at %v is %.3f times the information bound", rate, over)
		}
	}
}

func TestBadParametersAreErrors(t *testing.T) {
	for _, rate := range []float64{0, 1, -0.1, 2, math.NaN(), math.Inf(1), 1e-300} {
		_, bloom := New(100, rate)
		_, classic := NewClassic(100, rate)
		_, ribbon := NewRibbon(nil, rate)
		for _, err := range []error{bloom, classic, ribbon} {
			checkIs(t, err, ErrInvalid)
		}
	}
	for _, n := range []uint64{1 << 40, math.MaxUint64} {
		_, bloom := New(n, 0.01)
		_, classic := NewClassic(n, 0.01)
		_, explicit := NewClassicMK(n, 3)
		for _, err := range []error{bloom, classic, explicit} {
			checkIs(t, err, ErrInvalid)
		}
	}
	for _, mk := range [][2]int{{0, 1}, {64, 0}, {64, -1}, {64, 256}} {
		_, err := NewClassicMK(uint64(mk[0]), mk[1])
		checkIs(t, err, ErrInvalid)
	}
}

func TestExtremeRatesWork(t *testing.T) {
	keys := numbered("in", 300)
	for name, newFilter := range makers {
		for _, rate := range []float64{0.999999, 0.5, 1e-12} {
			f := newFilter(keys, rate)
			if err := f.UnmarshalBinary(must(f.MarshalBinary())); err != nil || countFound(f, keys) != len(keys) {
				t.Errorf("%s at %v lost a key (error %v)", name, rate, err)
			}
		}
	}
}

func growingFilters(n uint64, rate float64) map[string]growing {
	return map[string]growing{"bloom": must(New(n, rate)), "classic": must(NewClassic(n, rate))}
}

func TestEstimatesFollowTheContents(t *testing.T) {
	absent := numbered("out", 200_000)
	for name, f := range growingFilters(20_000, 0.01) {
		for _, n := range []int{0, 100, 10_000, 20_000, 60_000} {
			filled(f, numbered("in", n)) // adds the earlier keys again
			if got := f.EstimatedCount(); math.Abs(float64(got)-float64(n)) > 0.02*float64(n) {
				t.Errorf("%s of %d keys: estimated %d", name, n, got)
			}
			checkHits(t, countFound(f, absent), len(absent), f.FalsePositiveRate())
		}
		if f.Clear(); f.EstimatedCount() != 0 || f.MayContainString("in1") {
			t.Errorf("%s is not empty after Clear", name)
		}
	}
	for name, f := range growingFilters(1, 0.01) {
		if filled(f, absent); f.FalsePositiveRate() != 1 || f.EstimatedCount() > 1000 {
			t.Errorf("full %s: rate %v, count %d", name, f.FalsePositiveRate(), f.EstimatedCount())
		}
	}
}

func TestTestAndAddAnswersForThePast(t *testing.T) {
	for name, f := range growingFilters(100, 0.2) {
		for _, key := range slices.Repeat(append(numbered("in", 300), nil), 2) {
			if before := f.MayContain(key); f.TestAndAddString(string(key)) != before || !f.MayContain(key) {
				t.Fatalf("%s: wrong about %q", name, key)
			}
		}
	}
}

func TestKeysAreNotCopied(t *testing.T) {
	const key = "a key too long for the compiler's own small buffer on the stack"
	for name, f := range growingFilters(100, 0.01) {
		if n := testing.AllocsPerRun(10, func() {
			f.AddString(key)
			f.TestAndAddString(key)
			f.MayContainString(key)
		}); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
	f, keys, found := must(New(100, 0.01)), numbered("in", 300), make([]bool, 300)
	if n := testing.AllocsPerRun(10, func() { f.AddMany(keys); f.MayContainMany(found[:0], keys) }); n != 0 {
		t.Errorf("batches: %v allocations", n)
	}
}

func checkUnion[F interface {
	growing
	Union(F) error
	Clone() F
}](t *testing.T, create func(uint64, float64) (F, error)) {
	keys := numbered("in", 1000)
	left, right := filled(must(create(1000, 0.01)), keys[:600]), filled(must(create(1000, 0.01)), keys[400:])
	union := left.Clone()
	if err := union.Union(right); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(must(union.MarshalBinary()), must(filled(must(create(1000, 0.01)), keys).MarshalBinary())) {
		t.Errorf("%T: the union differs from a filter of all the keys", union)
	}
	if countFound(left, keys) == len(keys) {
		t.Errorf("%T: a clone shares its bits", union)
	}
	checkIs(t, union.Union(must(create(2000, 0.01))), ErrInvalid)
	checkIs(t, must(create(1, 0.1)).Union(must(create(1, 0.001))), ErrInvalid) // the same size
}

func TestUnionEqualsAddingBoth(t *testing.T) {
	checkUnion(t, New)
	checkUnion(t, NewClassic)
}

func TestBatchesAgreeWithSingleCalls(t *testing.T) {
	keys := numbered("in", 1003)
	for _, rate := range []float64{0.3, 0.01, 1e-6} {
		f := must(New(500, rate))
		f.AddMany(keys[:500])
		if !slices.Equal(f.array, filled(must(New(500, rate)), keys[:500]).array) {
			t.Error("AddMany differs from Add")
		}
		for _, n := range []int{0, 1, 8, 129, len(keys)} {
			want := []bool{false}
			for _, key := range keys[len(keys)-n:] {
				want = append(want, f.MayContain(key))
			}
			if got := f.MayContainMany([]bool{false}, keys[len(keys)-n:]); !slices.Equal(got, want) {
				t.Errorf("rate %v: a batch of %d differs", rate, n)
			}
		}
	}
}

func TestClassicSetsExactlyItsLocations(t *testing.T) {
	c, key := must(NewClassicMK(100, 3)), []byte("key")
	c.Add(key)
	for i := range uint64(200) {
		if c.Bit(i) != slices.Contains(c.Locations(key), i) {
			t.Errorf("bit %d is %v, with locations %v", i, c.Bit(i), c.Locations(key))
		}
	}
}

func TestRibbonIgnoresOrderAndRepeats(t *testing.T) {
	keys := numbered("in", 10_000)
	var hashes []Hash
	for _, key := range slices.Backward(slices.Repeat(keys, 2)) {
		hashes = append(hashes, SumString(string(key)))
	}
	given := slices.Clone(hashes)
	if !slices.Equal(must(NewRibbon(keys, 0.01)).body, must(NewRibbonFromHashes(hashes, 0.01)).body) {
		t.Error("the filters differ")
	}
	if !slices.Equal(given, hashes) {
		t.Error("the caller's hashes were changed")
	}
}

func TestZeroFiltersDenyNothing(t *testing.T) {
	for _, f := range []stored{new(Bloom), new(Classic), new(Ribbon)} {
		if g, ok := f.(growing); ok {
			if g.AddString("key"); g.FalsePositiveRate() != 1 || g.EstimatedCount() != 0 {
				t.Errorf("%T: rate %v, count %d", g, g.FalsePositiveRate(), g.EstimatedCount())
			}
		}
		if !f.MayContainString("key") {
			t.Errorf("%T denied a key", f)
		}
		_, err := f.MarshalBinary()
		checkIs(t, err, ErrInvalid)
	}
	if found := new(Bloom).MayContainMany(nil, numbered("in", 2)); !slices.Equal(found, []bool{true, true}) {
		t.Errorf("a batch gave %v", found)
	}
	if !new(Doorkeeper).Seen(nil) {
		t.Error("a Doorkeeper denied a key")
	}
	checkIs(t, new(Classic).WriteGuava(io.Discard), ErrInvalid)
}
