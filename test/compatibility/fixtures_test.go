package compatibility

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/siftkv/sift"
)

// fixture is a store or a stream in testdata/v1, where a README describes each.
type fixture struct {
	name    string
	history history
	options sift.StoredOptions
}

var (
	defaultOptions      = stored(sift.Bloom, 10, -1, sift.Adaptive)
	usersOptions        = stored(sift.Ribbon, 9.5, 7, sift.Tiered)
	threeFormatsOptions = stored(sift.Bloom, 12, 6, sift.Tiered)

	stores = []fixture{
		{"empty", nil, defaultOptions},
		{"closed", stages(5, usersStage), usersOptions},
		{"checkpoint", stages(4, usersStage), usersOptions},
		{"both-logs", stages(5, usersStage), usersOptions},
		{"torn-tail", stages(4, usersStage), usersOptions},
		{"mid-merge", stages(4, usersStage), usersOptions},
		{"two-manifests", stages(4, usersStage), usersOptions},
		{"torn-manifest", stages(4, usersStage), usersOptions},
		{"deleted-all", slices.Concat(usersStage(0), history{deleteAll()}, usersStage(2)), usersOptions},
		{"three-formats", stages(4, threeFormatsStage), threeFormatsOptions},
		{"large-values", largeValues(), defaultOptions},
		{"binary-keys", stages(3, binaryKeysStage), stored(sift.Bloom, 10, 3, sift.Tiered)},
	}
	streams = []fixture{
		{"empty.snapshot", nil, defaultOptions},
		{"users.snapshot", stages(4, usersStage), usersOptions},
		{"three-formats.snapshot", stages(4, threeFormatsStage), threeFormatsOptions},
	}
)

func stored(kind sift.FilterKind, bits float64, prefixBytes int, strategy sift.Strategy) sift.StoredOptions {
	return sift.StoredOptions{
		Filter:     sift.FilterOptions{Kind: kind, BitsPerKey: bits, PrefixBytes: prefixBytes},
		Compaction: strategy, Compression: sift.Snappy, HistoryBytes: -1,
	}
}

func forEach(t *testing.T, fixtures []fixture, test func(*testing.T, fixture)) {
	for _, f := range fixtures {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

func (f fixture) path() string { return filepath.Join("testdata", "v1", f.name) }

// copy returns a directory that holds the store.
func (f fixture) copy(t *testing.T) string {
	dir := newPath(t)
	ok(t, os.CopyFS(dir, os.DirFS(f.path())))
	return dir
}

// then returns what the fixture should be after more writes.
func (f fixture) then(more history) fixture {
	f.history = slices.Concat(f.history, more)
	return f
}

// live works out, with no help from the engine, the entries that a history leaves, in key order.
func (h history) live() []sift.Entry {
	entries := map[string]sift.Entry{}
	for _, w := range h {
		switch {
		case w.keys != nil:
			maps.DeleteFunc(entries, func(key string, _ sift.Entry) bool {
				return string(w.keys.Start) <= key && (w.keys.End == nil || key < string(w.keys.End))
			})
		case w.deletes || w.Expires.Equal(past):
			delete(entries, string(w.Key))
		default:
			entries[string(w.Key)] = w.Entry
		}
	}
	return slices.SortedFunc(maps.Values(entries), func(a, b sift.Entry) int { return bytes.Compare(a.Key, b.Key) })
}

func sameEntry(a, b sift.Entry) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) && a.Expires.Equal(b.Expires)
}

// check opens the store in dir, and reads it in every way: the filters and indexes matter too.
func (f fixture) check(t *testing.T, dir string, opts sift.Options) {
	t.Helper()
	db, want := open(t, dir, opts), f.history.live()
	ok(t, db.Verify(t.Context()))
	if got := scan(t, db, sift.Range{}); !slices.EqualFunc(got, want, sameEntry) {
		t.Fatalf("a scan gave %d entries, which are not the %d written", len(got), len(want))
	}
	if got := db.Stats().Options; got != f.options {
		t.Errorf("the options are %+v", got)
	}
	prefixes := map[string]bool{}
	for _, w := range f.history {
		i, live := slices.BinarySearchFunc(want, w.Key, func(e sift.Entry, key []byte) int { return bytes.Compare(e.Key, key) })
		if got, err := db.GetEntry(w.Key); live && (err != nil || !sameEntry(got, want[i])) || !live && !errors.Is(err, sift.ErrNotFound) {
			t.Fatalf("%q is %v, %v", w.Key, got, err)
		}
		prefixes[string(w.Key[:min(len(w.Key), max(f.options.Filter.PrefixBytes, 0))])] = true
	}
	for prefix := range prefixes {
		within := slices.DeleteFunc(slices.Clone(want), func(e sift.Entry) bool { return !bytes.HasPrefix(e.Key, []byte(prefix)) })
		if got := scan(t, db, sift.Prefix([]byte(prefix))); !slices.EqualFunc(got, within, sameEntry) {
			t.Fatalf("prefix %q gave %d entries, want %d", prefix, len(got), len(within))
		}
	}
	ok(t, db.Close())
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "store") }

func open(t *testing.T, dir string, opts sift.Options) *sift.DB {
	t.Helper()
	opts.MustExist = true
	db, err := sift.Open(dir, opts)
	ok(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func apply(t *testing.T, db *sift.DB, h history) {
	t.Helper()
	var b sift.Batch
	h.addTo(&b)
	ok(t, db.Apply(&b))
}

func scan(t *testing.T, db *sift.DB, keys sift.Range) (entries []sift.Entry) {
	t.Helper()
	for e, err := range db.Scan(keys) {
		ok(t, err)
		entries = append(entries, e)
	}
	return entries
}

// readFiles returns a directory's files by name.
func readFiles(t *testing.T, dir string) map[string][]byte {
	t.Helper()
	entries, err := os.ReadDir(dir)
	ok(t, err)
	files := map[string][]byte{}
	for _, entry := range entries {
		files[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name()))
		ok(t, err)
	}
	return files
}
