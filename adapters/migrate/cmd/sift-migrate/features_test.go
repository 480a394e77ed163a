package main

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	pebble1 "github.com/cockroachdb/pebble"
	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/wal"
	"github.com/dgraph-io/badger/v4"
	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/comparer"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"go.etcd.io/bbolt"

	"github.com/siftkv/sift"
)

var a, b = []byte("a"), []byte("b")

func TestPebbleMerges(t *testing.T) {
	from := t.TempDir()
	db := openPebble(from, pebble.Options{})
	ok(db.Merge(a, a, nil), db.Flush(), db.Merge(a, b, nil), db.Close())
	wantCopy(t, from, map[string]string{"a": "ab"})

	own := pebble.Options{Merger: &pebble.Merger{Name: "own", Merge: pebble.DefaultMerger.Merge}}
	from = t.TempDir()
	db = openPebble(from, own)
	ok(db.Merge(a, a, nil), db.Flush(), db.Close())
	wantRefused(t, from, `"a" needs the merge operator "own"`)
	db = openPebble(from, own)
	ok(db.Set(a, b, nil), db.Close())
	wantCopy(t, from, map[string]string{"a": "b"})

	from = t.TempDir()
	old := openPebble1(from, pebble1.Options{Merger: &pebble1.Merger{Name: "own", Merge: pebble1.DefaultMerger.Merge}})
	ok(old.Merge(a, a, nil), old.Close())
	wantRefused(t, from, `"a" needs the merge operator "own"`)
}

func TestPebbleRangeKeysAreRefused(t *testing.T) {
	from := t.TempDir()
	db := openPebble(from, pebble.Options{})
	ok(db.RangeKeySet(a, b, nil, a, nil), db.Close())
	wantRefused(t, from, `a range key starts at "a"`)

	split := *pebble1.DefaultComparer
	split.Split = func(key []byte) int { return len(key) }
	from = t.TempDir()
	old := openPebble1(from, pebble1.Options{Comparer: &split, FormatMajorVersion: pebble1.FormatRangeKeys})
	ok(old.RangeKeySet(a, b, nil, a, nil), old.Close())
	wantRefused(t, from, `a range key starts at "a"`)
}

func TestPebble1WithZstd(t *testing.T) {
	from := t.TempDir()
	want := pebble1Peer(openPebble1(from, pebble1.Options{Levels: []pebble1.LevelOptions{{Compression: pebble1.ZstdCompression}}})).fill()
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		wantRefused(t, from, "CGO_ENABLED=0")
	} else {
		wantCopy(t, from, want)
	}
}

func TestPebbleLogsElsewhere(t *testing.T) {
	for _, name := range []string{"Pebble", "Pebble-1"} {
		from, logs := t.TempDir(), filepath.Join(t.TempDir(), "logs")
		var want map[string]string
		if name == "Pebble" {
			want = pebblePeer(openPebble(from, pebble.Options{WALDir: logs})).fill()
		} else {
			want = pebble1Peer(openPebble1(from, pebble1.Options{WALDir: logs})).fill()
		}
		moved := logs + "-moved"
		ok(os.Rename(logs, moved))
		before := fingerprint(moved)
		wantRefused(t, from, "--log-dir")
		wantRefused(t, from, "--log-dir", "--log-dir", t.TempDir())
		wantCopy(t, from, want, "--log-dir", moved)
		if fingerprint(moved) != before {
			t.Error("the logs changed")
		}
	}

	from, secondary := t.TempDir(), t.TempDir()
	failover := &pebble.WALFailoverOptions{Secondary: wal.Dir{FS: vfs.Default, Dirname: secondary}}
	want := pebblePeer(openPebble(from, pebble.Options{WALFailover: failover})).fill()
	wantRefused(t, from, secondary)
	wantCopy(t, from, want, "--log-dir", secondary)
}

// backward orders keys from the greatest down.
type backward struct {
	comparer.Comparer
	name string
}

func (c backward) Name() string                  { return c.name }
func (backward) Compare(a, b []byte) int         { return bytes.Compare(b, a) }
func (backward) Separator(_, _, _ []byte) []byte { return nil }
func (backward) Successor(_, _ []byte) []byte    { return nil }

