package behaviour

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

// smallSorts has an ingest sort 4 KiB at a time.
var smallSorts = sift.Options{NoSync: true, MemtableBytes: 16 * kib, MemoryBytes: 64 * kib}

func inMemory(opts sift.Options) sift.Options {
	opts.InMemory = true
	return opts
}

// rows yields the keys of ids, each with a value that tells its place, from memory that it reuses.
func rows(ids []int, valueBytes int) iter.Seq2[sift.Entry, error] {
	return func(yield func(sift.Entry, error) bool) {
		var e sift.Entry
		for i, id := range ids {
			e.Key, e.Value = append(e.Key[:0], key(id)...), append(e.Value[:0], noise(i, valueBytes)...)
			if !yield(e, nil) {
				return
			}
		}
	}
}

// andThen calls last once the entries have been taken, and yields its error if it has one.
func andThen(entries iter.Seq2[sift.Entry, error], last func() error) iter.Seq2[sift.Entry, error] {
	return func(yield func(sift.Entry, error) bool) {
		for e, err := range entries {
			if !yield(e, err) {
				return
			}
		}
		if err := last(); err != nil {
			yield(sift.Entry{}, err)
		}
	}
}

func (s *store) ingest(ids []int, valueBytes int) {
	s.t.Helper()
	ok(s.t, s.Ingest(s.t.Context(), rows(ids, valueBytes)))
}

func holdingRows(ids []int, valueBytes int) *oracle {
	want := new(oracle)
	for i, id := range ids {
		want.set(sift.Entry{Key: key(id), Value: noise(i, valueBytes)})
	}
	return want
}

// dataFiles returns the names of the tables and value files on the disk.
func (s *store) dataFiles() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fileSizes(s.t, s.dir))), func(name string) bool {
		return !strings.HasSuffix(name, ".sst") && !strings.HasSuffix(name, ".val")
	})
}

func TestIngestTakesAnyOrderAndTheLastOfAKeyWins(t *testing.T) {
	t.Parallel()
	backward := ascending(1000)
	slices.Reverse(backward)
	for name, ids := range map[string][]int{
		"in order": ascending(1000), "backward": backward, "one key": make([]int, 1000),
		"in order but for the last": append(ascending(1000), 3),
		"scratch runs are merged":   slices.Concat(shuffled(3000), shuffled(3000), ascending(500)),
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				s := open(t, inMemory(smallSorts))
				s.put(string(key(0)), "older")
				before := s.Stats().Writes
				s.ingest(ids, 60)
				holdingRows(ids, 60).check(t, s)
				s.verify()
				stats := s.Stats()
				if w := stats.Writes; w.Ingests != 1 || w.Batches != 2 || w.LogBytes != before.LogBytes || w.IngestBytes == 0 ||
					w.UserBytes-before.UserBytes != int64(len(ids)*(len(key(0))+60)) || stats.Memory.IngestBytes != 0 {
					t.Errorf("%+v, %+v", w, stats.Memory)
				}
			})
		})
	}
}

func TestIngestWritesSortedInputAndLargeValuesOnce(t *testing.T) {
	t.Parallel()
	opts := sift.Options{InMemory: true, MemtableBytes: 256 * kib, MemoryBytes: mib}
	for valueBytes, ids := range map[int][]int{500: ascending(2000), 8 * kib: shuffled(200)} {
		s := open(t, opts)
		s.ingest(ids, valueBytes)
		s.waitIdle()
		holdingRows(ids, valueBytes).check(t, s)
		if w := s.Stats().Writes; w.Ingests != 1 || w.Amplification > 1.1 {
			t.Errorf("with values of %d bytes: %+v", valueBytes, w)
		}
	}
}

func TestIngestKeepsNoValueFileThatItOverwroteWhole(t *testing.T) {
	t.Parallel()
	s := open(t, smallSorts)
	s.ingest(make([]int, 8), 8*kib)
	if names := s.dataFiles(); len(names) != 2 {
		t.Errorf("one key has the files %q", names)
	}
	s.reopen()
	holdingRows(make([]int, 8), 8*kib).check(t, s)
}

func TestIngestSortsInBoundedMemoryThatIsCharged(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, sift.Options{InMemory: true, MemoryBytes: mib})
		var most int64
		for range 2 {
			n := 0
			ok(t, s.Ingest(t.Context(), func(yield func(sift.Entry, error) bool) {
				for e := range rows(shuffled(20_000), 100) {
					if n++; n%100 == 0 {
						most = max(most, s.Stats().Memory.IngestBytes)
					}
					yield(e, nil)
				}
			}))
		}
		if most < mib/8 || most > mib/2 {
			t.Errorf("the ingest was charged up to %d bytes", most)
		}
	})
}

