package durability

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/wal"
)

// recordFile is a log or manifest, whose record i lies between offsets i and i+1.
type recordFile struct {
	name    string
	data    []byte
	offsets []int
}

func (d disk) records(kind base.FileKind, name string) recordFile {
	f := recordFile{name, d.Files()[name], []int{base.HeaderBytes}}
	parsed, err := wal.Parse(kind, name, f.data, nil)
	must(d.t, err)
	for r := range parsed.Records() {
		f.offsets = append(f.offsets, int(r.End()))
	}
	return f
}

// log returns the older (0) or the newer (1) of the two live logs.
func (d disk) log(n int) recordFile {
	names := d.paths("*.log")
	return d.records(base.LogFile, names[len(names)-2+n])
}

func (f recordFile) last() (start, end int) {
	return f.offsets[len(f.offsets)-2], f.offsets[len(f.offsets)-1]
}

// replaced returns the file with other bytes at an offset.
func (f recordFile) replaced(off int, p []byte) []byte {
	data := bytes.Clone(f.data)
	copy(data[off:], p)
	return data
}

// tears returns the ways in which a crash can spoil the last record from off onwards.
func (f recordFile) tears(off int) map[string][]byte {
	_, end := f.last()
	scrambled := bytes.Clone(f.data[off:end])
	for i := range scrambled {
		scrambled[i] ^= byte(i*37) | 1
	}
	return map[string][]byte{
		"cut":       f.data[:off],
		"zeroed":    f.replaced(off, make([]byte, end-off)),
		"scrambled": f.replaced(off, scrambled),
	}
}

// history writes n batches and returns the states from before the first to after the last.
func history(t *testing.T, db *sift.DB, g *generator, n int) []state {
	states := []state{{}}
	for range n {
		states = append(states, fill(t, db, g, states[len(states)-1], 1))
	}
	return states
}

func TestTornLogTailLosesOnlyItsBatch(t *testing.T) {
	t.Parallel()
	d, g := newDisk(t), newGenerator(1, 40, 6, 50)
	db := d.open(roomy)
	want := fill(t, db, g, state{}, 5)
	must(t, apply(db, false, g.put("a"), edit{key: g.keys[0], end: g.keys[20]}, g.put("b"), g.put("z")))
	d = d.killed()
	log, images := d.log(0), 0
	start, end := log.last()
	for off := start; off < end; off += stride(7) {
		for how, data := range log.tears(off) {
			d.with(log.name, data).holds(fmt.Sprint(how, " at ", off), want)
			images++
		}
	}
	t.Logf("%d damaged images", images)
}

func TestWritesAfterATornTailSurviveTheNextCrash(t *testing.T) {
	t.Parallel()
	d, g, want := newDisk(t), newGenerator(1, 40, 6, 50), state{}
	for range 5 {
		db := d.open(roomy)
		wantState(t, db, want)
		want = fill(t, db, g, want, 3)
		must(t, apply(db, false, g.batch()...))
		d = d.powerCut(faultfs.Survival{})
		log := d.log(0)
		_, end := log.last()
		d = d.with(log.name, log.data[:end-5])
	}
	d.holds("at the end", want)
}

func TestDamageInsideASyncedLogIsReportedWithItsPlace(t *testing.T) {
	t.Parallel()
	images := 0
	for _, c := range []struct {
		records int
		damaged []int
	}{{1000, []int{10, 998}}, {2, []int{0}}, {20, []int{0, 1, 9, 17, 18}}} {
		d := newDisk(t)
		history(t, d.open(roomy), newGenerator(1, 40, 6, 20), c.records)
		d = d.killed()
		log := d.log(0)
		for _, i := range c.damaged {
			for off := log.offsets[i]; off < log.offsets[i+1]; off += stride(7) {
				what := fmt.Sprintf("a flip at %d, in record %d of %d", off, i, c.records)
				err := d.with(log.name, flipped(log.data, off, 1<<(off%8))).refusal(what, sift.ErrCorrupt)
				if at, ok := errors.AsType[*sift.CorruptError](err); !ok || at.Offset != int64(log.offsets[i]) ||
					!strings.HasSuffix(log.name, filepath.ToSlash(at.File)) {
					t.Fatalf("%s: %v", what, err)
				}
				images++
			}
		}
	}
	t.Logf("%d damaged images", images)
}

func TestLostPageOfUnsyncedWritesDropsAllAfterIt(t *testing.T) {
	t.Parallel()
	const pageBytes = 4096
	d, g := newDisk(t), newGenerator(1, 40, 6, 100)
	db := d.open(roomy)
	states := history(t, db, g, 1)
	for i := range 100 {
		batch := g.batch()
		must(t, apply(db, true, batch...))
		states = append(states, states[i+1].after(batch...))
	}
	d = d.killed()
	log := d.log(0)
	for page := pageBytes; page+2*pageBytes < len(log.data); page += pageBytes {
		whole := slices.IndexFunc(log.offsets, func(end int) bool { return end > page }) - 1
		d.with(log.name, log.replaced(page, make([]byte, pageBytes))).holds(fmt.Sprint("page at ", page), states[whole])
	}
}

