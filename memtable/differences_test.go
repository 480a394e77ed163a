package memtable

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/siftkv/sift/internal/base"
)

func TestDifferencesHoldEveryChangeAndLittleElse(t *testing.T) {
	const n = 20_000
	m, random, commit := New(1<<20, 0), rand.New(rand.NewPCG(1, 0)), base.Commit(0)
	keyOf := func(i int) []byte { return fmt.Appendf(nil, "%06d", i) }
	apply := func(r base.Record) {
		commit++
		m.Apply(commit, r.Append(nil, 0), nil)
	}
	for _, i := range random.Perm(n) {
		m.Clone() // A memtable that is being read keeps no backlog.
		apply(base.Record{Kind: base.KindValue, Key: keyOf(i)})
	}
	for range 100 {
		older, i := m.Clone(), random.IntN(n)
		r := base.Record{Kind: []base.Kind{base.KindValue, base.KindTombstone}[i%2], Key: keyOf(i)}
		apply(r)
		ranges, covered := Differences(older, m.Clone()), 0
		for j := 0; j < n; j += 10 {
			if _, ok := ranges.Find(keyOf(j)); ok {
				covered += 10
			}
		}
		if _, ok := ranges.Find(r.Key); !ok || covered > 3*pageItems {
			t.Fatalf("a write of %s gave %q", r.Key, ranges)
		}
	}
}
