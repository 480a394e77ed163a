package space

import (
	"errors"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func (s *store) tables() (all []sift.TableStats) {
	for _, run := range s.Stats().Runs {
		all = append(all, run.Tables...)
	}
	return all
}

func TestTablesGrowWithTheStoreWhateverTheBudget(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := openSimulated(t, faultfs.New(), sift.Options{NoSync: true, MemoryBytes: mib}, 1000)
		for i := range 25 * mib / 1000 {
			ok(t, s.put(i))
		}
		ok(t, s.WaitIdle(t.Context()))
		loaded := len(s.tables())
		ok(t, s.Compact(t.Context(), sift.Range{}))
		if compacted := len(s.tables()); loaded > 130 || compacted > 64 {
			t.Errorf("25 MiB are %d tables, and %d after Compact", loaded, compacted)
		}
	})
}

func TestMergesGoRoundADamagedTable(t *testing.T) {
	for name, n := range map[string]int{"one of many": 4000, "the only one": 25} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				const memtableBytes = 128 * kib
				disk := faultfs.New()
				s := openSimulated(t, disk, sift.Options{NoSync: true, MemtableBytes: memtableBytes}, 200)
				s.fill(n)
				ok(t, s.Compact(t.Context(), sift.Range{}))
				tables := s.tables()
				ok(t, s.Close())
				path := "/store/" + tables[len(tables)/2].File
				data := disk.Files()[path]
				data[len(data)/2] ^= 1
				ok(t, disk.Overwrite(path, data))
				s.start()

				peak, total := int64(0), 20*mib
				if testing.Short() {
					total /= 4
				}
				for written := 0; written < total; written += n * s.valueBytes {
					s.fill(n)
					time.Sleep(time.Duration(n) * 100 * time.Microsecond)
					peak = max(peak, s.Stats().Disk.TableBytes)
				}
				if most := 4*s.liveBytes() + 2*memtableBytes; peak > most || !errors.Is(s.Err(), sift.ErrCorrupt) {
					t.Errorf("tables took %d bytes, want at most %d, and Err is %v", peak, most, s.Err())
				}
				s.deleteRange(0, n)
				ok(t, s.Compact(t.Context(), sift.Range{}), s.Err())
			})
		})
	}
}
