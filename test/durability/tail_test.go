package durability

import (
	"bytes"
	"fmt"
	"log/slog"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// reportOfOpen returns what an Open says of the logs, in Stats and in warnings.
func (d disk) reportOfOpen(opts sift.Options, want state) (sift.RecoveryStats, string) {
	var warnings bytes.Buffer
	opts.Logger = slog.New(slog.NewTextHandler(&warnings, &slog.HandlerOptions{Level: slog.LevelWarn}))
	db := d.open(opts)
	wantState(d.t, db, want)
	stats := db.Stats().Recovery
	must(d.t, db.Close())
	return stats, warnings.String()
}

func TestOpenTellsOfADroppedTail(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	states := history(t, d.open(roomy), newGenerator(1, 40, 6, 50), 3)
	log := d.log(0)
	start, end := log.last()
	if stats, warnings := d.killed().reportOfOpen(roomy, states[3]); stats != (sift.RecoveryStats{Batches: 3}) || warnings != "" {
		t.Errorf("of a sound log: %+v, %q", stats, warnings)
	}
	d = d.with(log.name, flipped(log.data, end-5, 1))
	for _, opts := range []sift.Options{readOnly, roomy} {
		stats, warnings := d.reportOfOpen(opts, states[2])
		if stats != (sift.RecoveryStats{Batches: 2, DroppedBytes: int64(end - start)}) ||
			!strings.Contains(warnings, path.Base(log.name)) || !strings.Contains(warnings, fmt.Sprint("bytes=", end-start)) {
			t.Errorf("with ReadOnly %v: %+v, %q", opts.ReadOnly, stats, warnings)
		}
	}
	if stats, warnings := d.reportOfOpen(roomy, states[2]); stats != (sift.RecoveryStats{}) || warnings != "" {
		t.Errorf("after the recovery: %+v, %q", stats, warnings)
	}
}

func TestWriteInProgressIsNoDroppedTail(t *testing.T) {
	t.Parallel()
	for _, closes := range []bool{false, true} {
		inBubble(t, fmt.Sprint("the writer closes=", closes), func(t *testing.T) {
			d := newDisk(t)
			opts := roomy
			opts.Compression = sift.NoCompression
			db := d.open(opts)
			want := fill(t, db, newGenerator(1, 40, 6, 50), state{}, 3)
			block, release := faultfs.On("*.log", faultfs.Write).Nth(1).Block() // A large value takes several.
			defer release(faultfs.Fault{})
			written := make(chan error, 1)
			d.Inject(func(op faultfs.Op) faultfs.Fault {
				if closes && op.Kind == faultfs.LockShared {
					release(faultfs.Fault{})
					must(t, <-written, db.Close())
				}
				return block(op)
			})
			go func() { written <- db.Put([]byte("large"), make([]byte, 300<<10)) }()
			time.Sleep(time.Millisecond)
			if stats, warnings := d.reportOfOpen(readOnly, want); stats.DroppedBytes > 0 || warnings != "" {
				t.Errorf("%+v, %q", stats, warnings)
			}
		})
	}
}

// A reader learns whether there is a writer by taking a shared lock for a moment.
func TestBriefSharedLockKeepsNoWriterOut(t *testing.T) {
	t.Parallel()
	inBubble(t, "closed", func(t *testing.T) {
		d := newDisk(t)
		must(t, d.open(tiny).Close())
		dir, err := d.OpenDir(d.dir)
		must(t, err, dir.LockShared())
		wantError(t, "under a lock that lasts", second(d.tryOpen(tiny)), sift.ErrLocked)
		time.AfterFunc(100*time.Millisecond, func() { _ = dir.Close() })
		d.holds("under a lock that ends", state{})
	})
}

// On Windows, a file that a writer is removing could refuse the reader's open.
func TestReadOnlyOpensBesideABusyWriter(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	db := openReal(t, dir, sift.Options{MemtableBytes: 256 << 10, NoSync: true})
	var acked atomic.Int64
	var stop atomic.Bool
	done, value := make(chan error), make([]byte, 40<<10)
	go func() {
		var err error
		for n := int64(1); err == nil && !stop.Load(); n++ {
			err = db.Put([]byte(countKey), fmt.Appendf(nil, "%09d%s", n, value))
			acked.Store(n)
		}
		done <- err
	}()
	defer func() { stop.Store(true); must(t, <-done) }()
	for range 200 / stride(10) {
		least := acked.Load()
		reader := openReal(t, dir, readOnly)
		got, err := reader.Get([]byte(countKey))
		if dropped := reader.Stats().Recovery.DroppedBytes; dropped > 0 || least > 0 && string(got) < fmt.Sprintf("%09d", least) {
			t.Fatalf("after write %d, a reader dropped %d bytes and got %.9q, %v", least, dropped, got, err)
		}
		must(t, reader.Close())
	}
}
