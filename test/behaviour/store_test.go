package behaviour

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/engine"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

var (
	everything = sift.Range{}
	strategies = []sift.Strategy{sift.Adaptive, sift.Leveled, sift.Tiered}

	// With these two, a few hundred keys make several runs of several tables.
	tinyMemtable = sift.Options{NoSync: true, MemtableBytes: 4 * kib}
	tinyTables   = engine.Env{TableBytes: 2 * kib}

	unsynced = sift.Options{NoSync: true}
)

// A store is a DB that can be reopened, and whose helpers end the test on an error.
type store struct {
	*sift.DB
	t    testing.TB
	root string
	env  engine.Env
	dir  string
	opts sift.Options
}

func open(t testing.TB, opts sift.Options) *store {
	t.Helper()
	return openIn(t, engine.Env{}, opts)
}

func openIn(t testing.TB, env engine.Env, opts sift.Options) *store {
	t.Helper()
	root := t.TempDir()
	s := &store{t: t, root: root, env: env, dir: filepath.Join(root, "store"), opts: opts}
	s.start()
	t.Cleanup(func() {
		if err := s.Close(); err != nil && !errors.Is(err, sift.ErrClosed) {
			t.Errorf("Close: %v", err)
		}
	})
	return s
}

func (s *store) start() {
	s.t.Helper()
	opts := s.opts
	opts.SetEnv(s.env)
	db, err := sift.Open(s.dir, opts)
	ok(s.t, err)
	s.DB = db
}

func (s *store) reopen() {
	s.t.Helper()
	ok(s.t, s.Close())
	s.start()
}

// reopenImage carries on from what a killed process would have left.
func (s *store) reopenImage() {
	s.t.Helper()
	files := stableFiles(s.t, s.dir)
	ok(s.t, s.Close())
	ok(s.t, os.RemoveAll(s.dir))
	ok(s.t, os.Mkdir(s.dir, 0o700))
	for name, data := range files {
		ok(s.t, os.WriteFile(filepath.Join(s.dir, name), data, 0o600))
	}
	s.start()
}

// stableFiles reads dir until two readings agree, since a merge may be changing it.
func stableFiles(t testing.TB, dir string) map[string][]byte {
	t.Helper()
	root, err := os.OpenRoot(dir)
	ok(t, err)
	defer root.Close()
	var previous map[string][]byte
	for {
		files := map[string][]byte{}
		for name := range fileSizes(t, dir) {
			if name == "sift.lock" { // Windows refuses to read it
				continue
			}
			data, err := fs.ReadFile(root.FS(), name)                                 // On Windows, this lets a merge remove the file.
			if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) { // as when it is being removed
				ok(t, err)
			}
			files[name] = data
		}
		if previous != nil && maps.EqualFunc(files, previous, bytes.Equal) {
			return files
		}
		previous = files
	}
}

func fileSizes(t testing.TB, dir string) map[string]int64 {
	t.Helper()
	entries, err := os.ReadDir(dir)
	ok(t, err)
	sizes := map[string]int64{}
	for _, entry := range entries {
		info, err := entry.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		ok(t, err)
		sizes[entry.Name()] = info.Size()
	}
	return sizes
}

// diskBytes asks the file system, and not Stats.
func (s *store) diskBytes() (total int64) {
	s.t.Helper()
	for _, size := range fileSizes(s.t, s.dir) {
		total += size
	}
	return total
}

func (s *store) put(key, value string) { s.t.Helper(); ok(s.t, s.Put([]byte(key), []byte(value))) }
func (s *store) flush()                { s.t.Helper(); ok(s.t, s.Flush()) }
func (s *store) compact(r sift.Range)  { s.t.Helper(); ok(s.t, s.Compact(s.t.Context(), r)) }
func (s *store) waitIdle()             { s.t.Helper(); ok(s.t, s.WaitIdle(s.t.Context())) }
func (s *store) verify()               { s.t.Helper(); ok(s.t, s.Verify(s.t.Context())) }

func (s *store) update(fn func(*sift.Txn) error) {
	s.t.Helper()
	ok(s.t, s.Update(s.t.Context(), fn))
}

func (s *store) snapshot() *sift.Snapshot {
	s.t.Helper()
	snapshot, err := s.NewSnapshot()
	ok(s.t, err)
	s.t.Cleanup(func() { _ = snapshot.Close() }) // or Windows could not remove its files
	return snapshot
}

func (s *store) explain(key []byte) sift.Trace {
	s.t.Helper()
	trace, err := s.Explain(key)
	ok(s.t, err)
	return trace
}

func (s *store) tables() (tables []sift.TableStats) {
	for _, run := range s.Stats().Runs {
		tables = append(tables, run.Tables...)
	}
	return tables
}

// fill puts key(i) for each i in ids, with values that do not compress.
func (s *store) fill(ids []int, valueBytes int) {
	s.t.Helper()
	for _, i := range ids {
		if err := s.Put(key(i), noise(i, valueBytes)); err != nil {
			s.t.Fatal(err)
		}
	}
}

// A layout says where settle leaves the data written so far.
type layout struct {
	name    string
	settle  func(*store)
	reopens bool // and so ends snapshots and cursors
}

var layouts = []layout{
	{"memtable", func(*store) {}, false},
	{"flushed", (*store).flush, false},
	{"compacted", func(s *store) { s.compact(everything) }, false},
	{"reopened", (*store).reopen, true},
	{"recovered", (*store).reopenImage, true},
}

func inEveryLayout(t *testing.T, test func(*testing.T, *store, layout)) {
	t.Parallel()
	for _, l := range layouts {
		t.Run(l.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, openIn(t, tinyTables, tinyMemtable), l) })
		})
	}
}

// withEveryStrategy runs test in a bubble, with opts.Compaction set each way.
func withEveryStrategy(t *testing.T, env engine.Env, opts sift.Options, test func(*testing.T, *store)) {
	t.Parallel()
	for _, opts.Compaction = range strategies {
		t.Run(opts.Compaction.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, openIn(t, env, opts)) })
		})
	}
}

// inBubble runs a parallel test on a fake clock.
func inBubble(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	synctest.Test(t, test)
}

func ok(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("unexpected error: %v", err)
	}
}

func wantError(t testing.TB, call string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got error %v, want %v", call, got, want)
	}
}

// errorOf drops the result of a call that is expected to fail.
func errorOf[T any](_ T, err error) error { return err }

// size picks the size of a workload for a full or a -short run.
func size(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// key sorts as i does.
func key(i int) []byte { return fmt.Appendf(nil, "key%09d", i) }

// absentKey falls just after key(i).
func absentKey(i int) []byte { return append(key(i), '?') }

func keyRange(start, end int) sift.Range { return sift.Range{Start: key(start), End: key(end)} }

func span(start, end string) sift.Range { return sift.Range{Start: []byte(start), End: []byte(end)} }

func ascending(n int) []int {
	ids := make([]int, n)
	for i := range ids {
		ids[i] = i
	}
	return ids
}

func shuffled(n int) []int { return seeded(1).Perm(n) }

// noise is n bytes that depend only on seed and do not compress.
func noise(seed, n int) []byte {
	var source rand.PCG
	source.Seed(uint64(seed), 1)
	out := make([]byte, 0, n+7)
	for len(out) < n {
		out = binary.LittleEndian.AppendUint64(out, source.Uint64())
	}
	return out[:n:n]
}
