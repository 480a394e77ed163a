package encryption

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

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
		if stats := db.Stats(); written > 2<<10 || !stats.Encryption.Enabled || stats.Encryption.OldKeyBytes != stats.Disk.TableBytes {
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

// opened returns the files in home that keys open.
func (d disk) opened(keys *base.Keys) (names []string) {
	for name, data := range d.Files() {
		if kind, _, ours := base.ParseFileName(path.Base(name)); ours && path.Dir(name) == home {
			if _, _, err := keys.Clone().Open(kind, name, data); err == nil {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

func TestAfterRekeyAndCompactTheOldKeyAndManifestOpenNothing(t *testing.T) {
	t.Parallel()
	for _, unflushed := range []int{0, 3} {
		d := newDisk(t)
		opts := d.options(oldKey)
		opts.HistoryBytes = 1 << 20
		db, want := d.filled(opts, 300)
		// Large values go to a value file, or keep their log as one.
		putLarge := func(i, n int) {
			value := bytes.Repeat(valueOf(i), 200)
			for ; n > 0; n-- {
				ok(t, db.Put(keyOf(i+n), value))
				want[string(keyOf(i+n))] = string(value)
			}
		}
		putLarge(600, 1)
		ok(t, db.Compact(t.Context(), sift.Range{}))
		want.put(t, db, 400, 400+unflushed)
		putLarge(700, 20*unflushed)
		stolen, err := base.NewKeys(oldKey)
		ok(t, err)
		alone := stolen.Clone()
		_, _, err = stolen.Open(base.ManifestFile, "manifest", d.Files()[d.named(".manifest")[0]])
		ok(t, err)
		before := d.opened(stolen)
		if all := d.named(".sst", ".log", ".val", ".manifest", ".keys"); len(d.named(".val")) == 0 || !slices.Equal(before, all) {
			t.Fatalf("of %v, the old key opens only %v", all, before)
		}

		ok(t, db.Rekey(t.Context(), newKey))
		if names := d.opened(alone); len(names) > 0 {
			t.Errorf("the old key alone opens %v", names)
		}
		want.put(t, db, 500, 500+unflushed)
		for _, name := range d.opened(stolen) {
			if !slices.Contains(before, name) {
				t.Errorf("%s is new, and the old keys open it", name)
			}
		}
		ok(t, db.Compact(t.Context(), sift.Range{}))
		if names, stats := d.opened(stolen), db.Stats().Encryption; len(names) > 0 || stats.OldKeyBytes > 0 {
			t.Errorf("the old key and manifest open %v, and Stats has %+v", names, stats)
		}
		d.holds(home, newKey, want)
	}
}

func TestIngestThatSpansRekeyAndCompactLeavesNothingUnderTheOldKey(t *testing.T) {
	t.Parallel()
	const n = 1000
	for name, stride := range map[string]int{"in order": 1, "out of order": 7} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, want := newDisk(t), model{}
				db := d.open(home, sift.Options{Key: oldKey, MemtableBytes: 16 << 10, MemoryBytes: 256 << 10})
				stolen, err := base.NewKeys(oldKey)
				ok(t, err)
				_, _, err = stolen.Open(base.ManifestFile, "manifest", d.Files()[d.named(".manifest")[0]])
				ok(t, err, db.Ingest(t.Context(), func(yield func(sift.Entry, error) bool) {
					for i := range n {
						key, value := keyOf(i*stride%n), valueOf(i)
						if i%100 == 0 {
							value = bytes.Repeat(value, 200)
						}
						if want[string(key)] = string(value); !yield(sift.Entry{Key: key, Value: value}, nil) {
							return
						}
					}
					synctest.Wait()
					ok(t, db.Rekey(t.Context(), newKey), db.Compact(t.Context(), sift.Range{}))
				}))
				if names, stats := d.opened(stolen), db.Stats(); len(names) > 0 || stats.Encryption.OldKeyBytes > 0 || stats.Writes.Ingests != 1 {
					t.Errorf("the old key and manifest open %v, and Stats has %+v and %+v", names, stats.Encryption, stats.Writes)
				}
				d.holds(home, newKey, want)
			})
		})
	}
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

func TestRekeyShutsOutAReaderThatHasTheOldKey(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	db, want := d.filled(d.options(oldKey), 100)
	reader := d.open(home, sift.Options{Key: oldKey, ReadOnly: true})
	ok(t, db.Rekey(t.Context(), oldKey))
	want.put(t, db, 200, 201)
	ok(t, reader.Refresh(), second(reader.Get(keyOf(200))), db.Rekey(t.Context(), newKey))
	want.put(t, db, 201, 202)
	ok(t, db.Compact(t.Context(), sift.Range{}))
	wantOnly(t, "Refresh", reader.Refresh(), sift.ErrKey)
	wantOnly(t, "a later write", second(reader.Get(keyOf(201))), sift.ErrNotFound)
	ok(t, second(reader.Get(keyOf(7))))
}

func TestChangesGoOnAcrossRekeysUntilCompactDropsTheOldHistory(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d, opts := newDisk(t), sift.Options{Key: oldKey, HistoryBytes: 1 << 20}
		db := d.open(home, opts)
		reader := d.open(home, sift.Options{Key: oldKey, ReadOnly: true})
		// follow reads n changes.
		follow := func(db *sift.DB, after sift.Position, n int) (sift.Position, error) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			for change, err := range db.Changes(ctx, after) {
				if n--; err != nil || n == 0 {
					return change.Position, err
				}
			}
			return after, errors.New("the feed ended without an error")
		}
		for i := range 6 {
			model{}.put(t, db, i, i+1)
			if ok(t, db.Rekey(t.Context(), newKey), db.Rekey(t.Context(), newKey)); i == 2 {
				ok(t, db.Flush())
			}
		}
		ok(t, second(follow(db, sift.Position{}, 6)), db.Close())
		wantOnly(t, "a reader with the old key", second(follow(reader, sift.Position{}, 6)), sift.ErrKey)

		db = d.open(home, sift.Options{Key: newKey})
		last, err := follow(db, sift.Position{}, 6)
		model{}.put(t, db, 6, 8)
		ok(t, err, db.Compact(t.Context(), sift.Prefix(keyOf(1))), second(follow(db, sift.Position{}, 8)))
		ok(t, db.Compact(t.Context(), sift.Range{}), second(follow(db, last, 2)))
		wantOnly(t, "the old history", second(follow(db, sift.Position{}, 1)), sift.ErrHistoryGone)
	})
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
