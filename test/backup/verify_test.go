package backup

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func wantCorruptFile(t *testing.T, err error, file string) {
	t.Helper()
	if corrupt, ok := errors.AsType[*sift.CorruptError](err); !ok || filepath.Base(corrupt.File) != filepath.Base(file) {
		t.Fatalf("got %v, want damage in %s", err, file)
	}
}

func TestVerifyFindsEveryFlippedByteUnderAnOpenStore(t *testing.T) { synctest.Test(t, flipEveryByte) }

func flipEveryByte(t *testing.T) {
	d := newDisk(t)
	db, want := open(t, "/src", d.with(sift.Options{Compaction: sift.Tiered, Filter: sift.FilterOptions{PrefixBytes: 6}})), model{}
	want.write(t, db, seeded(1), 120)
	ok(t, db.Flush())
	want.deleteRange(t, db, sift.Range{Start: key(100), End: key(200)})
	ok(t, db.Flush())
	want.write(t, db, seeded(2), 5)
	for range 3 {
		want.check(t, contents(t, db)) // Fill the cache, which Verify must not trust.
	}
	synctest.Wait()
	flips := 0
	for file, data := range d.filesIn("/src") {
		if filepath.Ext(file) == ".log" {
			data = bytes.TrimRight(data, "\x00") // Reserved space means nothing.
		}
		for at := 0; at < len(data); at += 5 / effort(5) {
			d.edit(file, flipAt(at))
			err := db.Verify(t.Context())
			if filepath.Ext(file) == ".manifest" {
				wantError(t, err, sift.ErrCorrupt) // An older state may name a log that is gone.
			} else {
				wantCorruptFile(t, err, file)
			}
			d.edit(file, flipAt(at))
			flips++
		}
	}
	ok(t, db.Verify(t.Context()))
	t.Logf("%d flips", flips)
}

func TestVerifyMissesNoFileThatIsRemovedOrReplaced(t *testing.T) {
	for _, opts := range []sift.Options{{}, {ReadOnly: true}} {
		d, _ := crashed(t, 1)
		db := open(t, "/src", d.with(opts))
		ok(t, db.WaitIdle(t.Context()))
		var tables []string
		for _, table := range d.tables("/src") {
			tables = append(tables, "/src/"+base.TableFile.Name(table.File))
		}
		for _, file := range append(append(d.named("/src", ".log"), d.named("/src", ".manifest")...), tables[0]) {
			ok(t, d.Rename(file, "/aside"))
			wantError(t, db.Verify(t.Context()), sift.ErrCorrupt)
			ok(t, d.Overwrite(file, d.Files()[tables[1]]))
			wantError(t, db.Verify(t.Context()), sift.ErrCorrupt)
			ok(t, d.RemoveAll(file))
			ok(t, d.Rename("/aside", file))
			ok(t, db.Verify(t.Context()))
		}
	}
}

func TestVerifyStopsWhenAskedAndReportsReadErrors(t *testing.T) {
	d, _ := crashed(t, 1)
	db := open(t, "/src", d.with(sift.Options{ReadOnly: true}))
	handles := d.OpenHandles()
	ctx, cancel := context.WithCancel(t.Context())
	d.Inject(func(op faultfs.Op) faultfs.Fault {
		if op.Mutates() {
			t.Errorf("Verify did %v", op)
		}
		if faultfs.On("*.sst", faultfs.Read)(op) {
			cancel()
		}
		return faultfs.Fault{}
	})
	wantError(t, db.Verify(ctx), context.Canceled)
	d.Inject(faultfs.On("*.sst", faultfs.Read).Nth(7).Fail(faultfs.Fault{Err: faultfs.ErrInjected}))
	wantError(t, db.Verify(t.Context()), faultfs.ErrInjected)
	if d.OpenHandles() != handles {
		t.Error("a file was left open")
	}
	ok(t, db.Close())
	wantError(t, db.Verify(t.Context()), sift.ErrClosed)
}
