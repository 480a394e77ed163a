package durability

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// healthyRun opens a new store on a disk with no fault yet.
func healthyRun(t *testing.T) *run {
	r := adaptive.start(newDisk(t), func(*run, faultfs.Op) faultfs.Fault { return faultfs.Fault{} })
	t.Cleanup(r.abandon)
	must(t, r.open())
	return r
}

// writeUntilRefused returns the error of the first write that fails.
func (r *run) writeUntilRefused(write step) (err error) {
	for i := 0; i < 1000 && err == nil; i++ {
		err = r.do(write)
	}
	return err
}

func TestFailedFlushBacksOffAndResumesByItself(t *testing.T) {
	t.Parallel()
	inBubble(t, "full disk", func(t *testing.T) {
		r := healthyRun(t)
		var attempts, lastAttempt atomic.Int64
		tables := faultfs.On("*.sst", faultfs.Write)
		r.Inject(func(op faultfs.Op) faultfs.Fault {
			if !tables(op) {
				return faultfs.Fault{}
			}
			// The goroutines that share one attempt all write at the same simulated time.
			if now := time.Now().UnixNano(); lastAttempt.Swap(now) != now {
				attempts.Add(1)
			}
			return faultfs.Fault{Err: syscall.ENOSPC, Effect: faultfs.PartEffect}
		})
		err := r.writeUntilRefused((*run).write)
		wantError(t, "a write that would wait", err, syscall.ENOSPC)
		if errors.Is(err, sift.ErrFailed) {
			t.Fatalf("a failed flush has failed the store: %v", err)
		}
		files := len(r.Files())
		time.Sleep(10 * time.Minute)
		synctest.Wait()
		wantError(t, "Err", r.db.Err(), syscall.ENOSPC)
		wantState(t, r.db, r.current())
		if n := attempts.Load(); n < 2 || n > 100 || len(r.Files()) > files {
			t.Errorf("%d attempts in ten minutes, and %d files became %d", n, files, len(r.Files()))
		}

		r.Inject(nil)
		time.Sleep(time.Minute)
		must(t, r.db.Err(), r.write())
		r.crashPoint("once resumed").check(survivals(6, 0)...)
	})
}

// With no flush to rely on, Close must sync the logs themselves.
func TestCloseCoversUnsyncedWritesWhenItCannotFlush(t *testing.T) {
	t.Parallel()
	inBubble(t, "two logs", func(t *testing.T) {
		r := healthyRun(t)
		r.Inject(faultfs.On("*.sst", faultfs.Create).Fail(injected))
		wantError(t, "a write that would wait", r.writeUntilRefused((*run).writeNoSync), faultfs.ErrInjected)
		must(t, r.close())
		r.crashPoint("once closed").check(survivals(6, 0)...)
	})
}

// waitUntilStalled returns once both memtables are full, so that the next write waits for a flush.
func waitUntilStalled(db *sift.DB) {
	for db.Stats().Memory.MemtableBytes < 2*tiny.MemtableBytes {
		time.Sleep(time.Millisecond)
	}
}

// This test runs alone and on the real clock: writers queue on a mutex, which would stop
// a simulated one. A writer that never returns shows as a timeout.
func TestEveryStalledWriterReturns(t *testing.T) {
	const writers, writes = 8, 100
	for name, c := range map[string]struct {
		verdict faultfs.Fault
		close   bool
		want    error
	}{
		"unblocked": {},
		"failed":    {verdict: injected, want: faultfs.ErrInjected},
		"closed":    {close: true, want: sift.ErrClosed},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			db := d.open(tiny)
			block, release := faultfs.On("*.sst", faultfs.Write).Block()
			defer release(faultfs.Fault{})
			d.Inject(block)
			results, acked := make(chan error, writers), make(chan edit, writers*writes)
			for w := range writers {
				go func() {
					var err error
					for g, i := newGenerator(uint64(w), 0, 0, 100), 0; i < writes && err == nil; i++ {
						put := g.put(fmt.Sprint(w, "/", i))
						if err = apply(db, w%2 == 0, put); err == nil {
							acked <- put
						}
					}
					results <- err
				}()
			}
			waitUntilStalled(db)
			closed := make(chan error, 1)
			if c.close {
				go func() { closed <- db.Close() }()
			} else {
				release(c.verdict)
			}
			for range writers {
				wantError(t, "a stalled writer", <-results, c.want)
			}
			if release(faultfs.Fault{}); !c.close {
				closed <- db.Close()
			}
			must(t, <-closed)
			want := state{}
			for close(acked); len(acked) > 0; {
				put := <-acked
				want[put.key] = put.value
			}
			d.powerCut(faultfs.Survival{}).holds("once closed", want)
		})
	}
}

func TestRemovalThatWindowsRefusesIsRetried(t *testing.T) {
	t.Parallel()
	inBubble(t, "beside a reader", func(t *testing.T) {
		r := healthyRun(t)
		r.FollowWindowsRules()
		must(t, r.write(), r.write(), r.flush())
		held, old := r.paths("*.sst"), r.current()
		reader := r.disk.open(readOnly)
		must(t, r.db.DeleteAll(), r.db.Compact(context.Background(), sift.Range{}))
		time.Sleep(time.Minute)
		if left := r.paths("*.sst"); len(left) != len(held) || len(held) == 0 {
			t.Fatalf("the reader holds %q, and the directory %q", held, left)
		}
		wantState(t, reader, old)
		must(t, r.db.Err(), reader.Close())
		time.Sleep(time.Minute)
		if left := r.paths("*.sst"); len(left) > 0 {
			t.Errorf("%q were never removed", left)
		}
	})
}
