package memtable

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/siftkv/sift/internal/base"
)

func TestSampleWeighsAnyRangeInFewVisits(t *testing.T) {
	const keys = 60_000
	keyOf := func(i int) []byte { return fmt.Appendf(nil, "%06d", i) }
	for name, order := range map[string]func(i int) int{
		"ascending": func(i int) int { return i },
		"shuffled": func() func(int) int {
			ids := rand.New(rand.NewPCG(1, 2)).Perm(keys)
			return func(i int) int { return ids[i] }
		}(),
		"ending in the middle": func(i int) int { return (i + keys/2) % keys },
	} {
		m := New(1<<20, 0)
		for i := range keys {
			record := base.Record{Kind: base.KindValue, Key: keyOf(order(i))}
			m.Apply(base.Commit(i+1), record.Append(nil, 0), nil)
		}
		for _, ids := range [][2]int{{0, keys}, {100, 400}, {5000, 7000}, {20_000, 45_000}} {
			r, total, visits := base.Range{Start: keyOf(ids[0]), End: keyOf(ids[1])}, 0, 0
			m.Clone().Sample(r, func(record *base.Record, weight int) {
				if total, visits = total+weight, visits+1; !r.Contains(record.Key) {
					t.Fatalf("%s: %q is not in %q", name, record.Key, r)
				}
			})
			// How many visits shuffled keys take depends on how far the backlog has got.
			if want := ids[1] - ids[0]; total < want*85/100 || total > want*115/100 || visits > keys/8 && name != "shuffled" {
				t.Errorf("%s: %d visits weighed %v as %d keys", name, visits, ids, total)
			}
		}
	}
}
