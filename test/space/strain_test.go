package space

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func refused(err error) bool {
	return errors.Is(err, syscall.ENOSPC) && !errors.Is(err, sift.ErrFailed)
}

func TestStoreWithNoRoomForALogSurvivesIdlenessAndEveryCall(t *testing.T) {
	for name, prepare := range map[string]func(*store){
		"with writes to replay": func(*store) {},
		"with none":             func(s *store) { ok(s.t, s.WaitIdle(s.t.Context())) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				disk := faultfs.New()
				s := openSimulated(t, disk, unsynced, 500)
				s.fill(400)
				prepare(s)
				disk = s.crash(disk)
				ok(t, disk.RemoveAll("/store/sift.reserve"))
				squeeze(disk)
				s.start()
				time.Sleep(5 * time.Second)
				for _, err := range []error{s.delete(0), s.Compact(t.Context(), sift.Range{}), s.put(0)} {
					if !refused(err) {
						t.Errorf("got %v, want a full disk", err)
					}
				}
				disk.SetCapacity(-1)
				ok(t, s.Compact(t.Context(), sift.Range{}), s.delete(0), s.put(1), s.Close())
				s.start()
				s.check()
			})
		})
	}
}

func TestSmallDisksAndLargeValuesRecover(t *testing.T) {
	for _, c := range []struct{ disk, value int }{{mib, 100}, {2 * mib, 64 * kib}, {16 * mib, mib}, {24 * mib, 3 * mib}} {
		if testing.Short() && c.disk > 16*mib {
			continue
		}
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				disk := faultfs.New()
				disk.SetCapacity(int64(c.disk))
				s := openSimulated(t, disk, unsynced, c.value)
				n := s.putUntilFull(0)
				if s.liveBytes() < int64(c.disk/2) {
					t.Errorf("only %d bytes fit", s.liveBytes())
				}
				squeeze(disk)
				for i := 0; i < n; i += 2 {
					ok(t, s.delete(i))
				}
				s.recovers(max(n, 10))
			})
		})
	}
}

func TestALargePutGetsTheRoomThatDeadDataTakes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		disk.SetCapacity(16 * mib)
		s := openSimulated(t, disk, unsynced, 500)
		n := s.putUntilFull(0)
		s.deleteRange(0, n*9/10)
		ok(t, s.Put([]byte("large"), make([]byte, 5*mib)), s.Delete([]byte("large")))
		s.check()
	})
}

func TestRefusedPutsDoNotEachReadTheStore(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		disk.SetCapacity(4 * mib)
		s := openSimulated(t, disk, unsynced, 500)
		n := s.putUntilFull(0)
		var logReads atomic.Int64 // Each search for dead data reads the logs once.
		disk.Inject(func(op faultfs.Op) faultfs.Fault {
			if op.Kind == faultfs.Open && strings.HasSuffix(op.Path, ".log") {
				logReads.Add(1)
			}
			return faultfs.Fault{}
		})
		const pairs = 300
		for i := range pairs {
			if err := errors.Join(s.delete(i*17%n), s.put(n+i)); err != nil && !refused(err) {
				t.Fatal(err)
			}
		}
		if logReads.Load() > pairs/10 {
			t.Errorf("%d deletes and puts read logs %d times", pairs, logReads.Load())
		}
		s.deleteRange(0, n/2)
		ok(t, s.put(0))
		s.check()
	})
}

func TestParallelSyncedWritersAndTransactionsCanDeleteOnAFullDisk(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		disk.SetCapacity(4 * mib)
		s := openSimulated(t, disk, sift.Options{}, 2000)
		n := s.putUntilFull(0)
		const writers = 8
		var all sync.WaitGroup
		for w := range writers {
			all.Go(func() {
				for i := w; i < n; i += writers {
					var err error
					if w%2 == 0 {
						err = s.Delete(key(i))
					} else {
						err = s.Update(t.Context(), func(txn *sift.Txn) error { return txn.Delete(key(i)) })
					}
					if err != nil {
						t.Errorf("a delete: %v", err)
						return
					}
					if err = s.Put(key(n+i%40), s.value(uint64(i))); err != nil && !refused(err) {
						t.Errorf("a put: %v", err)
					}
				}
			})
		}
		all.Wait()
		clear(s.versions)
		s.deleteRange(n, 2*n)
		s.recovers(n)
	})
}

func TestProgramThatTakesAllFreedSpaceCostsNoData(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		disk.SetCapacity(3 * mib)
		s := openSimulated(t, disk, unsynced, 500)
		n := s.putUntilFull(0)
		for i := range n / 2 {
			squeeze(disk)
			if err := s.delete(2 * i); err != nil && !refused(err) {
				t.Fatal(err)
			}
		}
		s.check()
		disk.SetCapacity(6 * mib)
		s.recovers(n)
	})
}

