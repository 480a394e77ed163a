package write

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

var errDisk = errors.New("disk")

// rig is a pipeline whose surroundings note each call. The pipeline's turn guards them.
type rig struct {
	*Pipeline
	events   []string
	failing  string           // the event that fails
	cause    error            // with which it does
	refusals map[string]error // by batch
	active   *memtable.Memtable
	seen     base.Commit // by the last event
}

func (r *rig) note(format string, args ...any) error {
	r.noteApplied()
	event := fmt.Sprintf(format, args...)
	if r.events = append(r.events, event); event == r.failing {
		return r.cause
	}
	return nil
}

func (r *rig) noteApplied() {
	for r.seen < r.active.Commit() {
		r.seen++
		r.events = append(r.events, fmt.Sprint("applied ", r.seen))
	}
}

func (r *rig) Add(record wal.Record, _ bool) ([]byte, int64, error) {
	return record.Payload, 0, r.note("add %d/%d", record.Number, record.Synced)
}

func (r *rig) Flush() error { return r.note("flush") }
func (r *rig) Sync() error  { return r.note("sync") }

func newRig() *rig {
	r := &rig{active: memtable.New(4096, 0), cause: errDisk}
	r.Pipeline = New(Config{
		Log: r, Views: read.New(r.active, new(files.Tree), base.NewClock(nil)), Health: files.NewHealth(),
		Admit:     func(batch []byte) error { return r.refusals[string(batch)] },
		SyncBytes: 1 << 20,
	}, 0)
	return r
}

func put(sync bool) *Write {
	var b batch.Batch
	_ = b.Put([]byte("k"), []byte("v"), time.Time{}) // It is within the limits.
	return &Write{Batch: b, Sync: sync}
}

func (r *rig) expect(t *testing.T, want string) {
	t.Helper()
	r.noteApplied()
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
		writes []*Write
		want   string
	}{
		"applied after the sync": {[]*Write{put(true), put(true)}, "add 1/0, sync, applied 1, add 2/1, sync, applied 2"},
		"Sync covers NoSync":     {[]*Write{put(false), {Sync: true}, {Sync: true}}, "add 1/0, flush, applied 1, sync"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig()
			for _, w := range c.writes {
				if err := r.Commit(w); err != nil {
					t.Fatal(err)
				}
			}
			r.expect(t, c.want)
		})
	}
}

func TestAGroupSharesASyncUpToItsSize(t *testing.T) {
	r := newRig()
	r.config.SyncBytes = 2 * len(put(true).Data)
	r.together(put(true), put(true), put(true))
	r.expect(t, "add 1/0, add 2/0, sync, applied 1, applied 2, add 3/2, sync, applied 3")
}

func TestARefusalMakesStaleOnlyTheWritesThatMayRestOnIt(t *testing.T) {
	r, before, after := newRig(), put(true), put(true)
	r.refusals, before.Dependent, after.Dependent = map[string]error{"refused": errDisk}, true, true
	r.together(before, &Write{Batch: batch.Batch{Data: []byte("refused")}, Sync: true}, after, put(true))
	r.expect(t, "add 1/0, add 2/0, sync, applied 1, applied 2")
	if before.err != nil || !errors.Is(after.err, ErrStale) || r.Done() != 4 {
		t.Errorf("got %v before the refusal and %v after it, with %d writes done", before.err, after.err, r.Done())
	}
}

func TestChangedTellsOfCommitsAndSyncs(t *testing.T) {
	r := newRig()
	for i, step := range []struct {
		write         *Write
		last, durable base.Commit
	}{{put(false), 1, 0}, {&Write{Sync: true}, 1, 1}, {put(true), 2, 2}} {
		changed := r.Changed()
		err := r.Commit(step.write)
		if <-changed; err != nil || r.Last() != step.last || r.Durable() != step.durable {
			t.Errorf("step %d: %v, with commit %d applied and %d durable", i, err, r.Last(), r.Durable())
		}
	}
}

func TestAFailedLogFailsItsGroupAndAllLaterWrites(t *testing.T) {
	for failing, want := range map[string]string{"add 2/0": "add 1/0, add 2/0", "sync": "add 1/0, add 2/0, sync"} {
		r, a, b := newRig(), put(true), put(true)
		r.failing = failing
		r.together(a, b)
		for i, err := range []error{a.err, b.err, r.Commit(put(false))} {
			if !errors.Is(err, errDisk) {
				t.Errorf("%s fails: call %d got %v", failing, i, err)
			}
		}
		r.expect(t, want)
	}
}

func TestAWriteThatIsNotAdmittedLeavesItsGroupAlone(t *testing.T) {
	r, refused := newRig(), &Write{Batch: batch.Batch{Data: []byte("refused")}, Sync: true}
	r.refusals = map[string]error{"refused": errDisk}
	r.together(put(true), refused, put(true))
	r.expect(t, "add 1/0, add 2/0, sync, applied 1, applied 2")
	if !errors.Is(refused.err, errDisk) || r.config.Health.Err() != nil {
		t.Errorf("the write got %v, and the store %v", refused.err, r.config.Health.Err())
	}
}

func TestALogWithNoRoomRefusesAWriteWithoutFailingTheStore(t *testing.T) {
	r := newRig()
	r.failing, r.cause = "sync", wal.ErrNoRoom
	if err := r.Commit(put(true)); !errors.Is(err, wal.ErrNoRoom) || r.config.Health.Err() != nil {
		t.Fatalf("the write got %v, and the store %v", err, r.config.Health.Err())
	}
	r.failing = ""
	if err := r.Commit(put(true)); err != nil {
		t.Fatal(err)
	}
	r.expect(t, "add 1/0, sync, add 1/0, sync, applied 1")
}

func TestStopRefusesWrites(t *testing.T) {
	r := newRig()
	before := r.Commit(put(false))
	r.Stop()
	if err := r.Commit(put(true)); before != nil || !errors.Is(err, base.ErrClosed) {
		t.Errorf("got %v and %v", before, err)
	}
	r.expect(t, "add 1/0, flush, applied 1")
}

func TestWritesAreRefusedDuringAPauseAfterStop(t *testing.T) {
	r := newRig()
	r.Stop()
	for _, sync := range []bool{false, true} {
		if err := r.Pause(func() error { return r.Commit(put(sync)) }); !errors.Is(err, base.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

// A yield would wait about 10 ms for each busy goroutine of the program.
func TestASyncedWriteNeverYieldsItsProcessor(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var turns atomic.Int64
	var stop atomic.Bool
	var busy sync.WaitGroup
	defer busy.Wait()
	defer stop.Store(true)
	busy.Go(func() {
		for ; !stop.Load(); runtime.Gosched() {
			turns.Add(1)
		}
	})
	const writes = 100
	r, interrupted := newRig(), 0
	for range writes {
		r.together(put(true), put(true), put(true))
		before := turns.Load()
		if err := r.Commit(put(true)); err != nil {
			t.Fatal(err)
		}
		if turns.Load() > before {
			interrupted++
		}
	}
	if interrupted > writes/2 { // Go itself preempts a few.
		t.Errorf("another goroutine ran during %d of %d writes", interrupted, writes)
	}
}