func TestCustomComparersAreRefused(t *testing.T) {
	for name, cause := range map[string]string{"backward": `comparer "backward"`, comparer.DefaultComparer.Name(): "custom comparer"} {
		from := t.TempDir()
		options := &opt.Options{Comparer: backward{name: name}}
		db := must(leveldb.OpenFile(from, options))
		ok(db.Put(a, a, nil), db.Put(b, b, nil), db.Close())
		ok(must(leveldb.OpenFile(from, options)).Close()) // which moves them to a table
		wantRefused(t, from, cause)
	}
	named := *pebble.DefaultComparer
	named.Name = "own"
	from := t.TempDir()
	ok(openPebble(from, pebble.Options{Comparer: &named}).Close())
	wantRefused(t, from, `comparer "own"`)

	unnamed := *pebble1.DefaultComparer
	unnamed.Compare, unnamed.AbbreviatedKey = backward{}.Compare, func([]byte) uint64 { return 0 }
	unnamed.Successor = func(dst, key []byte) []byte { return append(dst, key...) }
	from = t.TempDir()
	old := openPebble1(from, pebble1.Options{Comparer: &unnamed})
	ok(old.Set([]byte("b"), a, nil), old.Set([]byte("c"), a, nil), old.Set([]byte("a"), a, nil), old.Flush(), old.Close())
	wantRefused(t, from, "custom comparer")
}

func TestLimits(t *testing.T) {
	from, longest := t.TempDir(), strings.Repeat("k", sift.MaxKeyBytes)
	p := peers["goleveldb"](from)
	p.write(map[string]string{longest: "v"}, nil)
	ok(p.close())
	wantCopy(t, from, map[string]string{longest: "v"})
	p = peers["goleveldb"](from)
	p.write(map[string]string{"z\x1b" + longest: "v"}, nil)
	ok(p.close())
	wantRefused(t, from, `the key "z\x1bkkk`)

	err := check(sift.Entry{Key: a, Value: make([]byte, sift.MaxValueBytes+1)}, nil)
	wantText(t, fmt.Sprint(err), `the value of "a" has 268435457 bytes`)
}

func badgerWith(t *testing.T, entries ...*badger.Entry) (dir string) {
	dir = t.TempDir()
	db := must(badger.Open(badgerOptions(dir)))
	for _, e := range entries {
		ok(db.Update(func(txn *badger.Txn) error { return txn.SetEntry(e) }))
	}
	ok(db.Close())
	return dir
}

func TestBadgerExpiries(t *testing.T) {
	from := badgerWith(t,
		&badger.Entry{Key: a, Value: a, ExpiresAt: 10_000_000_000},
		&badger.Entry{Key: b, Value: a},
		&badger.Entry{Key: b, Value: b, ExpiresAt: 1},
		&badger.Entry{Key: []byte("far"), Value: a, ExpiresAt: math.MaxUint64})
	report := wantCopy(t, from, map[string]string{"a": "a until 10000000000", "far": "a until 18446744072"})
	wantText(t, report, "2554: 1")
}

func TestBadgerUserMeta(t *testing.T) {
	from := badgerWith(t, &badger.Entry{Key: a, Value: a}, &badger.Entry{Key: b, Value: b, UserMeta: 7})
	wantRefused(t, from, `"b" has a UserMeta byte`)
	wantCopy(t, from, map[string]string{"a": "\x00a", "b": "\x07b"}, "--user-meta")
}

func TestBadgerManagedVersions(t *testing.T) {
	from := t.TempDir()
	db := must(badger.OpenManaged(badgerOptions(from).WithNumVersionsToKeep(10).WithExternalMagic(3)))
	for _, version := range []uint64{5, math.MaxUint64 - 1, 7} {
		txn := db.NewTransactionAt(version, true)
		ok(txn.Set(a, fmt.Append(nil, version)), txn.CommitAt(version, nil))
	}
	ok(db.Close())
	wantText(t, wantCopy(t, from, map[string]string{"a": "18446744073709551614"}), "older versions of keys, left out: 2")
}

