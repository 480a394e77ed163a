package write

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

var errDisk = errors.New("disk")

// rig is a pipeline whose surroundings note each call. The pipeline's turn guards them.
type rig struct {
	*Pipeline
	events  []string
	failing string // the event that fails
	failure error
	logs    int
}

func (r *rig) note(format string, args ...any) error {
	event := fmt.Sprintf(format, args...)
	if r.events = append(r.events, event); event == r.failing {
		return errDisk
	}
	return nil
}

type fakeLog struct {
	*rig
	id int
}

func (l fakeLog) Add(r wal.Record) error { return l.note("add %d/%d", r.Number, r.Synced) }
func (l fakeLog) Flush() error           { return l.note("flush") }
func (l fakeLog) Sync() error            { return l.note("sync log%d", l.id) }

func newRig(memtableBytes int64) *rig {
	r := new(rig)
	next := func(last base.Commit) Generation {
		r.logs++
		return Generation{fakeLog{r, r.logs}, memtable.New(memtableBytes, last)}
	}
	r.Pipeline = New(Config{
		MemtableBytes: memtableBytes,
		Rotate:        func(last base.Commit) (Generation, error) { return next(last), r.note("rotate") },
		Applied:       func(n base.Commit, _ []byte) { _ = r.note("applied %d", n) },
		Fail:          func(err error) error { r.failure = err; return err },
		Err:           func() error { return r.failure },
	}, next(0), 0)
	return r
}

func put(sync bool) *Write {
	var b batch.Batch
	_ = b.Put([]byte("k"), []byte("v"), time.Time{}) // It is within the limits.
	return &Write{Data: b.Data, Sync: sync}
}

func (r *rig) expect(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(r.events, ", "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// together commits writes as one group.
func (r *rig) together(writes ...*Write) {
	var wg sync.WaitGroup
	joined := func() (n int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.forming != nil {
			n = len(r.forming.writes)
		}
		return n
	}
	r.turn.Lock()
	for i, w := range writes {
		wg.Go(func() { _ = r.Commit(w) }) // The caller reads w.err.
		for joined() <= i {
			runtime.Gosched()
		}
	}
	r.turn.Unlock()
	wg.Wait()
}

func TestOrderOfDurableSteps(t *testing.T) {
	for name, c := range map[string]struct {
		memtableBytes int64
		writes        []*Write
		want          string
	}{
		"applied after the sync": {4096, []*Write{put(true), put(true)}, "add 1/0, sync log1, applied 1, add 2/1, sync log1, applied 2"},
		"Sync covers NoSync":     {4096, []*Write{put(false), {Sync: true}, {Sync: true}}, "add 1/0, flush, applied 1, sync log1"},
		"the older log first":    {1, []*Write{put(false), put(true)}, "add 1/0, flush, applied 1, rotate, add 2/0, sync log1, sync log2, applied 2"},
		"Sync needs no room":     {1, []*Write{put(false), {Sync: true}}, "add 1/0, flush, applied 1, sync log1"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(c.memtableBytes)
			for _, w := range c.writes {
				if err := r.Commit(w); err != nil {
					t.Fatal(err)
				}
			}
			r.expect(t, c.want)
		})
	}
}

func TestAGroupSharesASyncAndValidatesInLogOrder(t *testing.T) {
	r, loser := newRig(4096), put(true)
	loser.Valid = func(pending []*Write) bool { return len(pending) != 1 }
	r.together(put(true), loser, put(true))
	r.expect(t, "add 1/0, add 2/0, sync log1, applied 1, applied 2")
	if !errors.Is(loser.err, ErrConflict) || r.Last() != 2 {
		t.Errorf("the loser got %v, and the last commit is %d", loser.err, r.Last())
	}
}

func TestAFailedLogFailsItsGroupAndAllLaterWrites(t *testing.T) {
	for failing, want := range map[string]string{"add 2/0": "add 1/0, add 2/0", "sync log1": "add 1/0, add 2/0, sync log1"} {
		r, a, b := newRig(4096), put(true), put(true)
		r.failing = failing
		r.together(a, b)
		for i, err := range []error{a.err, b.err, r.Commit(put(false)), r.Seal()} {
			if !errors.Is(err, errDisk) {
				t.Errorf("%s fails: call %d got %v", failing, i, err)
			}
		}
		r.expect(t, want)
	}
}

func TestNoRoomRefusesAWriteWithoutFailingTheStore(t *testing.T) {
	r := newRig(1)
	r.failing = "rotate"
	if first, second := r.Commit(put(true)), r.Commit(put(true)); first != nil || !errors.Is(second, errDisk) {
		t.Fatalf("got %v and %v", first, second)
	}
	r.failing = ""
	if err := r.Commit(put(true)); err != nil || r.Last() != 2 {
		t.Errorf("got %v at commit %d", err, r.Last())
	}
}

func TestStopRefusesWritesAndStillSyncs(t *testing.T) {
	r := newRig(4096)
	before := errors.Join(r.Seal(), r.Commit(put(false)))
	r.Stop()
	if err := r.Commit(put(true)); before != nil || !errors.Is(err, base.ErrClosed) || r.SyncStopped() != nil {
		t.Errorf("got %v and %v", before, err)
	}
	r.expect(t, "add 1/0, flush, applied 1, sync log1")
}
