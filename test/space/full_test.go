package space

import (
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

var unsynced = sift.Options{NoSync: true}

// putUntilFull adds new keys until the store refuses one, and returns how many there then are.
func (s *store) putUntilFull(from int) int {
	s.t.Helper()
	for i := from; ; i++ {
		if err := s.put(i); err != nil {
			if !errors.Is(err, syscall.ENOSPC) || errors.Is(err, sift.ErrFailed) {
				s.t.Fatalf("a put on a full disk: %v", err)
			}
			return i
		}
	}
}

// recovers waits until the store is healthy, and then puts a tenth of n keys.
func (s *store) recovers(n int) {
	s.t.Helper()
	for waited := 0; s.Err() != nil; waited++ {
		if time.Sleep(100 * time.Millisecond); waited > 600 {
			s.t.Fatalf("after a minute: %v; %+v", s.Err(), s.Stats().Disk)
		}
	}
	for i := range n / 10 {
		ok(s.t, s.put(i))
	}
	s.check()
}

// deleteMost are ways to delete at least half of n keys.
var deleteMost = map[string]func(s *store, n int){
	"all":     func(s *store, _ int) { ok(s.t, s.DeleteAll()); clear(s.versions) },
	"a range": func(s *store, n int) { s.deleteRange(n/4, n*3/4) },
	"many ranges": func(s *store, n int) {
		for i := 0; i < n; i += 20 {
			s.deleteRange(i, i+12)
		}
	},
	"keys at random": func(s *store, n int) {
		for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(n)[:n*6/10] {
			ok(s.t, s.delete(i))
		}
	},
}

// someDeletes returns deleteMost, or in a short run only the i'th, counting round.
func someDeletes(i int) map[string]func(*store, int) {
	if !testing.Short() {
		return deleteMost
	}
	name := slices.Sorted(maps.Keys(deleteMost))[i%len(deleteMost)]
	return map[string]func(*store, int){name: deleteMost[name]}
}

// ways are how a store comes to be on a full disk. Each returns it open, with its number of keys.
var ways = map[string]func(t *testing.T, disk *faultfs.FS) (*store, int){
	"it fills the disk": func(t *testing.T, disk *faultfs.FS) (*store, int) {
		s := openSimulated(t, disk, unsynced, 500)
		return s, s.putUntilFull(0)
	},
	"it fills the disk, and is killed": func(t *testing.T, disk *faultfs.FS) (*store, int) {
		s := openSimulated(t, disk, unsynced, 500)
		n := s.putUntilFull(0)
		squeeze(s.crash(disk))
		s.start()
		return s, n
	},
	"another fills it": func(t *testing.T, disk *faultfs.FS) (*store, int) {
		s := openSimulated(t, disk, unsynced, 500)
		s.fill(4000)
		squeeze(disk)
		return s, s.putUntilFull(4000)
	},
	"another fills it after a close": func(t *testing.T, disk *faultfs.FS) (*store, int) {
		s := openSimulated(t, disk, unsynced, 500)
		s.fill(4000)
		for range 3 {
			ok(t, s.Close())
			squeeze(disk)
			s.start()
		}
		return s, 4000
	},
	"another fills it after a kill": func(t *testing.T, disk *faultfs.FS) (*store, int) {
		s := openSimulated(t, disk, unsynced, 500)
		s.fill(4000)
		for range 3 {
			disk = s.crash(disk)
			squeeze(disk)
			s.start()
		}
		return s, 4000
	},
	"it reaches a quota that the disk does not show": func(t *testing.T, disk *faultfs.FS) (*store, int) {
		disk.Inject(faultfs.On("store", faultfs.Stat).Fail(faultfs.Fault{Err: errors.ErrUnsupported}))
		s := openSimulated(t, disk, sift.Options{NoSync: true, MemtableBytes: 512 * kib}, 500)
		return s, s.putUntilFull(0)
	},
	"another fills a large disk bit by bit, soon after its last write": func(t *testing.T, disk *faultfs.FS) (*store, int) {
		disk.SetCapacity(-1)
		s := openSimulated(t, disk, unsynced, 500)
		s.fill(4000)
		time.Sleep(10 * time.Second)
		disk.SetCapacity(512 * mib)
		time.Sleep(2 * time.Second)
		squeeze(disk)
		return s, 4000
	},
	"another fills a large disk bit by bit, while it is only read": func(t *testing.T, disk *faultfs.FS) (*store, int) {
		disk.SetCapacity(-1)
		s := openSimulated(t, disk, unsynced, 500)
		s.fill(4000)
		time.Sleep(time.Hour)
		disk.SetCapacity(512 * mib)
		s.check()
		time.Sleep(time.Second)
		squeeze(disk)
		return s, 4000
	},
	"another fills a disk that was large": func(t *testing.T, disk *faultfs.FS) (*store, int) {
		disk.SetCapacity(-1)
		s := openSimulated(t, disk, sift.Options{NoSync: true, MemtableBytes: 512 * kib}, 500)
		s.fill(8000)
		ok(t, s.WaitIdle(t.Context()))
		squeeze(disk)
		return s, s.putUntilFull(8000)
	},
}

// squeeze leaves the disk with not one byte free.
func squeeze(disk *faultfs.FS) { disk.SetCapacity(disk.UsedBytes()) }

func TestStoreOnAFullDiskReadsTakesDeletesAndRecovers(t *testing.T) {
	for i, way := range slices.Sorted(maps.Keys(ways)) {
		for deletes, free := range someDeletes(i) {
			t.Run(way+"/"+deletes, func(t *testing.T) {
				inBubble(t, func(t *testing.T) {
					disk := faultfs.New()
					disk.SetCapacity(6 * mib)
					s, n := ways[way](t, disk)
					s.check()
					free(s, n)
					s.recovers(n)
					ok(t, s.Verify(t.Context()), s.Close())
					s.start()
					s.check()
				})
			})
		}
	}
}

func TestValuesAreRefusedOnlyWhenMostOfTheDiskIsLive(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		const capacity = 8 * mib
		disk := faultfs.New()
		disk.SetCapacity(capacity)
		s := openSimulated(t, disk, unsynced, 500)
		s.putUntilFull(0)
		if !errors.Is(s.Err(), syscall.ENOSPC) || s.liveBytes() < capacity*3/4 {
			t.Errorf("with %d live bytes of %d, Err is %v", s.liveBytes(), capacity, s.Err())
		}
		disk.SetCapacity(2 * capacity)
		s.recovers(len(s.versions))
	})
}