func TestLaterWritesNeverSurviveWithoutEarlierOnes(t *testing.T) {
	t.Parallel()
	d, g := newDisk(t), newGenerator(1, 40, 6, 50)
	db := d.open(tiny)
	block, release := faultfs.On("*", faultfs.Create).Block() // holds the flush back
	defer release(faultfs.Fault{})
	d.Inject(block)
	want := fill(t, db, g, state{}, 1)
	d.killed().without(d.log(0).name).isCorrupt("without the only log in use")
	for len(d.log(1).offsets) < 3 {
		want = fill(t, db, g, want, 1)
	}
	d = d.killed()
	d.killed().holds("with two live logs", want)
	older, newer := d.log(0), d.log(1)
	for _, off := range older.offsets[:len(older.offsets)-1] {
		d.with(older.name, older.data[:off]).isCorrupt(fmt.Sprint("the older log cut at ", off))
	}
	d.without(older.name).isCorrupt("without the older log")
	d.without(newer.name).isCorrupt("without the newer log")
}

func TestLogLargerThanTheMemtableIsRecoveredInFull(t *testing.T) {
	t.Parallel()
	dir, image := t.TempDir(), t.TempDir()
	db, want := openReal(t, dir, sift.Options{NoSync: true}), state{}
	for i := range 30 << 10 / stride(10) {
		key := fmt.Sprintf("%08d", i*7919%100_003)
		want[key] = strings.Repeat(key, 128)
		must(t, db.Put([]byte(key), []byte(want[key])))
	}
	if flushes := db.Stats().Compaction.Flushes; flushes > 0 {
		t.Fatalf("%d flushes have shortened the log", flushes)
	}
	copyFiles(t, dir, image)
	wantState(t, openReal(t, image, sift.Options{MemtableBytes: 64 << 10}), want)
}

func TestEveryKindOfLastWriteSurvivesReopening(t *testing.T) {
	t.Parallel()
	const century = 100 * 365 * 24 * time.Hour
	b, c, v := []byte("b"), []byte("c"), []byte("new")
	first := state{"a": "old", "b": "old", "c": "old"}
	put, gone := first.after(edit{key: "b", value: "new"}), first.after(edit{key: "b"})
	for name, last := range map[string]struct {
		write func(*sift.DB) error
		want  state
	}{
		"Put":         {func(db *sift.DB) error { return db.Put(b, v) }, put},
		"PutTTL":      {func(db *sift.DB) error { return db.PutTTL(b, v, century) }, put},
		"PutEntry":    {func(db *sift.DB) error { return db.PutEntry(sift.Entry{Key: b, Expires: time.Unix(1, 0)}) }, gone},
		"Delete":      {func(db *sift.DB) error { return db.Delete(b) }, gone},
		"DeleteRange": {func(db *sift.DB) error { return db.DeleteRange(sift.Range{Start: b, End: c}) }, gone},
		"DeleteAll":   {(*sift.DB).DeleteAll, state{}},
		"Apply":       {func(db *sift.DB) error { return apply(db, false, edit{key: "b"}, edit{key: "b", value: "new"}) }, put},
		"empty Apply": {func(db *sift.DB) error { return apply(db, false) }, first},
		"Update": {func(db *sift.DB) error {
			return db.Update(context.Background(), func(txn *sift.Txn) error { return txn.Put(b, v) })
		}, put},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDisk(t)
			reopen := func(d disk, want state) *sift.DB {
				db := d.open(tiny)
				_, err := wrongAnswer(db, want, first.keys(), nil)
				must(t, err)
				return db
			}
			db := d.open(tiny)
			must(t, apply(db, false, edit{key: "a", value: "old"}, edit{key: "b", value: "old"}, edit{key: "c", value: "old"}))
			must(t, db.Flush(), last.write(db))
			cut := d.powerCut(faultfs.Survival{})
			must(t, db.Close())
			for _, d := range []disk{d, cut} {
				db, overwrite := reopen(d, last.want), edit{key: "b", value: "newest"}
				must(t, apply(db, false, overwrite))
				reopen(d.powerCut(faultfs.Survival{}), last.want.after(overwrite))
				must(t, db.Close())
				reopen(d, last.want.after(overwrite))
			}
		})
	}
}

func TestReadOnlyOpenOfATornImageChangesNothing(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	states := history(t, d.open(roomy), newGenerator(1, 40, 6, 50), 10)
	log := d.log(0)
	_, end := log.last()
	d = d.with(log.name, log.data[:end-3]).without(d.dir + "/" + vfs.LockName)
	d.Inject(func(op faultfs.Op) faultfs.Fault {
		if op.Mutates() {
			t.Errorf("a read-only store tried to %v", op)
		}
		return faultfs.Fault{}
	})
	_, err := d.recoverTo(allowed{states[9]}, readOnly)
	must(t, err)
}