func TestUnreadableTableDoesNotKeepADiskFull(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		disk.SetCapacity(4 * mib)
		s := openSimulated(t, disk, unsynced, 500)
		n := s.putUntilFull(0)
		ok(t, s.Close())
		s.start()
		tables := s.tables()
		disk.Inject(faultfs.On(tables[len(tables)/2].File, faultfs.Read).Fail(faultfs.Fault{Err: syscall.EIO}))
		squeeze(disk)
		deleteMost["keys at random"](s, n)
		for i := range n / 10 {
			ok(t, s.put(i))
		}
		disk.Inject(nil)
		s.check()
	})
}

func TestWritersAndCloseReturnWhenNoTableCanBeMerged(t *testing.T) {
	t.Parallel()
	disk := faultfs.New()
	s := openSimulated(t, disk, sift.Options{NoSync: true, MemtableBytes: 8 * kib}, 500)
	disk.Inject(faultfs.On("*.sst", faultfs.Read).Fail(faultfs.Fault{Err: syscall.EIO}))
	var err error
	for i := 0; err == nil; i++ {
		err = s.put(i * 7 % 40)
	}
	if !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
	ok(t, s.Close())
	disk.Inject(nil)
	s.start()
	s.check()
}

func TestErrClearsInAnUnwrittenStoreOnceThereIsRoom(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk := faultfs.New()
		s := openSimulated(t, disk, unsynced, 500)
		s.fill(100)
		ok(t, s.Close())
		squeeze(disk)
		s.start()
		disk.SetCapacity(-1)
		s.recovers(0)
	})
}

func TestCancelledCallsDoNotWaitForAStalledWriter(t *testing.T) {
	t.Parallel()
	disk := faultfs.New()
	s := openSimulated(t, disk, sift.Options{NoSync: true, MemtableBytes: 8 * kib}, 16*kib)
	block, release := faultfs.On("*.sst", faultfs.Create).Block()
	disk.Inject(block)
	ok(t, s.put(0), s.put(1))
	stalled := make(chan error)
	go func() { stalled <- s.put(2) }()
	for _, call := range []func(context.Context) error{s.WaitIdle, func(ctx context.Context) error { return s.Compact(ctx, sift.Range{}) }} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if err := call(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		cancel()
	}
	release(faultfs.Fault{})
	ok(t, <-stalled)
}

func TestCloseEndsEveryCallOnADiskThatFillsAndEmpties(t *testing.T) {
	t.Parallel()
	for round := range 3 {
		disk := faultfs.New()
		disk.SetCapacity(mib)
		s := openSimulated(t, disk, sift.Options{MemtableBytes: 32 * kib}, 2000)
		var all sync.WaitGroup
		var writes atomic.Int64
		enough := make(chan struct{})
		for _, call := range []func(int) error{
			func(i int) error {
				if writes.Add(1) == int64(200*(round+1)) {
					close(enough)
				}
				return s.Put(key(i*7%600), s.value(uint64(i)))
			},
			func(i int) error { return s.Delete(key(i % 40)) },
			func(int) error { return s.Flush() },
			func(int) error { return s.WaitIdle(t.Context()) },
			func(i int) error { return s.Compact(t.Context(), sift.Range{Start: key(i % 600)}) },
		} {
			all.Go(func() {
				for i := 0; ; i++ {
					if err := call(i); errors.Is(err, sift.ErrClosed) {
						return
					} else if err != nil && !refused(err) {
						t.Error(err)
					}
					runtime.Gosched()
				}
			})
		}
		<-enough
		ok(t, s.Close())
		if all.Wait(); disk.OpenHandles() > 0 {
			t.Errorf("%d files are still open", disk.OpenHandles())
		}
		s.start()
		ok(t, s.Verify(t.Context()))
	}
}

// On a large disk the reserve is too small to flush with, or to rewrite a store's only table.
func TestDeleteAllFreesALargeDiskThatFilledAtOnce(t *testing.T) {
	for _, flush := range []bool{false, true} {
		t.Run(fmt.Sprint("flushed ", flush), func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				const n = 5000
				disk := faultfs.New()
				s := openSimulated(t, disk, unsynced, 500)
				if s.fill(n); flush {
					ok(t, s.WaitIdle(t.Context()))
				}
				squeeze(disk)
				for i := 0; i < n/2 && s.delete(2*i) == nil; i++ {
				}
				deleteMost["all"](s, n)
				s.recovers(n)
			})
		})
	}
}
