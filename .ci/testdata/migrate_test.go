// This tests the Go code in docs/migrating.md, which .ci/run puts beside it.
package migrate

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/dgraph-io/badger/v4"
	"github.com/syndtr/goleveldb/leveldb"
	"go.etcd.io/bbolt"

	"github.com/siftkv/sift"
)

var kept, empty, gone, value = []byte("kept"), []byte("empty"), []byte("gone"), []byte("value")

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// checkCopy expects each value, followed by its year of expiry if it has one.
func checkCopy(t *testing.T, read Reader, want map[string]string) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "new")
	check(t, Copy(dir, read))
	if info, err := os.Stat(dir); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
		t.Errorf("the copy has mode %v: %v", info.Mode(), err)
	}
	db, err := sift.Open(dir, sift.Options{ReadOnly: true})
	check(t, err)
	defer db.Close()
	got := map[string]string{}
	for entry, err := range db.Scan(sift.Range{}) {
		check(t, err)
		got[string(entry.Key)] = string(entry.Value)
		if !entry.Expires.IsZero() {
			got[string(entry.Key)] += entry.Expires.UTC().Format(" 2006")
		}
	}
	if !maps.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func checkRefused(t *testing.T, read Reader, want string) {
	t.Helper()
	if err := Copy(t.TempDir(), read); err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %s", err, want)
	}
}

func TestPebble(t *testing.T) {
	old, err := pebble.Open(t.TempDir(), nil)
	check(t, err)
	defer old.Close()
	check(t, old.Set(kept, value, nil), old.Merge(kept, []byte("s"), nil), old.Set(empty, nil, nil),
		old.Set(gone, value, nil), old.Delete(gone, nil))
	checkCopy(t, FromPebble(old), map[string]string{"kept": "values", "empty": ""})
	check(t, old.RangeKeySet(gone, kept, nil, value, nil))
	checkRefused(t, FromPebble(old), "range key")
}

func TestBadger(t *testing.T) {
	old, err := badger.Open(badger.DefaultOptions(t.TempDir()).WithLogger(nil))
	check(t, err)
	defer old.Close()
	check(t, old.Update(func(txn *badger.Txn) error {
		far := uint64(time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC).Unix())
		return errors.Join(txn.Set(empty, nil), txn.SetEntry(&badger.Entry{Key: kept, Value: value, ExpiresAt: far}),
			txn.SetEntry(&badger.Entry{Key: gone, Value: value, ExpiresAt: 1}))
	}))
	checkCopy(t, FromBadger(old), map[string]string{"kept": "value 2200", "empty": ""})
	check(t, old.Update(func(txn *badger.Txn) error { return txn.SetEntry(badger.NewEntry(kept, value).WithMeta(1)) }))
	checkRefused(t, FromBadger(old), "UserMeta")
}

func TestBadgerValueThatCannotBeRead(t *testing.T) {
	dir, large := t.TempDir(), strings.Repeat("v", 1000)
	options := badger.DefaultOptions(dir).WithLogger(nil).WithValueThreshold(100).WithVerifyValueChecksum(true)
	old, err := badger.Open(options)
	check(t, err)
	check(t, old.Update(func(txn *badger.Txn) error { return txn.Set(kept, []byte(large)) }), old.Close())
	old, err = badger.Open(options) // it starts another value log, and leaves the first alone
	check(t, err)
	defer old.Close()
	checkCopy(t, FromBadger(old), map[string]string{"kept": large})

	log, err := os.OpenFile(filepath.Join(dir, "000001.vlog"), os.O_WRONLY, 0)
	check(t, err)
	_, err = log.WriteAt([]byte("x"), 500)
	check(t, err, log.Close())
	checkRefused(t, FromBadger(old), `"kept" is unreadable`)
}

func TestLevelDB(t *testing.T) {
	old, err := leveldb.OpenFile(t.TempDir(), nil)
	check(t, err)
	defer old.Close()
	check(t, old.Put(kept, value, nil), old.Put(empty, nil, nil), old.Put(gone, value, nil), old.Delete(gone, nil))
	checkCopy(t, FromLevelDB(old), map[string]string{"kept": "value", "empty": ""})
}

func TestBolt(t *testing.T) {
	old, err := bbolt.Open(filepath.Join(t.TempDir(), "old"), 0o600, nil)
	check(t, err)
	defer old.Close()
	check(t, old.Update(func(tx *bbolt.Tx) error {
		outer, err := tx.CreateBucket([]byte("a"))
		check(t, err)
		inner, err := outer.CreateBucket([]byte("b"))
		check(t, err)
		return errors.Join(outer.Put(empty, nil), inner.Put(kept, value), inner.SetSequence(7))
	}))
	checkCopy(t, FromBolt(old), map[string]string{"a/b/kept": "value", "a/empty": "", "a/b": "7"})
	check(t, old.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("a")).Put([]byte("b/kept"), value) }))
	checkRefused(t, FromBolt(old), `"a/b/kept"`)
}
