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

// longTable is several times longScanBytes, and has some records that are larger than a stretch.
func longTable(t *testing.T) ([]base.Record, []byte) {
	random, records := rand.New(rand.NewPCG(5, 6)), alikeRecords(6*segmentKeys)
	for i := 100; i < len(records); i += 3000 {
		records[i].Value = noise(random, pieceBytes+i)
	}
	return records, write(t, testFormats[0], records)
}

// longScanReader gives its scans the pipeline, unpacked segments, or room for only some of those.
func longScanReader(data []byte, mode int) *Reader {
	c := cache.New(longScanBudget)
	if mode%3 > 0 {
		c.SetStoreBytes(0)
		c.SetMemtableBytes(int64(mode%3-1) * (longScanBudget - 4<<20))
	}
	return readerOf(data, c)
}

func TestConcurrentLongScansFindWhatWasWritten(t *testing.T) {
	want, data := longTable(t)
	random := rand.New(rand.NewPCG(7, 8))
	for i := range 12 {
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
		if err := r.Close(); err != nil || r.cache.Usage().DataBytes > 256<<10 || !r.cache.Borrow(longScanBudget/8) {
			t.Fatalf("memory is still held: %+v, %v", r.cache.Usage(), err)
		}
	}
}

func TestLongScansStopAtDamageAndNotBeforeTheirEnd(t *testing.T) {
	want, sound := longTable(t)
	random := rand.New(rand.NewPCG(9, 10))
	for i := range 12 {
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
	for it.Seek(r, base.Range{}, false); it.pipeline.pending == 0; {
		if records, err := it.Next(); len(records) == 0 {
			t.Fatal("the pipeline never started", err)
		}
	}
	if it.Seek(nil, base.Range{}, false); !r.cache.Borrow(longScanBudget / 8) {
		t.Error("a loan is outstanding")
	}
}