func TestFailedIngestLeavesNoKeyAndNoFile(t *testing.T) {
	t.Parallel()
	errInput := errors.New("bad input")
	for _, ids := range [][]int{ascending(3), ascending(8), shuffled(8)} {
		s, input := open(t, smallSorts), rows(ids, 5*kib)
		wantError(t, "the iterator's error", s.Ingest(t.Context(), andThen(input, func() error { return errInput })), errInput)
		ctx, cancel := context.WithCancel(t.Context())
		wantError(t, "a cancelled Ingest", s.Ingest(ctx, andThen(input, func() error { cancel(); return nil })), context.Canceled)
		err := s.Ingest(t.Context(), func(yield func(sift.Entry, error) bool) {
			input(yield)
			yield(sift.Entry{Key: make([]byte, sift.MaxKeyBytes+1)}, nil)
		})
		if wantError(t, "a long key", err, sift.ErrInvalid); !strings.Contains(err.Error(), "entry "+strconv.Itoa(len(ids)+1)) {
			t.Errorf("%q does not tell which entry", err)
		}
		func() {
			defer func() { _ = recover() }()
			_ = s.Ingest(t.Context(), andThen(input, func() error { panic(errInput) }))
		}()
		if n, names := count(t, s, everything), s.dataFiles(); n > 0 || len(names) > 0 || s.Stats().Memory.IngestBytes != 0 {
			t.Errorf("%d keys and the files %q are left", n, names)
		}
		wantError(t, "a nil iterator", s.Ingest(t.Context(), nil), sift.ErrInvalid)
		wantError(t, "a read-only store", s.reading().Ingest(t.Context(), input), sift.ErrReadOnly)
		ok(t, s.Ingest(t.Context(), rows(nil, 0)))

		// Close must not wait for the iterator, which here waits for it.
		wantError(t, "Close", s.Ingest(t.Context(), andThen(input, s.Close)), sift.ErrClosed)
		if names := s.dataFiles(); len(names) > 0 {
			t.Errorf("Close left %q", names)
		}
		wantError(t, "a closed store", s.Ingest(t.Context(), input), sift.ErrClosed)
	}
}

func TestIngestOfAStoresOwnScanRewritesIt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, inMemory(smallSorts))
		s.ingest(ascending(1000), 60)
		ok(t, s.PutTTL(key(5), nil, time.Minute))
		ok(t, s.Ingest(t.Context(), s.Scan(everything)))
		want := holdingRows(ascending(1000), 60)
		ok(t, want.PutTTL(key(5), nil, time.Minute))
		want.check(t, s)
	})
}

func TestIngestIsNewerThanDeletesAndBridgesMadeWhileItRan(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := open(t, inMemory(smallSorts))
		s.fill(ascending(1000), 10)
		var during *sift.Snapshot
		var cursor *sift.Cursor
		ok(t, s.Ingest(t.Context(), andThen(rows(shuffled(1000), 60), func() (err error) {
			for i := range 1000 {
				ok(t, s.Delete(key(i)))
			}
			if n := count(t, s, everything); n > 0 { // This bridges the gap.
				t.Errorf("%d keys show early", n)
			}
			during = s.snapshot()
			cursor, err = s.NewCursor(everything)
			return err
		})))
		s.put("last", "")
		if cursor.First() && bytes.HasPrefix(cursor.Key(), []byte("key")) || count(t, during, everything) > 0 {
			t.Error("an older view sees the ingest")
		}
		ok(t, errors.Join(cursor.Close(), during.Close(), s.Delete([]byte("last"))))
		holdingRows(shuffled(1000), 60).check(t, s)
	})
}

func TestIngestConflictsOnlyWithTransactionsThatReadItsKeys(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		for _, n := range []int{10, 1000} {
			s := open(t, inMemory(smallSorts))
			reading := func(read func(*sift.Txn)) *sift.Txn {
				txn, err := s.Begin(t.Context())
				ok(t, err)
				read(txn)
				ok(t, txn.Put([]byte("result"), nil))
				return txn
			}
			ofKey := reading(func(txn *sift.Txn) { ok(t, errorOf(txn.Has(key(5)))) })
			ofRange := reading(func(txn *sift.Txn) { count(t, txn, keyRange(3, 4)) })
			between := reading(func(txn *sift.Txn) { ok(t, errorOf(txn.Has(absentKey(5)))) })
			s.ingest(shuffled(n), 60)
			wantError(t, "a read of a key", ofKey.Commit(), sift.ErrConflict)
			wantError(t, "a read of a range", ofRange.Commit(), sift.ErrConflict)
			ok(t, between.Commit())
		}
	})
}

// A transaction that has missed many writes reads again as it commits, and the ingest lands meanwhile.
func TestIngestDuringACommitConflictsOnlyWithReadsOfItsKeys(t *testing.T) {
	for _, c := range []struct {
		read func(*sift.Txn)
		want error
	}{
		{func(txn *sift.Txn) { ok(t, errorOf(txn.Has(key(5)))) }, sift.ErrConflict},
		{func(txn *sift.Txn) { count(t, txn, keyRange(3, 4)) }, sift.ErrConflict},
		{func(txn *sift.Txn) { ok(t, errorOf(txn.Has(absentKey(5)))) }, nil},
		{func(txn *sift.Txn) { count(t, txn, sift.Range{Start: absentKey(5), End: key(6)}) }, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			disk, opts := faultfs.New(), smallSorts
			opts.NoCache = true
			s := openIn(t, engine.Env{FS: disk}, opts)
			s.put("last", "")
			s.flush()
			txn, err := s.Begin(t.Context())
			ok(t, err)
			c.read(txn)
			ok(t, errors.Join(errorOf(txn.Get([]byte("last"))), txn.Put([]byte("result"), nil)))
			for range 200 {
				s.put("other", "")
			}
			synctest.Wait()
			rereading := faultfs.On("*.sst", faultfs.Read).Nth(0)
			disk.Inject(func(op faultfs.Op) faultfs.Fault {
				if rereading(op) {
					s.ingest(shuffled(1000), 60)
				}
				return faultfs.Fault{}
			})
			if err := txn.Commit(); !errors.Is(err, c.want) || s.Stats().Writes.Ingests != 1 {
				t.Errorf("Commit gave %v, want %v, with %+v", err, c.want, s.Stats().Writes)
			}
		})
	}
}

