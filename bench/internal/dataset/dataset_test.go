package dataset

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"

	"github.com/golang/snappy"
)

func mustSet(t testing.TB, spec Spec) *Set {
	t.Helper()
	s, err := New(spec)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestKeysSortByRankAndShareTheirPrefixGroups(t *testing.T) {
	for shape := range layouts {
		s := mustSet(t, Spec{Keys: 200_000, KeyShape: shape, ValueKind: Half})
		a, b := s.NewKeyMaker(), s.NewKeyMaker()
		for rank := 1; rank < s.Keys; rank++ {
			before, key := a.Key(s.Loaded(rank-1)), b.Key(s.Loaded(rank))
			if bytes.Compare(before, key) >= 0 {
				t.Fatalf("%s: %q is not before %q", shape, before, key)
			}
			n, from, _ := s.PrefixGroup(rank)
			_, _, to := s.PrefixGroup(rank - 1)
			if shared := bytes.Equal(before[:n], key[:n]); shared != (from < rank) || shared != (to > rank) {
				t.Fatalf("%s: rank %d has the wrong prefix group", shape, rank)
			}
		}
	}
}

func TestShuffleIsAPermutation(t *testing.T) {
	for _, n := range []int{1, 2, 100, 1024, 1025} {
		seen := map[int]bool{}
		for i := range n {
			if x := Shuffle(i, n, 3); x >= 0 && x < n {
				seen[x] = true
			}
		}
		if len(seen) != n {
			t.Errorf("%d distinct numbers of %d", len(seen), n)
		}
	}
}

func TestAnyChangedByteFailsTheCheck(t *testing.T) {
	for size, kind := range map[int]ValueKind{100: Half, 150: Incompressible, 160: JSON, 1000: Half} {
		s := mustSet(t, Spec{Keys: 100, KeyShape: Random, ValueKind: kind, ValueBytes: size})
		value := s.AppendValue(nil, 7, 1)
		if !s.IsValue(value, 7, 1) || s.IsValue(value, 7, 2) || s.IsValue(value, 8, 1) || s.IsValue(value[:20], 7, 1) {
			t.Errorf("%s: the check confuses values", kind)
		}
		if kind == JSON && !json.Valid(value) {
			t.Errorf("not JSON: %s", value)
		}
		for i := range value {
			value[i]++
			if s.IsValue(value, 7, 1) {
				t.Errorf("%s: byte %d is not checked", kind, i)
			}
			value[i]--
		}
	}
}

func TestValuesCompressAsNamed(t *testing.T) {
	for kind, want := range map[ValueKind]float64{Half: 0.55, Incompressible: 1} {
		s := mustSet(t, Spec{Keys: 100, KeyShape: Random, ValueKind: kind, ValueBytes: 100})
		var block []byte
		for rank := range 40 {
			block = s.AppendValue(block, s.Loaded(rank), 0)
		}
		if got := float64(len(snappy.Encode(nil, block))) / float64(len(block)); math.Abs(got-want) > 0.1 {
			t.Errorf("%s compresses to %.2f, want about %.2f", kind, got, want)
		}
	}
}

func TestZipfFollowsItsLaw(t *testing.T) {
	const items, draws = 100_000, 1_000_000
	z, r := NewZipf(items), NewRand(1)
	counts := make([]float64, items)
	for range draws {
		counts[z.Draw(&r)]++
	}
	var total, want, got float64
	for k := range items {
		total += math.Pow(float64(k+1), -0.99)
	}
	for k := range items {
		want += math.Pow(float64(k+1), -0.99) / total
		got += counts[k] / draws
		if math.Abs(got-want) > 0.005 {
			t.Fatalf("the first %d items got %.4f of the draws, want %.4f", k+1, got, want)
		}
	}
}

// BenchmarkHarness is what the harness adds to a read: a draw, a key and a check.
func BenchmarkHarness(b *testing.B) {
	for _, spec := range []Spec{
		{Keys: 5e6, KeyShape: Random, ValueKind: Half, ValueBytes: 100},
		{Keys: 5e6, KeyShape: LongPrefix, ValueKind: JSON, ValueBytes: 160},
	} {
		b.Run(string(spec.KeyShape), func(b *testing.B) {
			s, r := mustSet(b, spec), NewRand(1)
			keys := s.NewKeyMaker()
			var value []byte
			for b.Loop() {
				id := s.Loaded(s.LoadOrder(r.Below(s.Keys)))
				keys.Key(id)
				if value = s.AppendValue(value[:0], id, 0); !s.IsValue(value, id, 0) {
					b.Fatal("wrong value")
				}
			}
		})
	}
}
