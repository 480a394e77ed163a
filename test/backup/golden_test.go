package backup

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
)

var writeGolden = flag.Bool("write-golden", false, "write this format's golden store and stream, which must not exist")

// Every later release on every platform must read these, so they are never written again.
const (
	goldenStore  = "testdata/store-v1"
	goldenStream = "testdata/stream-v1.snapshot"
)

var goldenOptions = sift.StoredOptions{
	Filter:     sift.FilterOptions{Kind: sift.Bloom, BitsPerKey: 12, PrefixBytes: 6},
	Compaction: sift.Tiered, Compression: sift.Snappy,
}

// goldenWrites makes each kind of write. The deletes are of keys from the first stage.
func (m model) goldenWrites(t *testing.T, db *sift.DB, stage int) {
	for i := stage; i < 3600; i += []int{4, 60, 100, 700}[stage] {
		m.put(t, db, sift.Entry{Key: key(i), Value: fmt.Append(nil, "stage ", stage)})
	}
	named := func(name string) []byte { return fmt.Appendf(nil, "with %s, in stage %d", name, stage) }
	m.put(t, db, sift.Entry{Value: named("the empty key")})
	m.put(t, db, sift.Entry{Key: named("an empty value")})
	m.put(t, db, sift.Entry{Key: named("a long value"), Value: bytes.Repeat([]byte{0xfe}, 1100)})
	m.put(t, db, sift.Entry{Key: named("an expiry"), Value: []byte("x"), Expires: farFuture.Add(time.Duration(stage))})
	m.delete(t, db, key(3000+4*stage))
	m.deleteRange(t, db, sift.Range{Start: key(3100 + 40*stage), End: key(3120 + 40*stage)})
}

// writeGoldenFiles saves a store that was killed in a merge of three runs, each of another format.
func writeGoldenFiles(t *testing.T) {
	d := newDisk(t)
	for stage, opts := range []sift.Options{
		{Filter: sift.FilterOptions{Kind: sift.Ribbon}},
		{Filter: sift.FilterOptions{Kind: sift.NoFilter}, Compression: sift.NoCompression},
		{Filter: goldenOptions.Filter, Compression: sift.Snappy},
	} {
		opts.Compaction = sift.Tiered
		db := open(t, d.path("src"), opts)
		model{}.goldenWrites(t, db, stage)
		if stage == 2 {
			d.mount(d.killMidMerge(t, db, 1, func() { model{}.goldenWrites(t, db, 3) }))
		} else {
			ok(t, db.Flush())
			synctest.Wait()
			d.mount(d.Kill()) // Close might merge.
		}
	}
	ok(t, os.MkdirAll(filepath.Dir(goldenStore), 0o755))
	ok(t, os.Mkdir(goldenStore, 0o755))
	for name, data := range d.filesIn("src") {
		if name = filepath.Base(name); name != base.LockName {
			ok(t, os.WriteFile(filepath.Join(goldenStore, name), data, 0o644))
		}
	}
	ok(t, os.WriteFile(goldenStream, streamOf(t, open(t, d.path("src"), sift.Options{ReadOnly: true})), 0o644))
}

func loadGoldenStore(t *testing.T) *disk {
	d := newDisk(t)
	ok(t, d.Mkdir(d.path("src")))
	entries, err := os.ReadDir(goldenStore)
	ok(t, err)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(goldenStore, entry.Name()))
		ok(t, errors.Join(err, d.Overwrite(d.path("src/"+entry.Name()), data)))
	}
	return d
}

func checkGolden(t *testing.T, dir string, opts sift.Options, want model) {
	t.Helper()
	db := open(t, dir, opts)
	ok(t, db.Verify(t.Context()))
	want.check(t, contents(t, db))
	for key, value := range want {
		if e, err := db.GetEntry([]byte(key)); err != nil || valueOf(e) != value {
			t.Fatalf("%q is %v, %v", key, e, err)
		}
	}
	if got := db.Stats().Options; got != goldenOptions {
		t.Errorf("the options are %+v", got)
	}
}