// Each ingest moves a counter to the next million. An addition that missed one would take it back.
func TestNoWriteThatWasQueuedUndoesAnIngest(t *testing.T) {
	t.Parallel()
	opts := inMemory(smallSorts)
	opts.NoSync = false
	s, counter := open(t, opts), []byte("counter")
	ctx, stop := context.WithCancel(t.Context())
	var adders sync.WaitGroup
	defer adders.Wait()
	defer stop()
	for i := range 4 {
		adders.Go(func() {
			for n := 0; ctx.Err() == nil && n < 500_000; n++ {
				add := func() error { return errorOf(s.Add(counter, 1)) }
				if i%2 == 0 {
					add = func() error {
						return s.Update(t.Context(), func(txn *sift.Txn) error { return errorOf(txn.Add(counter, 1)) })
					}
				}
				if err := add(); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for round := int64(1); round <= 20; round++ {
		ok(t, s.Ingest(t.Context(), func(yield func(sift.Entry, error) bool) {
			rows(ascending(20), kib)(yield)
			yield(sift.Entry{Key: counter, Value: strconv.AppendInt(nil, round*10_000_000, 10)}, nil)
		}))
		if sum, err := s.Add(counter, 0); err != nil || sum < round*10_000_000 {
			t.Fatalf("after ingest %d the counter is %d: %v", round, sum, err)
		}
	}
}

func TestRepeatedIngestsKeepToTheCapOnDeadSpace(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s := openIn(t, engine.Env{TableBytes: 16 * kib}, inMemory(smallSorts))
		const live = 40 * kib
		for range 30 {
			s.put("beside", "")
			s.ingest(ascending(80), 500)
		}
		if synctest.Wait(); s.Stats().Disk.Bytes > 4*live {
			t.Errorf("for %d live bytes: %+v", live, s.Stats().Disk)
		}
	})
}

func TestAFeedCarriesASmallIngestAndEndsAtALargeOne(t *testing.T) {
	t.Parallel()
	opts := smallSorts
	opts.HistoryBytes = mib
	s := open(t, opts)
	beside, start := s.reading(), s.position()
	s.ingest(shuffled(100), 60)
	small := s.position()
	if changes, err := changesTo(s.DB, start, small); err != nil || len(changes) != 1 || changes[0].Batch.Len() != 100 {
		t.Fatalf("%d changes: %v", len(changes), err)
	}
	s.ingest(shuffled(300), 60)
	large := s.position()
	ok(t, beside.Refresh())
	holdingRows(shuffled(300), 60).check(t, beside)
	s.put("next", "")
	for range 2 {
		for _, db := range []*sift.DB{s.DB, beside} {
			wantError(t, "Changes across an ingest", firstError(db, small), sift.ErrHistoryGone)
			if changes, err := changesTo(db, large, s.position()); err != nil || len(changes) != 1 {
				t.Fatalf("%d changes after the ingest: %v", len(changes), err)
			}
		}
		s.reopen()
		s.verify()
	}
}

func TestBackupsPickUpAnIngest(t *testing.T) {
	t.Parallel()
	for _, historyBytes := range []int64{0, mib} {
		synctest.Test(t, func(t *testing.T) {
			opts := inMemory(smallSorts)
			opts.HistoryBytes = historyBytes
			s, repo := openIn(t, engine.Env{TableBytes: mib}, opts), backup.Repo{Storage: backup.Dir(t.TempDir())}
			restores := func(ids []int) {
				dir := t.TempDir()
				ok(t, repo.Restore(t.Context(), dir, time.Time{}))
				db, err := sift.Open(dir, sift.Options{ReadOnly: true})
				ok(t, err)
				defer db.Close()
				holdingRows(ids, 60).check(t, db)
			}
			s.ingest(shuffled(250), 60)
			ok(t, errorOf(repo.Save(t.Context(), s.DB)))
			restores(shuffled(250))

			ctx, stop := context.WithCancel(t.Context())
			var follower sync.WaitGroup
			defer follower.Wait()
			defer stop()
			follower.Go(func() { _ = repo.Follow(ctx, s.DB) }) // It ends with its context's error.
			time.Sleep(2 * time.Second)
			s.ingest(shuffled(300), 60)
			time.Sleep(2 * time.Second)
			restores(shuffled(300))
		})
	}
}