func TestBadgerMergeOperands(t *testing.T) {
	live, unmerged := t.TempDir(), t.TempDir()
	db := must(badger.Open(badgerOptions(live)))
	join := func(old, operand []byte) []byte { return slices.Concat(old, operand) }
	one, two := db.GetMergeOperator(a, join, time.Hour), db.GetMergeOperator(b, join, time.Hour)
	ok(one.Add(a), two.Add(a), two.Add(b), os.CopyFS(unmerged, os.DirFS(live)))
	wantRefused(t, unmerged, `"b" needs a merge operator`)
	one.Stop()
	two.Stop()
	ok(db.Close())
	wantCopy(t, live, map[string]string{"a": "a", "b": "ab"})
}

func TestBadgerValuesElsewhere(t *testing.T) {
	from, values := t.TempDir(), t.TempDir()
	want := badgerPeer(badgerOptions(from).WithValueDir(values)).fill()
	wantRefused(t, from, "--log-dir")
	wantCopy(t, from, want, "--log-dir", values)
}

func TestBadgerEncryption(t *testing.T) {
	from, keys := t.TempDir(), t.TempDir()
	oldKey, newKey := strings.Repeat("o", 16), strings.Repeat("n", 32)
	oldFile, newFile := writeFile(filepath.Join(keys, "old"), oldKey), writeFile(filepath.Join(keys, "new"), newKey)
	want := badgerPeer(badgerOptions(from).WithEncryptionKey([]byte(oldKey)).WithIndexCacheSize(1 << 20)).fill()
	wantRefused(t, from, "it is encrypted")
	wantRefused(t, from, "must be encrypted too", "--badger-key-file", oldFile)
	wantRefused(t, from, "key mismatch", "--badger-key-file", newFile, "--key-file", newFile)
	to, _ := migrated(t, from, "--badger-key-file", oldFile, "--key-file", newFile)
	wantSame(t, contents(to, []byte(newKey)), want)
}

// boltWith makes each path's buckets, and in the last of them puts the path under "k".
func boltWith(t *testing.T, more func(*bbolt.Tx), paths ...[]string) (file string) {
	db := openBolt(t.TempDir())
	defer db.Close()
	ok(db.Update(func(tx *bbolt.Tx) error {
		for _, path := range paths {
			bucket := must(tx.CreateBucketIfNotExists([]byte(path[0])))
			for _, name := range path[1:] {
				bucket = must(bucket.CreateBucketIfNotExists([]byte(name)))
			}
			ok(bucket.Put([]byte("k"), fmt.Append(nil, path)))
		}
		more(tx)
		return nil
	}))
	return db.Path()
}

func TestBoltBuckets(t *testing.T) {
	from := boltWith(t, func(tx *bbolt.Tx) {
		ok(tx.Bucket(a).Put([]byte("b/k"), []byte("not in b")), tx.Bucket(a).Put([]byte("nil"), nil), tx.Bucket(a).Bucket(b).SetSequence(41))
		must(tx.CreateBucket([]byte("empty")))
	}, []string{"a"}, []string{"a", "b"}, []string{"a", "b", "c"}, []string{"a!"}, []string{"50%/\xff"})
	to, _ := migrated(t, from)
	wantSame(t, contents(to, nil), map[string]string{
		"a/k": "[a]", "a/b/k": "not in b", "a/nil": "", "a%2Fb/k": "[a b]", "a%2Fb%2Fc/k": "[a b c]", "a!/k": "[a!]",
		"50%25%2F\xff/k": "[50%/\xff]", "bbolt.sequences/a/b": "41", "bbolt.sequences/empty": "0",
	})
	db := must(sift.Open(to, sift.Options{}))
	defer db.Close()
	wantText(t, string(must(db.Bucket("a/b").Get([]byte("k")))), "[a b]")
	if next := must(db.Bucket("bbolt.sequences").Add([]byte("a/b"), 1)); next != 42 {
		t.Errorf("the sequence goes on at %d", next)
	}
}

func TestBoltBucketsNeverCollide(t *testing.T) {
	from := boltWith(t, func(*bbolt.Tx) {}, []string{"a", "b"}, []string{"a/b"})
	wantRefused(t, from, `["a" "b"] and ["a/b"] would become one`)
	wantCopy(t, from, map[string]string{"a.b/k": "[a b]", "a%2Fb/k": "[a/b]"}, "--separator", ".")

	from = boltWith(t, func(tx *bbolt.Tx) { must(tx.CreateBucket(a)) }, []string{"bbolt.sequences"})
	wantRefused(t, from, "under which sequences are kept")
}
