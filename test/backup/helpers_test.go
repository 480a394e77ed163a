package backup

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

var farFuture = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// disk is a simulated disk, on which tables are tiny.
type disk struct {
	*faultfs.FS
	t testing.TB
}

func newDisk(t testing.TB) *disk {
	d := &disk{faultfs.New(), t}
	if user := os.Geteuid(); user != 0 { // A copy goes to the real process's user, unless that is root.
		d.SetUser(user, faultfs.DefaultUser)
	}
	return d
}

// mount makes later calls use another file system, such as an image of this one.
func (d *disk) mount(files *faultfs.FS) { d.FS = files }

// with returns options that lead to the disk.
func (d *disk) with(opts sift.Options) sift.Options {
	opts.SetEnv(engine.Env{FS: d.FS, TableBytes: 4 << 10})
	return opts
}

func (d *disk) options() sift.Options { return d.with(sift.Options{}) }

// contents reads the store in dir, which must pass Verify.
func (d *disk) contents(dir string) model {
	d.t.Helper()
	return verifiedContents(d.t, dir, d.options())
}

// list returns the names in a directory, or none if it is missing.
func (d *disk) list(path string) []string {
	dir, err := d.OpenDir(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	ok(d.t, err)
	defer dir.Close()
	names, err := dir.List()
	ok(d.t, err)
	return names
}

func (d *disk) mkdir(path string) { ok(d.t, vfs.MakeDir(d.FS, path, fs.ModePerm)) }

// filesIn returns the files below a directory, by path.
func (d *disk) filesIn(dir string) map[string][]byte {
	files := d.Files()
	maps.DeleteFunc(files, func(name string, _ []byte) bool { return !strings.HasPrefix(name, dir+"/") })
	return files
}

// named returns the paths of a directory's files that have an extension, in order.
func (d *disk) named(dir, extension string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.filesIn(dir))), func(name string) bool { return path.Ext(name) != extension })
}

func (d *disk) edit(file string, change func([]byte) []byte) {
	ok(d.t, d.Overwrite(file, change(d.Files()[file])))
}

func flipAt(offset int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[offset] ^= 1 << (offset % 8)
		return data
	}
}

func open(t testing.TB, dir string, opts sift.Options) *sift.DB {
	t.Helper()
	db, err := sift.Open(dir, opts)
	ok(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// value is an entry without its key.
type value struct {
	data    string
	expires int64
}

// model is what a store should hold.
type model map[string]value

func valueOf(e sift.Entry) value {
	if e.Expires.IsZero() {
		return value{data: string(e.Value)}
	}
	return value{string(e.Value), e.Expires.UnixNano()}
}

func key(i int) []byte { return fmt.Appendf(nil, "key%05d", i) }

const keySpace = 1500

func contains(r sift.Range, key string) bool {
	return string(r.Start) <= key && (len(r.End) == 0 || key < string(r.End))
}

func (m model) put(t testing.TB, db *sift.DB, e sift.Entry) {
	ok(t, db.PutEntry(e))
	m[string(e.Key)] = valueOf(e)
}

func (m model) delete(t testing.TB, db *sift.DB, key []byte) {
	ok(t, db.Delete(key))
	delete(m, string(key))
}

func (m model) deleteRange(t testing.TB, db *sift.DB, r sift.Range) {
	ok(t, db.DeleteRange(r))
	maps.DeleteFunc(m, func(key string, _ value) bool { return contains(r, key) })
}

// write makes n random writes of every kind.
func (m model) write(t testing.TB, db *sift.DB, random *rand.Rand, n int) {
	for range n {
		i := random.IntN(keySpace)
		e := sift.Entry{Key: key(i), Value: fmt.Appendf(nil, "%x%s", random.Uint64(), strings.Repeat("v", random.IntN(40)))}
		if i%100 == 7 {
			e.Value = bytes.Repeat(e.Value, base.LargeValueBytes/8) // It is kept apart from its key.
		}
		switch choice := random.IntN(100); {
		case choice < 1:
			m.deleteRange(t, db, sift.Range{Start: e.Key, End: key(i + 1 + random.IntN(30))})
		case choice < 15:
			m.delete(t, db, e.Key)
		case choice < 25:
			e.Expires = farFuture.Add(time.Duration(i))
			fallthrough
		default:
			m.put(t, db, e)
		}
	}
}

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 1)) }

// layered opens a store that has several runs and writes in its memtable.
func layered(t testing.TB, dir string, opts sift.Options, seed int) (*sift.DB, model) {
	opts.Compaction = sift.Tiered
	db, want, random := open(t, dir, opts), model{}, seeded(seed)
	for _, n := range []int{1500, 400, 100} {
		want.write(t, db, random, n)
		ok(t, db.Flush())
	}
	want.write(t, db, random, 60)
	return db, want
}

