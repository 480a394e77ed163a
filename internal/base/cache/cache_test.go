package cache

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

const slotBytes = 1000

// table is some slots of one priority, each of which costs slotBytes.
type table struct {
	*Cache
	priority Priority
	slots    [100]Slot[int]
}

func (t *table) read(i int) {
	if s := &t.slots[i]; s.Load() == nil && s.Admits(t.Cache, t.priority, slotBytes-bookkeepingBytes, 1) {
		t.Admitted.Add(1)
		s.Put(t.Cache, t.priority, &i, slotBytes-bookkeepingBytes)
	}
}

func (t *table) readAll(from, to int) {
	for i := from; i < to; i++ {
		t.read(i)
	}
}

// filled counts without marking anything as used.
func (t *table) filled(from, to int) (n int) {
	for i := from; i < to; i++ {
		if t.slots[i].value.Load() != nil {
			n++
		}
	}
	return n
}

func TestEvenReadsOfMoreThanFitsDisplaceNothing(t *testing.T) {
	s, random := &table{Cache: New(10 * slotBytes)}, rand.New(rand.NewPCG(1, 2))
	for range 500 {
		s.readAll(0, 100)
	}
	for range 50_000 {
		s.read(random.IntN(100))
	}
	if u := s.Usage(); u.Admitted != 10 || u.IndexBytes != 10*slotBytes {
		t.Errorf("%+v", u)
	}
}

func TestWhatIsReadOftenDisplacesWhatIsNoLongerRead(t *testing.T) {
	s := &table{Cache: New(10 * slotBytes)}
	s.readAll(0, 10)
	for range 10 * missesToDisplace {
		s.readAll(5, 15)
	}
	if filled, admitted := s.filled(5, 15), s.Usage().Admitted; filled != 10 || admitted != 15 {
		t.Errorf("%d of those in use are cached, after %d admissions", filled, admitted)
	}
}

func TestEvictionSparesWhatWasUsed(t *testing.T) {
	s := &table{Cache: New(10 * slotBytes)}
	s.readAll(0, 10)
	s.readAll(0, 3)
	if s.SetMemtableBytes(7 * slotBytes); s.filled(0, 3) != 3 || s.filled(3, 10) != 0 {
		t.Errorf("%d used and %d unused slots are left", s.filled(0, 3), s.filled(3, 10))
	}
}

func TestEachPriorityGivesWayToThoseAboveIt(t *testing.T) {
	c := New(10 * slotBytes)
	segments, hot, metadata := &table{Cache: c, priority: Segments}, &table{Cache: c, priority: HotRecords}, &table{Cache: c}
	check := func(want [3]int) {
		t.Helper()
		for range 3 * missesToDisplace {
			segments.readAll(0, 10)
		}
		if got := [3]int{metadata.filled(0, 10), hot.filled(0, 10), segments.filled(0, 10)}; got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	check([3]int{0, 0, 10})
	hot.readAll(0, 4)
	metadata.readAll(0, 4)
	check([3]int{4, 4, 2})
	c.SetMemtableBytes(5 * slotBytes)
	check([3]int{4, 1, 0})
	c.SetMemtableBytes(8 * slotBytes)
	check([3]int{2, 0, 0})
}

func TestMemtablesOfStoresThatShareABudgetAddUp(t *testing.T) {
	first := New(1000)
	second := first.Share()
	first.SetMemtableBytes(300)
	second.SetMemtableBytes(500)
	first.SetMemtableBytes(100)
	both := first.Room(Metadata)
	if second.SetMemtableBytes(0); both != 400 || first.Room(Metadata) != 900 {
		t.Errorf("there was room for %d bytes, and then %d", both, first.Room(Metadata))
	}
}

func TestHeldMemtablesAreChargedBeyondWhatIsSetAside(t *testing.T) {
	c := New(1000)
	c.SetMemtableBytes(500)
	c.Hold(Memtables{ActiveBytes: 200, PinnedBytes: 100})
	if c.Room(Metadata) != 500 || c.PinsTooMuch() {
		t.Errorf("within what is set aside, there is room for %d", c.Room(Metadata))
	}
	c.Hold(Memtables{ActiveBytes: 200, SealedBytes: 200, PinnedBytes: 300})
	if c.Room(Metadata) != 300 || !c.Share().PinsTooMuch() {
		t.Errorf("beyond it, there is room for %d", c.Room(Metadata))
	}
}

func TestOnlyAnotherStoresUnusedMetadataGivesWayToData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := New(10 * slotBytes)
		other, own := &table{Cache: shared.Share()}, &table{Cache: shared.Share()}
		data := &table{Cache: own.Cache, priority: Segments}
		other.readAll(0, 8)
		own.readAll(0, 2)
		for range 10 * missesToDisplace {
			other.readAll(0, 3)
			data.readAll(0, 10)
			time.Sleep(time.Second / 10)
		}
		got := [4]int{other.filled(0, 3), other.filled(3, 8), own.filled(0, 2), data.filled(0, 10)}
		if want := [4]int{3, 0, 2, 5}; got != want || other.Usage().Admitted != 8 {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestKeysReadInALongCycleAreAllSeenToMissAgain(t *testing.T) {
	c, random := New(0), rand.New(rand.NewPCG(3, 4))
	waiting := make(map[uint64]bool)
	for range 50_000 {
		waiting[random.Uint64()] = true
	}
	for pass := range 100 { // Replacement is random, so the last few keys may take dozens.
		for hash := range waiting {
			if c.MissedLately(hash) {
				delete(waiting, hash)
			}
		}
		if pass == 0 && len(waiting) < 49_950 || pass == 99 && len(waiting) > 0 {
			t.Errorf("%d keys are waiting after pass %d", len(waiting), pass)
		}
	}
}

func TestLoansStayWithinAnEighthOfTheBudget(t *testing.T) {
	c := New(800)
	first, second := c.Borrow(60), c.Borrow(60)
	if c.Repay(60); !first || second || !c.Borrow(100) {
		t.Errorf("the first two loans gave %v and %v", first, second)
	}
}
