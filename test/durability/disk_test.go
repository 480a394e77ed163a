package durability

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

var seedFlag = flag.Uint64("crash.seed", 1, "seed for workloads and power cuts")

var (
	tiny     = sift.Options{MemtableBytes: 4 << 10, MemoryBytes: 1 << 20}
	roomy    = sift.Options{MemtableBytes: 1 << 20} // nothing is flushed unasked
	readOnly = sift.Options{ReadOnly: true, MemoryBytes: 1 << 20}

	injected = faultfs.Fault{Err: faultfs.ErrInjected}
)

const tableBytes = 2 << 10

// openManifest matches the operations on a manifest that is being written, which go by its first name.
const openManifest = "*.partial"

// stride is the step through a list of cases: all of them, or a sample with -short.
func stride(short int) int {
	if testing.Short() {
		return short
	}
	return 1
}

var allFlag = flag.Bool("crash.all", false, "try every case of the slow sweeps too; takes minutes")

// slowStride is stride for a sweep that takes long: a third of it, unless all is asked for.
func slowStride(short int) int {
	if testing.Short() || *allFlag {
		return stride(short)
	}
	return 3
}

// stride samples the cases of a workload with large values even without -short, since each is slow.
func (w workload) stride(short int, usual func(int) int) int {
	if w.valueBytes < base.LargeValueBytes || *allFlag {
		return usual(short)
	}
	return short * stride(5)
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func second[T any](_ T, err error) error { return err }

func wantError(t *testing.T, what string, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("%s: got %v, want %v", what, err, target)
		}
	}
}

func wantState(t *testing.T, db *sift.DB, want state) {
	t.Helper()
	_, err := wrongAnswer(db, want, nil, nil)
	must(t, err)
}

// disk is a simulated file system and the place of a store on it.
type disk struct {
	*faultfs.FS
	t    *testing.T
	dir  string
	skew func() time.Duration // of the wall clock; nil for none
	key  []byte
}

var storeKey = []byte("thirty-two bytes, as a key needs")

// newDisk returns an empty disk, on which Open has two directories to make.
func newDisk(t *testing.T) disk {
	return disk{faultfs.New(), t, "/data/store", nil, nil}
}

func (d disk) killed() disk                     { return disk{d.Kill(), d.t, d.dir, nil, d.key} }
func (d disk) powerCut(s faultfs.Survival) disk { return disk{d.PowerCut(s), d.t, d.dir, nil, d.key} }
func (d disk) sibling(name string) disk {
	return disk{d.FS, d.t, path.Join(path.Dir(d.dir), name), nil, d.key}
}

func (d disk) tryOpen(opts sift.Options) (*sift.DB, error) {
	opts.SetEnv(engine.Env{FS: d.FS, TableBytes: tableBytes, ClockSkew: d.skew})
	opts.Key = d.key
	return sift.Open(d.dir, opts)
}

// open opens a store that is closed when the test ends, if not before.
func (d disk) open(opts sift.Options) *sift.DB {
	d.t.Helper()
	db, err := d.tryOpen(opts)
	must(d.t, err)
	d.t.Cleanup(func() { _ = db.Close() })
	return db
}

// recoverTo opens and closes the store, which must hold one of the states, and returns it.
func (d disk) recoverTo(states allowed, opts sift.Options) (state, error) {
	db, err := d.tryOpen(opts)
	if err != nil {
		return nil, fmt.Errorf("open: %w", err)
	}
	got, err := scan(db)
	if err == nil {
		err = states.check(got)
	}
	return got, errors.Join(err, db.Close())
}

// holds is recoverTo for a test that ends if the store does not.
func (d disk) holds(what string, states ...state) {
	d.t.Helper()
	if _, err := d.recoverTo(states, tiny); err != nil {
		d.t.Fatalf("%s: %v", what, err)
	}
}

// stored returns every file but the lock and the reserve, which hold no data.
func (d disk) stored() map[string][]byte {
	files := d.Files()
	delete(files, path.Join(d.dir, vfs.LockName))
	delete(files, path.Join(d.dir, base.ReserveName))
	return files
}

// paths returns the paths of the store's files that match a pattern, oldest first.
func (d disk) paths(pattern string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.Files())), func(name string) bool {
		matched, _ := path.Match(path.Join(d.dir, pattern), name)
		return !matched
	})
}

// squeeze leaves not one byte free, as another program might.
func (d disk) squeeze() { d.SetCapacity(d.UsedBytes()) }

// mkdir makes the store's directory, durably.
func (d disk) mkdir() { must(d.t, vfs.MakeDir(d.FS, d.dir, fs.ModePerm)) }

// with returns an image in which one file has other contents.
func (d disk) with(name string, data []byte) disk {
	image := d.killed()
	must(d.t, image.Overwrite(name, data))
	return image
}

func (d disk) without(name string) disk {
	image := d.killed()
	must(d.t, image.RemoveAll(name))
	return image
}

// openOrUntouched is tryOpen that ends the test if a failure changed or leaked anything.
func (d disk) openOrUntouched(what string, opts sift.Options) (*sift.DB, error) {
	d.t.Helper()
	before, handles := d.stored(), d.OpenHandles()
	db, err := d.tryOpen(opts)
	if err != nil && (!sameFiles(before, d.stored()) || d.OpenHandles() != handles) {
		d.t.Fatalf("%s: a failed Open changed the store or left a file open: %v", what, err)
	}
	return db, err
}

// refusal checks that Open fails with the cause, for reading and for writing, and returns the error.
func (d disk) refusal(what string, cause error) (err error) {
	d.t.Helper()
	for _, opts := range []sift.Options{readOnly, tiny} {
		var db *sift.DB
		if db, err = d.openOrUntouched(what, opts); err == nil {
			must(d.t, db.Close())
		}
		wantError(d.t, what, err, cause)
	}
	return err
}

func (d disk) isCorrupt(what string) {
	d.t.Helper()
	_ = d.refusal(what, sift.ErrCorrupt)
}

func sameFiles(a, b map[string][]byte) bool { return maps.EqualFunc(a, b, bytes.Equal) }

func flipped(data []byte, off int, mask byte) []byte {
	data = bytes.Clone(data)
	data[off] ^= mask
	return data
}

// fill writes n random batches and returns the state that they lead to.
func fill(t *testing.T, db *sift.DB, g *generator, from state, n int) state {
	t.Helper()
	for range n {
		batch := g.batch()
		must(t, apply(db, false, batch...))
		from = from.after(batch...)
	}
	return from
}
