package merge_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
)

var errRead = errors.New("read failed")

// source hands out batches of random sizes, and overwrites each when it gives the next.
type source struct {
	keys, rest []string
	deletes    base.Ranges
	lent       []base.Record
	random     *rand.Rand
	failAt     int // the call of Next that fails, if positive
}

func (s *source) Seek(r base.Range, backward bool) {
	if s.rest = slices.DeleteFunc(slices.Clone(s.keys), func(k string) bool { return !r.Contains([]byte(k)) }); backward {
		slices.Reverse(s.rest)
	}
}

func (s *source) Next() ([]base.Record, error) {
	for _, r := range s.lent {
		clear(r.Key)
	}
	if s.failAt--; s.failAt == 0 {
		return nil, errRead
	}
	s.lent = nil
	for n := 1 + s.random.IntN(4); n > 0 && len(s.rest) > 0; n-- {
		s.lent, s.rest = append(s.lent, base.Record{Kind: base.KindValue, Key: []byte(s.rest[0])}), s.rest[1:]
	}
	return s.lent, nil
}

func (s *source) HasRangeDeletes() bool { return len(s.deletes) > 0 }

func (s *source) Deleted(key []byte) (base.Range, bool, error) {
	r, ok := s.deletes.Find(key)
	return r, ok, nil
}

// universe has keys whose first eight bytes tie, and the least and greatest such heads.
var universe = func() (keys []string) {
	for _, prefix := range []string{"", "\x00", "k", "kkkkkkkk", strings.Repeat("\xff", 8)} {
		for _, suffix := range []string{"", "\x00\x00", "a", "b", "b\x00", "\xff"} {
			keys = append(keys, prefix+suffix)
		}
	}
	slices.Sort(keys)
	return keys
}()

func randomRange(random *rand.Rand) (r base.Range) {
	i := random.IntN(len(universe))
	if r.Start = []byte(universe[i]); i+1 < len(universe) && random.IntN(4) > 0 {
		r.End = []byte(universe[i+1+random.IntN(len(universe)-i-1)])
	}
	return r
}

func model(sources []merge.Source, keys base.Range, backward bool) (want []string) {
	for _, key := range universe {
		for i, each := range sources {
			s := each.(*source)
			held := slices.Contains(s.keys, key)
			if held && keys.Contains([]byte(key)) {
				want = append(want, fmt.Sprintf("%q@%d", key, i))
			}
			if _, deleted := s.deletes.Find([]byte(key)); held || deleted {
				break
			}
		}
	}
	if backward {
		slices.Reverse(want)
	}
	return want
}

func TestWalksMatchAModelOrEndInAnError(t *testing.T) {
	var it merge.Iter
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		sources := make([]merge.Source, random.IntN(8))
		for i := range sources {
			s, odds := &source{random: random}, 2+random.IntN(6)
			s.keys = slices.DeleteFunc(slices.Clone(universe), func(string) bool { return random.IntN(odds) > 1 })
			for random.IntN(4) == 0 {
				s.deletes = base.Union(append(s.deletes, randomRange(random)))
			}
			if seed%4 == 0 {
				s.failAt = random.IntN(12)
			}
			sources[i] = s
		}
		it.Reset(sources)
		for range 4 {
			keys, backward := randomRange(random), random.IntN(2) == 0
			var got []string
			for r := it.Seek(keys, backward); r != nil; r = it.Next() {
				got = append(got, fmt.Sprintf("%q@%d", r.Key, it.Source()))
			}
			want := model(sources, keys, backward)
			if errors.Is(it.Err(), errRead) {
				want = want[:min(len(got), len(want))]
			}
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, %q, backward %v, error %v:\ngot  %v\nwant %v", seed, keys, backward, it.Err(), got, want)
			}
		}
	}
}

func TestSourceUnderAdjoiningRangeDeletesIsNotRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var it merge.Iter
	it.Reset([]merge.Source{
		&source{random: random, deletes: base.Ranges{{End: []byte("b")}}},
		&source{random: random, deletes: base.Ranges{{Start: []byte("b")}}},
		&source{random: random, keys: []string{"a", "c"}, failAt: 1},
	})
	if record := it.Seek(base.Range{}, false); record != nil || it.Err() != nil {
		t.Errorf("got %v and %v", record, it.Err())
	}
}
