package behaviour

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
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
	if size := s.estimate(everything); size.Keys != int64(len(entries)) || (stats.Disk.Bytes-size.DiskBytes)/kib != 0 {
		t.Errorf("the whole store is %+v, want %d keys in %d bytes", size, len(entries), stats.Disk.Bytes)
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
	each := func(write func(s *store, i int) error) func(*store) error {
		return func(s *store) (err error) {
			for i := range 2000 {
				err = errors.Join(err, write(s, i))
			}
			return err
		}
	}
	for name, c := range map[string]struct {
		change func(*store) error
		keys   int64 // where there were 2,000
	}{
		"deleted":       {each(func(s *store, i int) error { return s.Delete(key(i)) }), 0},
		"added":         {each(func(s *store, i int) error { return s.Put(absentKey(i), noise(-i, 40)) }), 4000},
		"overwritten":   {each(func(s *store, i int) error { return s.Put(key(i), noise(-i, 40)) }), 2000},
		"expired":       {each(func(s *store, i int) error { return s.PutTTL(key(i), noise(-i, 40), time.Second) }), 0},
		"range-deleted": {func(s *store) error { return s.DeleteRange(keyRange(500, 1500)) }, 1000},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := openIn(t, engine.Env{TableBytes: 32 * kib}, sift.Options{InMemory: true, Compaction: sift.Tiered})
				s.fill(ascending(6000), 40)
				s.compact(everything)
				ok(t, c.change(s))
				time.Sleep(time.Second)
				wantNear(t, "in the memtable", s.estimate(keyRange(0, 2000)).Keys, c.keys)
				s.flush()
				wantNear(t, "flushed", s.estimate(keyRange(0, 2000)).Keys, c.keys)
				wantNear(t, "untouched", s.estimate(keyRange(2000, 4000)).Keys, 2000)
				ok(t, s.DeleteAll())
				if size := s.estimate(everything); size.Keys != 0 {
					t.Errorf("after DeleteAll the estimate is %+v", size)
				}
			})
		})
	}
}

// Each history loads some of the keys, and then overwrites, adds, deletes and expires those of random ranges.
func TestEstimateIsCloseOnASettledStoreWhateverItsHistory(t *testing.T) {
	t.Parallel()
	const n = 24_000
	for seed := range uint64(size(24, 6)) {
		synctest.Test(t, func(t *testing.T) {
			random, live := seeded(seed), make([]bool, n)
			s := openIn(t, engine.Env{TableBytes: 256 * kib}, sift.Options{InMemory: true, Compaction: strategies[seed%3]})
			write := func(start, end int, share float64, lives bool, add func(b *sift.Batch, i int)) {
				var b sift.Batch
				for i := start; i < end; i++ {
					if random.Float64() < share {
						add(&b, i)
						live[i] = lives
					}
				}
				ok(t, s.Apply(&b))
			}
			put := func(valueBytes int, ttl time.Duration) func(*sift.Batch, int) {
				value := noise(valueBytes, valueBytes)
				if ttl == 0 {
					return func(b *sift.Batch, i int) { b.Put(key(i), value) }
				}
				return func(b *sift.Batch, i int) {
					b.PutEntry(sift.Entry{Key: key(i), Value: value, Expires: time.Now().Add(ttl)})
				}
			}
			for start := 0; start < n; start += n / 8 {
				write(start, start+n/8, []float64{0, 0.5, 1, 1}[random.IntN(4)], true, put(100, 0))
			}
			s.compact(everything)
			for range 4 {
				for range 3 {
					start, share := random.IntN(n-1500), []float64{0.3, 1}[random.IntN(2)]
					switch end := start + 500 + random.IntN(1000); random.IntN(8) {
					case 0:
						write(start, end, share, false, func(b *sift.Batch, i int) { b.Delete(key(i)) })
					case 1:
						ok(t, s.DeleteRange(keyRange(start, end)))
						clear(live[start:end])
					case 2:
						write(start, end, share, false, put(20, time.Second))
					case 3:
						write(start, end, share, true, put(20, time.Hour))
					default:
						write(start, end, share, true, put(random.IntN(60), 0))
					}
				}
				s.flush()
				time.Sleep(time.Second)
				s.waitIdle()
				var ids []int
				for i := range live {
					if live[i] {
						ids = append(ids, i)
					}
				}
				for _, want := range []int{1000, 5000} {
					for at := 0; at+want < len(ids); at += want / 2 {
						what := fmt.Sprintf("seed %d, keys %d to %d in %d runs", seed, ids[at], ids[at+want], len(s.Stats().Runs))
						wantNear(t, what, s.estimate(keyRange(ids[at], ids[at+want])).Keys, int64(want))
					}
				}
			}
		})
	}
}
