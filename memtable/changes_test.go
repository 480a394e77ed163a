package memtable

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
)

func TestChangesHoldEveryWriteAndCompareLittleElse(t *testing.T) {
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
		compared := 0
		for c := m.Clone().ChangesSince(older); c.more; {
			_, is := c.nextPages()
			compared += len(is)
		}
		got := changed(older, m.Clone())
		if len(got) != 1 || got[0].Kind != r.Kind || !bytes.Equal(got[0].Key, r.Key) || compared > 3*pageItems {
			t.Fatalf("a write of %s gave %v, after comparing %d keys", r.Key, got, compared)
		}
	}
}

func changed(older, newer *Memtable) (all []base.Record) {
	c := newer.ChangesSince(older)
	for records, _ := c.Next(); len(records) > 0; records, _ = c.Next() {
		all = append(all, records...)
	}
	return all
}

// nothingOlder makes every delete an erasure.
type nothingOlder struct{}

func (nothingOlder) MayHold([]byte, filter.Hash) bool { return false }

func TestChangesOverTheOlderCloneShowTheNewer(t *testing.T) {
	m, random := New(1<<20, 0), rand.New(rand.NewPCG(2, 0))
	keyOf := func(i int) []byte { return fmt.Appendf(nil, "%04d", i) }
	live := func(sources ...merge.Source) (entries []string) {
		var it merge.Iter
		it.Reset(sources)
		for r := it.Seek(base.Range{}, false); r != nil; r = it.Next() {
			if r.Kind == base.KindValue {
				entries = append(entries, string(r.Key)+string(r.Value))
			}
		}
		return entries
	}
	clones := []*Memtable{New(0, 0).Clone()}
	for round := range 60 {
		for range random.IntN(6000) >> random.IntN(8) {
			i := random.IntN(3000)
			r := base.Record{Kind: base.KindValue, Key: keyOf(i), Value: keyOf(round)}
			if n := random.IntN(400); n == 0 {
				r = base.RangeDelete(base.Range{Start: keyOf(i), End: keyOf(i + 200)})
			} else if n < 100 {
				r = base.Record{Kind: base.KindTombstone, Key: keyOf(i)}
			}
			m.Apply(m.Commit()+1, r.Append(nil, 0), []Older{nil, nothingOlder{}}[i%2])
		}
		older, newer := clones[random.IntN(len(clones))], m.Clone()
		var data []byte
		for _, deleted := range newer.ChangesSince(older).Deletes {
			data = new(base.RangeDelete(deleted)).Append(data, 0)
		}
		for _, r := range changed(older, newer) {
			data = r.Append(data, 0)
		}
		run := New(0, 0)
		run.Apply(1, data, nil)
		if !slices.Equal(live(&Source{table: run.Clone()}, &Source{table: older}), live(&Source{table: newer})) {
			t.Fatalf("round %d differs", round)
		}
		clones = append(clones, newer)
	}
}