// killMidMerge holds a merge of the whole store at its nth table, which leaves its inputs
// clipped, calls meanwhile, and returns what a kill would then leave. It needs a bubble.
func (d *disk) killMidMerge(t *testing.T, db *sift.DB, nth int, meanwhile func()) *faultfs.FS {
	ok(t, db.Flush())
	synctest.Wait()
	block, release := faultfs.On("*.sst", faultfs.Sync).Nth(nth).Block()
	defer release(faultfs.Fault{})
	d.Inject(block)
	go db.Compact(t.Context(), sift.Range{}) //nolint:errcheck // Only its start matters.
	synctest.Wait()
	d.Inject(nil) // If the merge had fewer tables, a flush must not be held in its place.
	meanwhile()
	synctest.Wait()
	return d.Kill()
}

// crashed leaves in "src" a killed store with several runs, clipped tables and a log.
func crashed(t *testing.T, seed int) (*disk, model) {
	// Background merges are not seeded, and now and then the kill finds no table clipped.
	for try := range 10 {
		if d, want := crashedMidMerge(t, seed+1000*try); slices.ContainsFunc(d.tables("/src"), clipped) {
			return d, want
		}
	}
	t.Fatal("no table is ever clipped")
	return nil, nil
}

func crashedMidMerge(t *testing.T, seed int) (d *disk, want model) {
	d = newDisk(t)
	var image *faultfs.FS
	synctest.Test(t, func(t *testing.T) {
		var db *sift.DB
		db, want = layered(t, "/src", d.options(), seed)
		image = d.killMidMerge(t, db, 1+seed%2, func() {
			random := seeded(-seed)
			want.write(t, db, random, 100)
			ok(t, db.Flush())
			want.write(t, db, random, 60)
		})
	})
	d.mount(image)
	return d, want
}

func (d *disk) tables(path string) []*compaction.Table { return d.state(path).Tables }

func (d *disk) state(path string) manifest.State {
	dir, err := d.OpenDir(path)
	ok(d.t, err)
	defer dir.Close()
	listed, err := files.List(dir)
	ok(d.t, err)
	state, err := listed.State(nil)
	ok(d.t, err)
	return state
}

func clipped(t *compaction.Table) bool { return t.Bytes < t.FileBytes }

func contents(t testing.TB, db *sift.DB) model {
	t.Helper()
	got := model{}
	for e, err := range db.Scan(sift.Range{}) {
		ok(t, err)
		got[string(e.Key)] = valueOf(e)
	}
	return got
}

// verifiedContents reads the store in dir, which must pass Verify.
func verifiedContents(t testing.TB, dir string, opts sift.Options) model {
	t.Helper()
	opts.ReadOnly = true
	db, err := sift.Open(dir, opts)
	ok(t, err)
	defer db.Close()
	ok(t, db.Verify(t.Context()))
	return contents(t, db)
}

// differences returns the keys on which two models disagree, in order.
func (m model) differences(other model) (keys []string) {
	for key, want := range m {
		if got, found := other[key]; !found || got != want {
			keys = append(keys, key)
		}
	}
	for key := range other {
		if _, found := m[key]; !found {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (m model) check(t testing.TB, got model) {
	t.Helper()
	if keys := m.differences(got); len(keys) > 0 {
		t.Fatalf("%d keys differ; %q is %v, want %v", len(keys), keys[0], got[keys[0]], m[keys[0]])
	}
}

func streamOf(t testing.TB, db *sift.DB) []byte {
	t.Helper()
	snapshot, err := db.NewSnapshot()
	ok(t, err)
	defer snapshot.Close()
	var stream bytes.Buffer
	n, err := snapshot.WriteTo(&stream)
	ok(t, err)
	if n != int64(stream.Len()) {
		t.Fatalf("WriteTo counted %d of %d bytes", n, stream.Len())
	}
	return stream.Bytes()
}

// effort scales a count down for -short.
func effort(n int) int {
	if testing.Short() {
		return max(n/5, 1)
	}
	return n
}

var allFlag = flag.Bool("crash.all", false, "try every case of the slow sweeps too")

// slowStride is the step through a sweep that takes long.
func slowStride() int {
	switch {
	case *allFlag:
		return 1
	case testing.Short():
		return 11
	}
	return 3
}

// storedFiles counts a store's tables and value files.
func (d *disk) storedFiles(dir string) int {
	state := d.state(dir)
	return len(files.StoredFiles(state))
}
