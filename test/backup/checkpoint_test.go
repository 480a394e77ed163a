package backup

import (
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func TestCheckpointLinksTablesAndThenLivesApart(t *testing.T) { synctest.Test(t, linkAndPart) }

func linkAndPart(t *testing.T) {
	src, dst := t.TempDir(), filepath.Join(t.TempDir(), "copy")
	db, want := layered(t, src, sift.Options{NoSync: true, Filter: sift.FilterOptions{Kind: sift.Ribbon, PrefixBytes: 5}}, 1)
	synctest.Wait()
	ok(t, db.Checkpoint(t.Context(), dst))
	for _, run := range db.Stats().Runs {
		for _, table := range run.Tables {
			original, err := os.Stat(filepath.Join(src, table.File))
			ok(t, err)
			if linked, err := os.Stat(filepath.Join(dst, table.File)); err != nil || !os.SameFile(original, linked) && runtime.GOOS != "windows" {
				t.Errorf("%s is not linked: %v", table.File, err)
			}
		}
	}
	copied, wantCopied := open(t, dst, sift.Options{MustExist: true, NoSync: true}), maps.Clone(want)
	if got := copied.Stats().Options; got != db.Stats().Options {
		t.Errorf("the copy's options are %+v", got)
	}
	want.write(t, db, seeded(2), 100)
	wantCopied.write(t, copied, seeded(3), 100)
	ok(t, db.Compact(t.Context(), sift.Range{}))
	wantCopied.check(t, verifiedContents(t, dst, sift.Options{}))
	ok(t, copied.Compact(t.Context(), sift.Range{}))
	want.check(t, verifiedContents(t, src, sift.Options{}))
}

func TestCheckpointLeavesMemoryAndCrossesFileSystems(t *testing.T) {
	inMemory, want := layered(t, "", sift.Options{InMemory: true}, 1)
	dst := t.TempDir()
	ok(t, inMemory.Checkpoint(t.Context(), dst))
	want.check(t, verifiedContents(t, dst, sift.Options{}))

	d := newDisk(t)
	db, want := layered(t, "/src", d.options(), 2)
	d.Inject(faultfs.On("*", faultfs.Link).Fail(faultfs.Fault{Err: faultfs.ErrInjected}))
	ok(t, db.Checkpoint(t.Context(), "/dst"))
	d.mount(d.PowerCut(faultfs.Survival{}))
	want.check(t, d.contents("/dst"))
}

func TestCheckpointSharesOutALargeMemtable(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	d := newDisk(t)
	db, want := layered(t, "", d.with(sift.Options{InMemory: true}), 1)
	want.deleteRange(t, db, sift.Range{Start: key(100), End: key(keySpace - 100)}) // It spans every cut.
	want.write(t, db, seeded(2), 500)
	want.put(t, db, sift.Entry{Value: make([]byte, 2<<20)})
	ok(t, db.Checkpoint(t.Context(), "/dst"))
	want.check(t, d.contents("/dst"))
}

func TestCheckpointKeepsTablesClipped(t *testing.T) {
	d, want := crashed(t, 1)
	ok(t, open(t, "/src", d.with(sift.Options{ReadOnly: true})).Checkpoint(t.Context(), "/dst"))
	want.check(t, d.contents("/dst"))
}

func TestCheckpointOfAnEmptyStoreIsAStore(t *testing.T) {
	dst := t.TempDir()
	ok(t, open(t, "", sift.Options{InMemory: true}).Checkpoint(t.Context(), dst))
	model{}.check(t, contents(t, open(t, dst, sift.Options{MustExist: true})))
}

func TestCheckpointHoldsAMemtableThatIsBeingFlushed(t *testing.T) {
	d := newDisk(t)
	db, want := layered(t, "/src", d.options(), 1)
	started, resume := make(chan struct{}), make(chan struct{})
	first := faultfs.On("*.sst", faultfs.Create).Nth(0)
	d.Inject(func(op faultfs.Op) faultfs.Fault {
		if first(op) {
			close(started)
			<-resume
		}
		return faultfs.Fault{}
	})
	want.put(t, db, sift.Entry{Key: []byte("only in the sealed memtable")})
	flushed := make(chan error)
	go func() { flushed <- db.Flush() }()
	<-started
	want.delete(t, db, []byte("only in the sealed memtable"))
	want.write(t, db, seeded(2), 300)
	err := db.Checkpoint(t.Context(), "/dst")
	close(resume)
	ok(t, <-flushed)
	ok(t, err)
	want.check(t, d.contents("/dst"))
}

func TestReadOnlyCheckpointOutlivesItsFiles(t *testing.T) {
	d := newDisk(t)
	src := "/src"
	writer, want := layered(t, src, d.options(), 1)
	reader := open(t, src, d.with(sift.Options{ReadOnly: true}))
	model{}.write(t, writer, seeded(2), 500)
	ok(t, writer.Compact(t.Context(), sift.Range{}))
	ok(t, writer.Close())
	ok(t, reader.Checkpoint(t.Context(), "/after a merge"))
	want.check(t, d.contents("/after a merge"))

	ok(t, d.Rename(src, "/elsewhere"))
	layered(t, src, d.options(), 3)
	ok(t, reader.Checkpoint(t.Context(), "/after a swap"))
	want.check(t, d.contents("/after a swap"))
}

func TestCheckpointChecksWhatItCopies(t *testing.T) {
	d, _ := crashed(t, 1)
	db := open(t, "/src", d.with(sift.Options{ReadOnly: true}))
	d.Inject(faultfs.On("*", faultfs.Link).Fail(faultfs.Fault{Err: syscall.EXDEV}))
	for _, table := range d.tables("/src") {
		file := "/src/" + base.TableFile.Name(table.File)
		for at := 0; at < int(table.FileBytes); at += int(table.FileBytes-1) / effort(5) {
			d.edit(file, flipAt(at))
			wantCorruptFile(t, db.Checkpoint(t.Context(), "/dst"), file)
			d.edit(file, flipAt(at))
		}
	}
	if names := d.list("/"); len(names) != 1 {
		t.Errorf("the disk holds %q", names)
	}
	ok(t, db.Checkpoint(t.Context(), "/dst"))
}

func TestCheckpointSavesAStoreWhoseFilesWereRemoved(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be removed")
	}
	for _, pattern := range []string{"*.sst", "*"} {
		src, dst := t.TempDir(), t.TempDir()
		db, want := layered(t, src, sift.Options{NoSync: true}, 1)
		ok(t, db.WaitIdle(t.Context()))
		want.write(t, db, seeded(2), 20)
		files, err := filepath.Glob(filepath.Join(src, pattern))
		ok(t, err)
		for _, file := range files {
			ok(t, os.Remove(file))
		}
		_ = db.Flush() // It may be the first to notice.
		ok(t, db.Checkpoint(t.Context(), dst))
		want.check(t, verifiedContents(t, dst, sift.Options{}))
		wantError(t, db.Close(), sift.ErrFailed)
	}
}

