package cache

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/siftkv/sift/internal/base"
)

// reader reads numbered blocks through a cache, as a table does.
type reader struct {
	*Cache
	t     *testing.T
	hints [256]Hints
}

func (r *reader) read(n int) (hit bool) {
	id, hint := BlockID{base.FileNum(n / 512), int64(n % 512)}, r.hints[n/512].For(n%512)
	want := bytes.Repeat(binary.LittleEndian.AppendUint32(nil, uint32(n)), 1+n*37%500)
	got, hit, admit := r.Get(id, hint, nil)
	if hit && !bytes.Equal(got, want) {
		r.t.Errorf("block %d has another's bytes", n)
	}
	if admit {
		r.Add(id, hint, want)
	}
	return hit
}

func (r *reader) hits(from, to int) (hits int) {
	for n := from; n < to; n++ {
		if r.read(n) {
			hits++
		}
	}
	return hits
}

func TestBlocksAreAdmittedOnTheSecondMissAndOutlastAScan(t *testing.T) {
	r := &reader{Cache: New(4 << 20), t: t}
	if first, second, third := r.hits(0, 100), r.hits(0, 100), r.hits(0, 100); first > 0 || second > 5 || third < 95 {
		t.Fatalf("%d, %d and %d hits", first, second, third)
	}
	r.hits(100, 10_000)
	if hits := r.hits(0, 100); hits < 90 {
		t.Errorf("%d hits after a scan", hits)
	}
}

func TestConcurrentReadsGetTheirOwnBlocksWithinTheBudget(t *testing.T) {
	const budget = 2 << 20
	r := &reader{Cache: New(budget), t: t}
	var wg sync.WaitGroup
	for seed := range uint64(4) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for i := range 5000 {
				n := random.IntN(6000)
				for range 3 {
					r.read(n)
				}
				if i%500 == 0 {
					r.SetMemtableBytes(random.Int64N(budget))
				}
			}
		})
	}
	wg.Wait()
	r.SetMemtableBytes(budget / 2)
	if u := r.Usage(); u.DataBytes > budget/2 || u.Admitted == 0 {
		t.Errorf("%+v", u)
	}
}

func TestBlocksGiveWayToSlotsAndSlotsToMemtables(t *testing.T) {
	const budget, slotBytes = 1 << 20, 400 << 10
	r := &reader{Cache: New(budget), t: t}
	for n := range 2000 {
		r.read(n)
		r.read(n)
	}
	var older, newer Slot[int]
	older.Keep(r.Cache, new(int), slotBytes)
	newer.Keep(r.Cache, new(int), slotBytes)
	if u := r.Usage(); older.Load() == nil || u.DataBytes+u.ResidentBytes > budget {
		t.Fatalf("%+v", u)
	}
	if r.SetMemtableBytes(budget / 2); older.Load() != nil || newer.Load() == nil {
		t.Error("the older slot was not the one to go")
	}
	older.Drop(r.Cache)
	if newer.Drop(r.Cache); r.Usage().ResidentBytes != 0 || r.Admits(budget) || !r.Admits(slotBytes) {
		t.Errorf("%+v", r.Usage())
	}
}

func TestSegmentsTakeOnlySpareMemoryAndOnlyWhileTheStoreFits(t *testing.T) {
	const budget, slotBytes = 1 << 20, 300 << 10
	c := New(budget)
	var index, extra Slot[int]
	var segments [2]Slot[int]
	if c.SetStoreBytes(budget); c.Fits(2) {
		t.Error("a store that is larger than the budget may keep segments")
	}
	index.Keep(c, new(int), slotBytes)
	for _, s := range []*Slot[int]{&segments[0], &segments[1], &extra} {
		s.KeepSpare(c, new(int), slotBytes, 10, 1)
	}
	if u := c.Usage(); segments[0].Load() == nil || extra.Load() != nil || u.Admitted != 20 {
		t.Fatalf("%+v", u)
	}
	if c.SetMemtableBytes(slotBytes); index.Load() == nil || segments[0].Load() != nil || segments[1].Load() == nil {
		t.Error("the older segment was not the one to go")
	}
	if c.SetStoreBytes(2 * budget); index.Load() == nil || c.Usage().DataBytes != 0 {
		t.Errorf("after the store grew: %+v", c.Usage())
	}
}

func TestLoansStayWithinAnEighthOfTheBudget(t *testing.T) {
	c := New(800)
	first, second := c.Borrow(60), c.Borrow(60)
	if c.Repay(60); !first || second || !c.Borrow(100) {
		t.Errorf("the first two loans gave %v and %v", first, second)
	}
}