func TestExpiryEmptiesAFullDiskUnasked(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		disk.SetCapacity(4 * mib)
		s := openSimulated(t, disk, unsynced, 500)
		n := 0
		for ; s.PutTTL(key(n), s.value(uint64(n)), 30*time.Second) == nil; n++ {
		}
		time.Sleep(30 * time.Second)
		s.recovers(n)
	})
}

func TestStoreWithNoReserveOpensOnAFullDiskAndResumesWithAnyRoom(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		s := openSimulated(t, disk, unsynced, 500)
		s.fill(4000)
		disk = s.crash(disk)
		ok(t, disk.RemoveAll("/store/sift.reserve"))
		squeeze(disk)
		s.start()
		s.check()
		if err := s.delete(0); !errors.Is(err, syscall.ENOSPC) || errors.Is(err, sift.ErrFailed) {
			t.Fatalf("a delete with no room for a log: %v", err)
		}
		disk.SetCapacity(disk.UsedBytes() + 64*kib)
		deleteMost["all"](s, 4000)
		s.recovers(4000)
	})
}

func TestSnapshotHoldsAFullDiskOnlyUntilItIsClosed(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		disk.SetCapacity(4 * mib)
		s := openSimulated(t, disk, unsynced, 500)
		n := s.putUntilFull(0)
		snapshot, err := s.NewSnapshot()
		ok(t, err)
		deleteMost["many ranges"](s, n)
		time.Sleep(time.Minute)
		_, err = snapshot.Get(key(0))
		ok(t, err, snapshot.Close())
		s.recovers(n)
	})
}

// overwrite rewrites liveBytes of values many times at full speed, on a disk of four times that.
// No put may fail, and if the disk is large enough to steer in, it must never be full.
func overwrite(t *testing.T, dir string, opts sift.Options, liveBytes int) {
	var log bytes.Buffer
	opts.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	s := open(t, dir, opts, 1000)
	for range 8 {
		s.fill(liveBytes / s.valueBytes)
	}
	if ok(t, s.Close()); log.Len() > 0 && liveBytes >= 100*mib {
		t.Errorf("the store logged:\n%s", &log)
	}
	s.start()
	s.check()
}

func TestOverwritesNeverFailOnASmallDisk(t *testing.T) {
	t.Parallel()
	disk, opts := faultfs.New(), unsynced
	disk.SetCapacity(16 * mib)
	opts.SetEnv(engine.Env{FS: disk})
	overwrite(t, "/store", opts, 4*mib)
}
