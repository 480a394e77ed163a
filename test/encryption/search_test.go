package encryption

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// searcher looks for keys and values in every file, before any of its bytes can go.
type searcher struct {
	mu     sync.Mutex
	places map[string]bool // that were searched, and whether they showed anything
}

func (s *searcher) search(place string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.places[place] = s.places[place] || bytes.Contains(data, []byte(keyMark)) || bytes.Contains(data, []byte(valueMark))
}

func (s *searcher) searchDisk(d disk, only string) {
	for name, data := range d.Files() {
		if only == "" || name == only {
			s.search(path.Join(path.Dir(name), "*"+path.Ext(name)), data)
		}
	}
}

// everything writes each kind of file, and returns the places in which a key or value showed.
func everything(t *testing.T, key, nextKey []byte) (places map[string]bool) {
	d, s, ctx := newDisk(t), &searcher{places: map[string]bool{}}, t.Context()
	d.Inject(func(op faultfs.Op) faultfs.Fault {
		if op.Kind == faultfs.Remove || op.Kind == faultfs.Truncate {
			s.searchDisk(d, op.Path)
		}
		return faultfs.Fault{}
	})
	opts := sift.Options{
		Key: key, NoSync: true, MemtableBytes: 16 << 10, MemoryBytes: 64 << 10, HistoryBytes: 64 << 10,
		Filter: sift.FilterOptions{PrefixBytes: len(keyMark)},
	}
	db, want := d.open(home, opts), model{}
	repoDir := t.TempDir()
	repo := backup.Repo{Storage: backup.Dir(repoDir), Key: key}

	// Snapshots of many memtables, which must go to temporary tables.
	var snapshots []*sift.Snapshot
	for i := range 8 {
		want.put(t, db, i*100, i*100+100)
		snapshot, err := db.NewSnapshot()
		ok(t, err, db.Flush())
		snapshots = append(snapshots, snapshot)
	}
	time.Sleep(2 * time.Second)
	if synctest.Wait(); db.Stats().Views.SpilledBytes == 0 {
		t.Error("no snapshot was moved to the disk")
	}
	for _, snapshot := range snapshots {
		ok(t, snapshot.Close())
	}

	following, stop := context.WithCancel(ctx)
	var follower sync.WaitGroup
	follower.Go(func() { _ = repo.Follow(following, db) }) // It ends with its context's error.
	synctest.Wait()
	var batch sift.Batch
	batch.Put(keyOf(1), bytes.Repeat(valueOf(1), 2000)) // Too large for the log's buffer, or to stay in a table.
	batch.Delete(keyOf(2))
	batch.DeleteRange(sift.Range{Start: keyOf(10), End: keyOf(20)})
	ok(t, db.Apply(&batch), db.PutTTL(keyOf(3), valueOf(3), time.Hour), second(db.Add(keyOf(5000), 1)))
	ok(t, db.Update(ctx, func(txn *sift.Txn) error { return txn.Put(keyOf(4), valueOf(44)) }))
	time.Sleep(time.Minute)
	stop()
	follower.Wait()

	// Out of order, so that it needs scratch tables.
	ok(t, db.Ingest(ctx, db.ScanBackward(sift.Range{})))
	if db.Stats().Writes.Ingests == 0 {
		t.Error("the ingest was only a batch")
	}

	ok(t, db.Checkpoint(ctx, "/checkpoint"))
	stream := streamOf(t, db)
	s.search("stream", stream)
	ok(t, d.options(key).Restore(ctx, "/restored", bytes.NewReader(stream)))
	if key != nil {
		ok(t, db.Rekey(ctx, nextKey))
	}
	want.put(t, db, 900, 950)
	ok(t, db.Compact(ctx, sift.Range{}), db.Close())
	ok(t, second(d.options(nextKey).Repair(ctx, home, "/repaired")))

	opts.Key, opts.Compression, opts.Filter.Kind = nextKey, sift.NoCompression, sift.Ribbon
	want.put(t, d.open(home, opts), 0, 300)
	synctest.Wait()
	s.searchDisk(d, "")

	fromRepo := t.TempDir()
	ok(t, repo.Restore(ctx, fromRepo, time.Time{}))
	for place, dir := range map[string]string{"repo": repoDir, "restored from the repo": fromRepo} {
		ok(t, filepath.WalkDir(dir, func(name string, entry os.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := os.ReadFile(name)
			s.search(place, fmt.Append(data, name))
			return err
		}))
	}
	return s.places
}

func TestNoFileEverHoldsAKeyOrAValue(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// A plain store shows that the search finds what there is.
		plain := everything(t, nil, nil)
		for _, place := range []string{
			"/store/*.sst", "/store/*.log", "/store/*.val", "/store/*.manifest", "/checkpoint/*.sst", "/restored/*.sst", "/repaired/*.sst",
			"stream", "repo", "restored from the repo",
		} {
			if !plain[place] {
				t.Errorf("a plain store shows nothing in %s", place)
			}
		}
		encrypted := everything(t, oldKey, newKey)
		for _, place := range slices.Sorted(maps.Keys(plain)) {
			if _, searched := encrypted[place]; !searched {
				t.Errorf("%s was not searched", place)
			}
		}
		for place, shown := range encrypted {
			if shown {
				t.Errorf("%s holds a key or a value", place)
			}
		}
	})
}
