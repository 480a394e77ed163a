package encryption

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

var (
	oldKey = []byte("the first key, of 32 bytes: old.")
	newKey = []byte("the other key, of 32 bytes: new.")
)

const home = "/store"

func ok(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func second[T any](_ T, err error) error { return err }

// wantOnly checks that err is one of the two kinds that must never be confused.
func wantOnly(t testing.TB, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) || errors.Is(err, sift.ErrKey) && errors.Is(err, sift.ErrCorrupt) {
		t.Fatalf("%s: got %v, want %v", what, err, want)
	}
}

// disk is a simulated disk, on which tables are small.
type disk struct {
	*faultfs.FS
	t testing.TB
}

func newDisk(t testing.TB) disk { return disk{faultfs.New(), t} }

func (d disk) killed() disk { return disk{d.Kill(), d.t} }

func (d disk) with(opts sift.Options) sift.Options {
	opts.SetEnv(engine.Env{FS: d.FS, TableBytes: 8 << 10})
	return opts
}

func (d disk) options(key []byte) sift.Options {
	return d.with(sift.Options{Key: key, MemoryBytes: 4 << 20})
}

func (d disk) open(dir string, opts sift.Options) *sift.DB {
	d.t.Helper()
	db, err := sift.Open(dir, d.with(opts))
	ok(d.t, err)
	d.t.Cleanup(func() { _ = db.Close() })
	return db
}

// read returns all that the store in dir holds, which must pass Verify.
func (d disk) read(dir string, key []byte) (model, error) {
	opts := d.options(key)
	opts.ReadOnly = true
	db, err := sift.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	got := model{}
	for e, err := range db.Scan(sift.Range{}) {
		if err != nil {
			return nil, err
		}
		got[string(e.Key)] = string(e.Value)
	}
	return got, db.Verify(d.t.Context())
}

func (d disk) holds(dir string, key []byte, want model) {
	d.t.Helper()
	if got, err := d.read(dir, key); err != nil || !maps.Equal(got, want) {
		d.t.Fatalf("%s holds %d keys, which are not the %d written: %v", dir, len(got), len(want), err)
	}
}

// named returns the paths of the files in home that have one of the extensions, oldest first.
func (d disk) named(extensions ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.Files())), func(name string) bool {
		return path.Dir(name) != home || !slices.Contains(extensions, path.Ext(name))
	})
}

func (d disk) remove(extensions ...string) disk {
	for _, name := range d.named(extensions...) {
		ok(d.t, d.RemoveAll(name))
	}
	return d
}

func sameFiles(a, b map[string][]byte) bool { return maps.EqualFunc(a, b, bytes.Equal) }

// model is what a store should hold.
type model map[string]string

// Every key and value has one of these, and no file of an encrypted store may.
const keyMark, valueMark = "Customer", "Diagnosis"

func keyOf(i int) []byte { return fmt.Appendf(nil, "%s%05d%[1]s", keyMark, i) }

func valueOf(i int) []byte {
	return fmt.Appendf(nil, `{"id":%d,"%s":"%s"}`, i*7919, valueMark, strings.Repeat("x", i%50))
}

// put writes the keys from start to before end.
func (m model) put(t testing.TB, db *sift.DB, start, end int) model {
	t.Helper()
	for i := start; i < end; i++ {
		ok(t, db.Put(keyOf(i), valueOf(i)))
		m[string(keyOf(i))] = string(valueOf(i))
	}
	return m
}

// filled returns an open store that has n keys in tables, and three more in its log.
func (d disk) filled(opts sift.Options, n int) (*sift.DB, model) {
	d.t.Helper()
	db := d.open(home, opts)
	want := model{}.put(d.t, db, 0, n)
	ok(d.t, db.Compact(d.t.Context(), sift.Range{}))
	return db, want.put(d.t, db, n, n+3)
}

func streamOf(t testing.TB, db *sift.DB) []byte {
	t.Helper()
	snapshot, err := db.NewSnapshot()
	ok(t, err)
	var stream bytes.Buffer
	ok(t, second(snapshot.WriteTo(&stream)), snapshot.Close())
	return stream.Bytes()
}
