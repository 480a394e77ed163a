package encryption

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// workingKey returns the one key of the two that opens the store, which must hold want.
func (d disk) workingKey(what string, want model) []byte {
	d.t.Helper()
	works, refused := oldKey, newKey
	if _, err := d.read(home, oldKey); err != nil {
		works, refused = newKey, oldKey
	}
	wantOnly(d.t, what, second(sift.Open(home, d.options(refused))), sift.ErrKey)
	d.holds(home, works, want)
	ok(d.t, d.open(home, d.options(works)).Close())
	if left := d.named(".manifest", ".keys", ".partial"); len(left) != 2 {
		d.t.Fatalf("%s: recovery left %v", what, left)
	}
	return works
}

func TestExactlyOneKeyWorksAfterACrashAtAnyStepOfRekey(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDisk(t)
		db, want := d.filled(d.options(oldKey), 20)
		synctest.Wait()
		var images []disk
		d.Inject(func(op faultfs.Op) faultfs.Fault {
			if op.Mutates() {
				images = append(images, d.killed())
			}
			return faultfs.Fault{}
		})
		ok(t, db.Rekey(t.Context(), newKey))
		d.Inject(nil)
		images = append(images, d.killed())
		for i, image := range images {
			seed := uint64(i)
			for _, cut := range []faultfs.Survival{{}, {Entries: 1}, {Sectors: 1, Entries: 1}, {Sectors: 0.5, Entries: 0.5, Seed: seed}} {
				what, after := fmt.Sprintf("%+v before step %d", cut, i), disk{image.PowerCut(cut), t}
				if i == len(images)-1 && len(after.named(".manifest", ".keys")) != 2 {
					t.Errorf("%s: a file under the old key is back", what)
				}
				key := after.workingKey(what, want)
				if i == 0 && !bytes.Equal(key, oldKey) || i == len(images)-1 && !bytes.Equal(key, newKey) {
					t.Errorf("%s: %q works", what, key)
				}
			}
		}
	})
}

func TestRekeyThatFailsKeepsTheOldKey(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		for nth, reached := 1, true; reached; nth++ {
			d := newDisk(t)
			db, want := d.filled(d.options(oldKey), 5)
			synctest.Wait()
			fail := faultfs.Match(faultfs.Op.Mutates).Nth(nth)
			reached = false
			d.Inject(faultfs.Match(func(op faultfs.Op) bool {
				hit := fail(op)
				reached = reached || hit
				return hit
			}).Fail(faultfs.Fault{Err: faultfs.ErrInjected}))
			err := db.Rekey(t.Context(), newKey)
			d.Inject(nil)
			failed := errors.Is(err, sift.ErrFailed)
			if !failed {
				want.put(t, db, 50, 52)
				ok(t, db.Flush())
			}
			what := fmt.Sprint("step ", nth, " gave ", err)
			if key := d.killed().workingKey(what, want); !failed && bytes.Equal(key, newKey) != (err == nil) {
				t.Errorf("%s, and %q works", what, key)
			}
			_ = db.Close() // It may have failed.
		}
	})
}

func TestRekeyThatIsCancelledMidwayTellsTheTruth(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDisk(t)
		db, want := d.filled(d.options(oldKey), 5)
		ctx, cancel := context.WithCancel(t.Context())
		creation := faultfs.On("*.log", faultfs.Create)
		d.Inject(func(op faultfs.Op) faultfs.Fault {
			if creation(op) {
				cancel()
			}
			return faultfs.Fault{}
		})
		ok(t, db.Rekey(ctx, newKey))
		wantOnly(t, "a later call", db.Rekey(ctx, oldKey), context.Canceled)
		d.holds(home, newKey, want)
	})
}

func TestRekeyWritesNoData(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := newDisk(t)
		db, want := d.filled(d.options(oldKey), 500)
		want.put(t, db, 500, 1000)
		synctest.Wait()
		before := d.Files()
		ok(t, db.Rekey(t.Context(), newKey))
		written := 0
		for name, data := range d.Files() {
			if !bytes.Equal(data, before[name]) && path.Base(name) != base.ReserveName {
				written += len(bytes.TrimRight(data, "\x00"))
			}
		}
		if stats := db.Stats(); written > 2<<10 || !stats.Encryption.Enabled || stats.Encryption.OldKeyTableBytes != stats.Disk.TableBytes {
			t.Errorf("wrote %d bytes, and Stats has %+v", written, stats.Encryption)
		}
		for i := range 30 {
			want.put(t, db, 1000+i, 1001+i)
			ok(t, db.Rekey(t.Context(), newKey))
		}
		if synctest.Wait(); len(d.named(".log")) > 10 {
			t.Errorf("%d logs have gathered", len(d.named(".log")))
		}
		d.holds(home, newKey, want)
	})
}

func TestCopiesKeepTheKeyThatTheyWereMadeUnder(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	db, want := d.filled(d.options(oldKey), 100)
	earlier, stream := maps.Clone(want), streamOf(t, db)
	ok(t, db.Checkpoint(t.Context(), "/before"), db.Rekey(t.Context(), newKey))
	want.put(t, db, 200, 210)
	ok(t, db.Checkpoint(t.Context(), "/after"), db.Compact(t.Context(), sift.Range{}))
	wantOnly(t, "a stream", d.options(newKey).Restore(t.Context(), "/restored", bytes.NewReader(stream)), sift.ErrKey)
	ok(t, d.options(oldKey).Restore(t.Context(), "/restored", bytes.NewReader(stream)))
	d.holds("/restored", oldKey, earlier)
	d.holds("/before", oldKey, earlier)
	d.holds("/after", newKey, want)
	wantOnly(t, "a checkpoint", second(d.read("/after", oldKey)), sift.ErrKey)
}

func TestRekeyNeedsAnEncryptedStoreAndAKey(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	db, _ := d.filled(d.options(oldKey), 1)
	wantOnly(t, "no key", db.Rekey(t.Context(), nil), sift.ErrInvalid)
	wantOnly(t, "plain", d.open("/plain", sift.Options{}).Rekey(t.Context(), newKey), sift.ErrKey)
	wantOnly(t, "read-only", d.open(home, sift.Options{Key: oldKey, ReadOnly: true}).Rekey(t.Context(), newKey), sift.ErrReadOnly)
	ok(t, db.Close())
	wantOnly(t, "closed", db.Rekey(t.Context(), newKey), sift.ErrClosed)
}

func TestRekeyBesideWritesMergesAndVerify(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	db, want := d.open(home, sift.Options{Key: oldKey, MemtableBytes: 4 << 10, NoSync: true}), model{}
	var workers sync.WaitGroup
	repeat := func(n int, work func(i int) error) {
		workers.Go(func() {
			for i := range n {
				if err := work(i); err != nil {
					t.Error(err)
				}
			}
		})
	}
	repeat(1000, func(i int) error {
		want[string(keyOf(i*7%1000))] = string(valueOf(i))
		return db.Put(keyOf(i*7%1000), valueOf(i))
	})
	repeat(20, func(i int) error { return db.Rekey(t.Context(), [][]byte{oldKey, newKey}[i%2]) })
	repeat(5, func(int) error { return db.Compact(t.Context(), sift.Range{}) })
	repeat(10, func(int) error { return db.Verify(t.Context()) })
	workers.Wait()
	ok(t, db.Close())
	d.holds(home, newKey, want)
}