func TestTheGoldenStoreAndStreamOpenWhole(t *testing.T) {
	if *writeGolden {
		synctest.Test(t, writeGoldenFiles)
	}
	want, scratch := model{}, open(t, "", sift.Options{InMemory: true})
	for stage := range 4 {
		want.goldenWrites(t, scratch, stage)
	}
	d := loadGoldenStore(t)
	if report, _ := d.repaired(want); len(report.Damaged) > 0 || report.LogRecords == 0 {
		t.Errorf("%+v", report)
	}
	checkGolden(t, d.path("src"), sift.Options{ReadOnly: true}, want)
	checkGolden(t, d.path("src"), sift.Options{MustExist: true}, want)

	stream, err := os.ReadFile(goldenStream)
	ok(t, errors.Join(err, sift.Restore(t.Context(), d.path("restored"), bytes.NewReader(stream))))
	checkGolden(t, d.path("restored"), sift.Options{MustExist: true}, want)
}

func TestTheGoldenStoreHasEveryKindOfTable(t *testing.T) {
	seen := map[string]bool{}
	for _, table := range loadGoldenStore(t).tables("src") {
		p := table.Props
		for feature, has := range map[string]bool{
			fmt.Sprint("filter ", p.Format.Filter): p.Format.Filter != filter.KindRibbon || p.Keys >= 128, // Fewer get a Bloom block.
			fmt.Sprint("snappy ", p.Format.Snappy): true,
			"prefixes":                             p.FilterKeys > p.Keys, "clipped": clipped(table),
			"tombstones": p.Tombstones > 0, "range deletes": p.RangeDeletes > 0, "expiries": p.ExpiringKeys > 0,
		} {
			if has {
				seen[feature] = true
			}
		}
	}
	if len(seen) != 10 {
		t.Errorf("it has only %v", seen)
	}
}

// nextVersion returns a file or stream as the next format would start it, and end it if it is a table.
func nextVersion(data []byte) []byte {
	for _, header := range [][]byte{data, data[len(data)-base.HeaderBytes:]} {
		if bytes.HasPrefix(header, []byte("sift")) {
			binary.LittleEndian.PutUint32(header[8:], base.FormatVersion+1)
			binary.LittleEndian.PutUint32(header[28:], crc32.Checksum(header[:28], crc32.MakeTable(crc32.Castagnoli)))
		}
	}
	return data
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	refused := func(name string, err error) {
		t.Helper()
		wantError(t, err, sift.ErrInvalid)
		if text := err.Error(); !strings.Contains(text, name) || !strings.Contains(text, fmt.Sprint("format version ", base.FormatVersion+1)) {
			t.Errorf("%s gave %q", name, text)
		}
	}
	for _, extension := range []string{".manifest", ".log", ".sst"} {
		d := loadGoldenStore(t)
		file := d.named("src", extension)[0]
		d.edit(file, nextVersion)
		before := d.filesIn("src")
		_, err := sift.Repair(t.Context(), d.path("src"), d.path("dst"))
		refused(filepath.Base(file), err)
		// A table is not read until it is needed.
		db, err := sift.Open(d.path("src"), sift.Options{ReadOnly: extension == ".sst"})
		if err == nil && extension == ".sst" {
			err = errors.Join(db.Verify(t.Context()), db.Close())
		}
		refused(filepath.Base(file), err)
		after := d.filesIn("src")
		if delete(after, d.path("src/"+base.LockName)); !maps.EqualFunc(before, after, bytes.Equal) {
			t.Errorf("a store with a newer %s was changed", extension)
		}
	}
	stream, err := os.ReadFile(goldenStream)
	ok(t, err)
	refused("snapshot stream", sift.Restore(t.Context(), newDisk(t).path("dst"), bytes.NewReader(nextVersion(stream))))
}
