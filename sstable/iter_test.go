package sstable

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
)

const longScanBudget = 64 << 20

func longScanRounds() int {
	if testing.Short() {
		return 3
	}
	return 12
}

// longTable is several times longScanBytes, and has some records that are larger than a chunk.
func longTable(t *testing.T) ([]base.Record, []byte) {
	random, records := rand.New(rand.NewPCG(5, 6)), alikeRecords(6*segmentKeys)
	for i := 100; i < len(records); i += 3000 {
		records[i].Value = noise(random, maxChunkBytes+i)
	}
	return records, write(t, testFormats[0], records)
}

// longScanReader's scans read ahead in parts, cache whole segments, or have room for only some of those.
func longScanReader(data []byte, mode int) *Reader {
	c := cache.New(longScanBudget)
	switch mode % 3 {
	case 0:
		c.AddFileBytes(2 * longScanBudget)
	case 2:
		c.SetMemtableBytes(longScanBudget - 2<<20)
	}
	return readerOf(data, c)
}

func TestConcurrentLongScansFindWhatWasWritten(t *testing.T) {
	want, data := longTable(t)
	random := rand.New(rand.NewPCG(7, 8))
	for i := range longScanRounds() {
		r := longScanReader(data, i)
		lo, hi := random.IntN(len(want)/4), len(want)-random.IntN(len(want)/4)
		t.Run("", func(t *testing.T) {
			for _, backward := range []bool{false, true} {
				t.Run("", func(t *testing.T) {
					t.Parallel()
					got, err := walk(r, base.Range{Start: testKey(2 * lo), End: testKey(2 * hi)}, backward)
					if err != nil || !slices.EqualFunc(got, want[lo:hi], sameRecord) {
						t.Errorf("records %d to %d gave %d, %v", lo, hi, len(got), err)
					}
				})
			}
		})
		if err := r.Close(); err != nil || r.cache.Usage().DataBytes > 0 || !r.cache.Borrow(longScanBudget/8) {
			t.Fatalf("memory is still held: %+v, %v", r.cache.Usage(), err)
		}
	}
}

func TestLongScansStopAtDamageAndNotBeforeTheirEnd(t *testing.T) {
	want, sound := longTable(t)
	random := rand.New(rand.NewPCG(9, 10))
	for i := range longScanRounds() {
		data := bytes.Clone(sound)
		data[len(data)/3+random.IntN(len(data)/3)] ^= 1
		r := longScanReader(data, i)
		before, forwardErr := walk(r, base.Range{}, false)
		after, backwardErr := walk(r, base.Range{}, true)
		if !errors.Is(forwardErr, base.ErrCorrupt) || !errors.Is(backwardErr, base.ErrCorrupt) ||
			!slices.EqualFunc(before, want[:len(before)], sameRecord) || !slices.EqualFunc(after, want[len(want)-len(after):], sameRecord) {
			t.Fatalf("walks gave %d records and %v, and %d and %v", len(before), forwardErr, len(after), backwardErr)
		}
		if missed := len(want) - len(before) - len(after); missed < 1 || missed > maxBlockRecords {
			t.Errorf("one damaged block hid %d records", missed)
		}
		if got, err := walk(r, base.Range{End: want[len(before)-1].Key}, false); err != nil || len(got) != len(before)-1 {
			t.Errorf("a walk that ends before the damage gave %d records, %v", len(got), err)
		}
		if err := r.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAbandonedScanRepaysItsMemory(t *testing.T) {
	_, data := longTable(t)
	r := longScanReader(data, 0)
	var it Iter
	for it.Seek(r, base.Range{}, false); len(it.jobs) == 0; {
		if records, err := it.Next(); len(records) == 0 {
			t.Fatal("no job ever started", err)
		}
	}
	if it.Seek(nil, base.Range{}, false); !r.cache.Borrow(longScanBudget / 8) {
		t.Error("a loan is outstanding")
	}
}

func TestLongScansLeaveMostBlocksToOtherGoroutines(t *testing.T) {
	_, data := longTable(t)
	for _, backward := range []bool{false, true} {
		var it Iter
		it.Seek(longScanReader(data, 0), base.Range{}, backward)
		calls := int64(0)
		for records, _ := it.Next(); len(records) > 0; records, _ = it.Next() {
			calls++
		}
		if it.Seek(nil, base.Range{}, false); it.BlocksRead == 0 || calls > it.BlocksRead/2 {
			t.Errorf("%d blocks took %d calls", it.BlocksRead, calls)
		}
	}
}

func TestWritingToLentRecordsChangesNoOtherRead(t *testing.T) {
	want, data := longTable(t)
	for mode := range 3 {
		r := longScanReader(data, mode)
		if mode == 1 && !cacheAll(r) {
			t.Fatal("the table was not cached")
		}
		var it Iter
		it.Seek(r, base.Range{}, false)
		for records, _ := it.Next(); len(records) > 0; records, _ = it.Next() {
			for _, record := range records {
				clear(record.Key)
				clear(record.Value)
			}
		}
		it.Seek(nil, base.Range{}, false)
		if got, err := walk(r, base.Range{}, false); err != nil || !slices.EqualFunc(got, want, sameRecord) {
			t.Errorf("mode %d: the second walk gave other records, %v", mode, err)
		}
	}
}