// keepWriting sets every key to the same, growing number in batches, until stop is called.
func keepWriting(t *testing.T, db *sift.DB, keys int) (stop func()) {
	apply := func(round int) {
		var b sift.Batch
		for i := range keys {
			b.Put(key(i), strconv.AppendInt(nil, int64(round), 10))
		}
		if err := db.Apply(&b); err != nil {
			t.Error(err)
		}
	}
	apply(0)
	done := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for round := 1; ; round++ {
			select {
			case <-done:
				return
			default:
				apply(round)
			}
		}
	})
	return func() {
		close(done)
		writer.Wait()
	}
}

func TestCheckpointsAndVerifyBesideAWriter(t *testing.T) {
	const keys = 40
	src := t.TempDir()
	db := open(t, src, sift.Options{MemtableBytes: 64 << 10})
	defer keepWriting(t, db, keys)()
	for round := range effort(30) {
		from := db
		if round%2 == 1 {
			from = open(t, src, sift.Options{ReadOnly: true})
		}
		dst := t.TempDir()
		ok(t, from.Verify(t.Context()))
		ok(t, from.Checkpoint(t.Context(), dst))
		got, want := verifiedContents(t, dst, sift.Options{}), model{}
		for i := range keys {
			want[string(key(i))] = got[string(key(0))]
		}
		want.check(t, got)
	}
}
