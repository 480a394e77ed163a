package space

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

var smallMemtables = sift.Options{NoSync: true, MemtableBytes: mib}

// filesLike returns the paths of a disk's files whose names match, oldest first.
func filesLike(disk *faultfs.FS, pattern string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(disk.Files())), func(file string) bool {
		matches, _ := path.Match(pattern, path.Base(file))
		return !matches
	})
}

func (s *store) wantValuesWithin(limit int64) {
	s.t.Helper()
	if disk := s.Stats().Disk; disk.ValueBytes > limit || disk.PinnedBytes > 0 {
		s.t.Errorf("want at most %d bytes of values: %+v", limit, disk)
	}
}

func TestLargeValuesThatAreOnlyAddedAreWrittenOnce(t *testing.T) {
	for _, size := range []int{4 * kib, 100 * kib, 3 * mib} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := openSimulated(t, faultfs.New(), smallMemtables, size)
				n := 12 * mib / size
				s.fill(n)
				s.scanOften(n, 20)
				time.Sleep(time.Hour)
				ok(t, s.Compact(t.Context(), sift.Range{}))
				if written := s.Stats().Writes.LogBytes + s.tableWrites(); written > s.liveBytes()*11/10 {
					t.Errorf("%d bytes were written for %d", written, s.liveBytes())
				}
				s.check()
			})
		})
	}
}

func TestSpaceOfLargeValuesComesBackUnasked(t *testing.T) {
	const n, size = 300, 20 * kib
	// Each leaves a tenth of the first values, spread over all their files.
	for name, kill := range map[string]func(s *store, i int) error{
		"deleted":       (*store).delete,
		"overwritten":   (*store).put,
		"range-deleted": func(s *store, i int) error { s.deleteRange(i, i+1); return nil },
		"expired":       func(s *store, i int) error { delete(s.versions, i); return nil },
	} {
		for _, smallKeys := range []int{0, 8000} { // which make the tables that refer to the files large and cold
			t.Run(fmt.Sprint(name, " among ", smallKeys), func(t *testing.T) {
				inBubble(t, func(t *testing.T) {
					s := openSimulated(t, faultfs.New(), smallMemtables, size)
					small, filler := func(i int) []byte { return fmt.Append(key(i%n), i) }, s.value(0)[:100]
					for i := range smallKeys {
						ok(t, s.Put(small(i), filler))
					}
					for i := range n {
						if name == "expired" && i%10 != 0 {
							ok(t, s.PutTTL(key(i), s.value(0), time.Hour))
						} else {
							ok(t, s.put(i))
						}
					}
					s.waitIdle()
					for i := range n {
						if i%10 != 0 {
							ok(t, kill(s, i))
						}
					}
					time.Sleep(2 * time.Hour)
					s.wantValuesWithin(s.liveBytes() * 5 / 4)
					for i := range smallKeys {
						ok(t, s.Delete(small(i)))
					}
					s.check()
				})
			})
		}
	}
}

func TestValueFilesStayFewWhenEachProcessPutsOneValue(t *testing.T) {
	for name, next := range map[string]func(int) int{
		"in order":  func(i int) int { return i },
		"at random": func(i int) int { return i * 7919 % 1000 },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				disk := faultfs.New()
				s, most := openSimulated(t, disk, sift.Options{}, 20*kib), 0
				for i := range 200 {
					ok(t, s.put(next(i)))
					if s.reopen(); i%10 == 9 {
						most = max(most, len(disk.Files()))
					}
				}
				if most > 80 {
					t.Errorf("there were %d files, and are %d: %d logs and %d tables", most, len(disk.Files()), len(filesLike(disk, "*.log")), len(s.tables()))
				}
				s.check()
			})
		})
	}
}

func TestFullDiskOfLargeValuesRecovers(t *testing.T) {
	for name, free := range deleteMost {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				disk := faultfs.New()
				disk.SetCapacity(6 * mib)
				s := openSimulated(t, disk, unsynced, 10*kib)
				n := s.putUntilFull(0)
				disk = s.crash(disk)
				squeeze(disk)
				s.start()
				free(s, n)
				s.recovers(n)
				ok(t, s.Verify(t.Context()))
			})
		})
	}
}

func TestOverwritesOfLargeValuesNeverFailOnASmallDisk(t *testing.T) {
	t.Parallel()
	disk := faultfs.New()
	disk.SetCapacity(16 * mib)
	s := openSimulated(t, disk, unsynced, 20*kib)
	for range 8 {
		s.fill(4 * mib / s.valueBytes)
	}
	s.check()
}

// spoil changes a byte of a key's value, in whichever file has it.
func (s *store) spoil(disk *faultfs.FS, i int) {
	for name, data := range disk.Files() {
		if at := bytes.Index(data, s.value(s.versions[i])[:64]); at >= 0 {
			data[at] ^= 1
			ok(s.t, disk.Overwrite(name, data))
		}
	}
	if _, err := s.Get(key(i)); !errors.Is(err, sift.ErrCorrupt) {
		s.t.Fatalf("a damaged value gave %v", err)
	}
}

func TestMergesGoRoundADamagedValue(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const n = 200
		disk := faultfs.New()
		s := openSimulated(t, disk, smallMemtables, 20*kib)
		ok(t, s.put(n))
		s.fill(n)
		s.waitIdle()
		s.spoil(disk, n)
		for range 5 {
			s.fill(n)
			time.Sleep(time.Second)
		}
		time.Sleep(10 * time.Minute)
		s.wantValuesWithin(s.liveBytes()*5/4 + mib)
		before := s.tableWrites()
		if time.Sleep(time.Hour); s.tableWrites() > before || !errors.Is(s.Err(), sift.ErrCorrupt) {
			t.Errorf("an idle store wrote %d bytes, and Err is %v", s.tableWrites()-before, s.Err())
		}
		ok(t, s.delete(n), s.Compact(t.Context(), sift.Range{}), s.Err(), s.Verify(t.Context()))
		s.check()
	})
}

// The memtable has only a handle, so a flush cannot mend the value. It must not lose the others.
func TestValueDamagedInItsLogStopsNoFlush(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		s := openSimulated(t, disk, sift.Options{}, 20*kib)
		s.fill(2)
		s.fill(3) // With so much dead, the flush would copy from the log.
		s.spoil(disk, 1)
		ok(t, s.Flush())
		s.reopen()
		if err := s.Verify(t.Context()); !errors.Is(err, sift.ErrCorrupt) {
			t.Errorf("Verify gave %v", err)
		}
		ok(t, s.delete(1), s.Compact(t.Context(), sift.Range{}), s.Verify(t.Context()))
		s.check()
	})
}
