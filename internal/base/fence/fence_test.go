package fence

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"github.com/siftkv/sift/internal/base/formattest"
)

func split(keys string) [][]byte { return bytes.Split([]byte(keys), []byte(",")) }

func TestLayout(t *testing.T) {
	formattest.Golden(t, Append(nil, split("k/a,k/bcdefghij"), []uint32{5, 6}), `
		02000000 02000000 02000000 6b2f # counts and prefix
		0100000000000061 05000000       # heads and values
		0868676665646362 06000000
		00000000 02000000 696a          # tails`)
}

// checkRanks compares a list of keys with a plain search, at and around each key and probe.
func checkRanks(t *testing.T, keys [][]byte, probes ...[]byte) {
	slices.SortFunc(keys, bytes.Compare)
	keys = slices.CompactFunc(keys, bytes.Equal)
	list := New(keys)
	for _, near := range append(probes, keys...) {
		for _, key := range [][]byte{near, near[:len(near)/2], near[:max(len(near)-1, 0)], append(slices.Clip(near), 0)} {
			want := sort.Search(len(keys), func(i int) bool { return bytes.Compare(keys[i], key) > 0 })
			if got := list.Rank(key); got != want {
				t.Fatalf("the rank of %q among %d keys is %d, want %d", key, len(keys), got, want)
			}
			want, _ = slices.BinarySearchFunc(keys, key, bytes.Compare)
			if got := list.RankBelow(key); got != want {
				t.Fatalf("%d of %d keys are below %q, want %d", got, len(keys), key, want)
			}
		}
	}
}

func TestRankIsThatOfAPlainSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{0, 1, 2, 19, 20, 21, 22, 43, 100, 700, 3000} {
		for _, stems := range []string{"", "shared", "a long stem,another long stem"} {
			keys := make([][]byte, n+10)
			for i := range keys {
				choices := split(stems)
				keys[i] = slices.Clone(choices[i%len(choices)])
				for range random.IntN(14) {
					keys[i] = append(keys[i], "\x00\x01\xff"[random.IntN(3)])
				}
			}
			checkRanks(t, keys[:n:n], keys[n:]...)
		}
	}
}

func TestParseTakesExactlyTheList(t *testing.T) {
	encoded := Append(nil, split("a,a very long key"), []uint32{7, 8})
	var list List
	for size := range encoded {
		if _, ok := list.Parse(encoded[:size]); ok {
			t.Errorf("%d bytes passed", size)
		}
	}
	if rest, ok := list.Parse(append(encoded, 9)); !ok || len(rest) != 1 || list.Len() != 2 || list.Value(1) != 8 {
		t.Errorf("got %v, with %x left", ok, rest)
	}
}

// The input serves as an encoded list, and again as keys to encode.
func FuzzList(f *testing.F) {
	f.Add(Append(nil, split("k/a,k/bcdefghij,k/bcdefghik"), nil), []byte("k/bcdefghij"))
	f.Add(Append(nil, bytes.Split([]byte("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"), nil), nil), []byte("M"))
	f.Add([]byte("a,b,long key one,long key two"), []byte("long key"))
	f.Fuzz(func(t *testing.T, data, key []byte) {
		formattest.BoundAllocation(t, len(data), 0, func() {
			var list List
			if _, ok := list.Parse(data); !ok {
				return
			}
			if rank := list.Rank(key); rank < 0 || rank > list.Len() {
				t.Fatalf("rank %d among %d keys", rank, list.Len())
			}
			for i := range list.Len() {
				list.Value(i)
			}
		})
		checkRanks(t, split(string(data)), key)
	})
}

// BenchmarkRank searches more lists than the cache holds, 32 at a time as GetMany does. It shows the
// gain from the summary, and from Prefetch.
func BenchmarkRank(b *testing.B) {
	keys := make([][]byte, 256)
	for i := range keys {
		keys[i] = binary.BigEndian.AppendUint64(nil, uint64(i)<<56)
	}
	lists := make([]List, 1<<15)
	for i := range lists {
		lists[i] = New(keys)
	}
	for name, prefetch := range map[string]bool{"Plain": false, "Prefetched": true} {
		b.Run(name, func(b *testing.B) {
			var picks [32]struct{ list, key int }
			for b.Loop() {
				for i := range picks {
					pick := &picks[i]
					if pick.list, pick.key = rand.IntN(len(lists)), rand.IntN(len(keys)); prefetch {
						lists[pick.list].Prefetch(keys[pick.key])
					}
				}
				for _, pick := range picks {
					lists[pick.list].Rank(keys[pick.key])
				}
			}
		})
	}
}
