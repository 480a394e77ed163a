package behaviour

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/engine"
)

func (s *store) estimate(r sift.Range) sift.Size {
	s.t.Helper()
	size, err := s.Estimate(r)
	ok(s.t, err)
	return size
}

// wantNear allows 20%, or 200 if that is more.
func wantNear(t *testing.T, what string, got, want int64) {
	t.Helper()
	if math.Abs(float64(got-want)) > float64(max(want, 1000))/5 {
		t.Errorf("%s: the estimate is %d, want about %d", what, got, want)
	}
}

func TestEstimateIsCloseWhateverItsNeighboursHold(t *testing.T) {
	t.Parallel()
	s := openIn(t, engine.Env{TableBytes: mib}, unsynced)
	shapes := []struct{ keys, valueBytes int }{{1000, 0}, {3, 200 * kib}, {1000, 8}, {1000, 1100}, {9000, 20}, {1000, 300}, {1000, 1}}
	for i, shape := range shapes {
		for j := range shape.keys {
			ok(t, s.Put(fmt.Appendf(nil, "%d%s", i, noise(j, 8)), noise(j, shape.valueBytes)))
		}
	}
	s.compact(everything)
	entries := collect(t, s.Scan(everything), -1)
	s.reopen()
	for i, shape := range shapes {
		size := s.estimate(sift.Prefix(fmt.Append(nil, i)))
		wantNear(t, fmt.Sprint("keys of ", shape), size.Keys, int64(shape.keys))
		if perKey := size.DiskBytes / int64(shape.keys); perKey < int64(shape.valueBytes) || perKey > int64(shape.valueBytes+16)*6/5 {
			t.Errorf("%v takes %d bytes for each key", shape, perKey)
		}
	}
	for start := 0; start+1000 < len(entries); start += 7 {
		wantNear(t, fmt.Sprint("from entry ", start), s.estimate(sift.Range{Start: entries[start].Key, End: entries[start+1000].Key}).Keys, 1000)
	}
	stats := s.Stats()
	if size := s.estimate(everything); size != (sift.Size{Keys: int64(len(entries)), DiskBytes: stats.Disk.TableBytes}) {
		t.Errorf("the whole store is %+v, want %d keys in %d bytes", size, len(entries), stats.Disk.TableBytes)
	}
	for _, empty := range []sift.Range{span("9", ""), span("", "0"), span("4", "2")} {
		if size := s.estimate(empty); size != (sift.Size{}) {
			t.Errorf("%q is %+v", empty, size)
		}
	}
}

func TestEstimateReadsNoDataBlock(t *testing.T) {
	t.Parallel()
	s := open(t, unsynced)
	s.fill(ascending(3000), 100)
	s.compact(everything)
	table := s.tables()[0]
	ok(t, s.Close())
	path := filepath.Join(s.dir, table.File)
	data, err := os.ReadFile(path)
	ok(t, err)
	clear(data[100:300_000])
	ok(t, os.WriteFile(path, data, 0o600))
	s.start()
	s.fill(ascending(10), 100)
	wantError(t, "Get", errorOf(s.Get(key(1000))), sift.ErrCorrupt)
	wantNear(t, "keys", s.estimate(keyRange(0, 1000)).Keys, 1000)
}

func TestEstimateCountsOnlyLiveKeysBeforeAnyMerge(t *testing.T) {
	for _, flushed := range []bool{false, true} {
		t.Run(fmt.Sprint("flushed ", flushed), func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := openIn(t, engine.Env{TableBytes: 64 * kib}, sift.Options{NoSync: true, Compaction: sift.Tiered})
				s.fill(ascending(12_000), 40)
				s.compact(everything)
				each := func(start int, write func(i int) error) func() error {
					return func() (err error) {
						for i := start; i < start+2000; i++ {
							err = errors.Join(err, write(i))
						}
						return err
					}
				}
				steps := []struct {
					name string
					do   func() error
					keys int64 // among the step's own 2,000 ids
				}{
					{"deleted", each(0, func(i int) error { return s.Delete(key(i)) }), 0},
					{"overwritten", each(2000, func(i int) error { return s.Put(key(i), noise(-i, 40)) }), 2000},
					{"added", each(4000, func(i int) error { return s.Put(absentKey(i), noise(-i, 40)) }), 4000},
					{"half range-deleted", func() error { return s.DeleteRange(keyRange(6500, 7500)) }, 1000},
					{"expired", each(8000, func(i int) error { return s.PutTTL(key(i), noise(-i, 40), time.Second) }), 0},
					{"untouched", func() error { time.Sleep(time.Second); return nil }, 2000},
				}
				for _, step := range steps {
					if ok(t, step.do()); flushed {
						s.flush()
					}
				}
				for i, step := range steps {
					got := s.estimate(keyRange(2000*i, 2000*i+2000)).Keys
					// What a table overwrites is known only from a random sample.
					if sampled := flushed && (step.name == "overwritten" || step.name == "expired"); !sampled {
						wantNear(t, step.name, got, step.keys)
					} else if got > step.keys+1000 || got < step.keys-200 {
						t.Errorf("%s: the estimate is %d, want about %d", step.name, got, step.keys)
					}
				}
				ok(t, s.DeleteAll())
				if size := s.estimate(everything); size.Keys != 0 {
					t.Errorf("after DeleteAll the estimate is %+v", size)
				}
			})
		})
	}
}
