package compatibility

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
)

var readOnly = sift.Options{ReadOnly: true}

// newWrites touch keys of every fixture.
var newWrites = history{
	put([]byte("new"), []byte("value"), farFuture),
	put(userKey(1), []byte("overwritten"), never),
	del(nil),
	deleteRange(userKey(20), userKey(40)),
	deleteRange([]byte("key00"), []byte("key001")),
}

func versionOf(file []byte) int { return int(binary.LittleEndian.Uint16(file[8:])) }

// versions returns the format versions of a store's files that have an extension, ascending.
func versions(t *testing.T, dir, extension string) (found []int) {
	for name, data := range readFiles(t, dir) {
		if filepath.Ext(name) == extension {
			found = append(found, versionOf(data))
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestReadingAnOlderStoreChangesNoByte(t *testing.T) {
	forEach(t, stores, func(t *testing.T, f fixture) {
		dir, checkpoint, repaired := f.copy(t), newPath(t), newPath(t)
		f.check(t, dir, readOnly)

		db := open(t, dir, readOnly)
		ok(t, db.Checkpoint(t.Context(), checkpoint))
		ok(t, db.Close())
		f.check(t, checkpoint, sift.Options{})

		report, err := sift.Repair(t.Context(), dir, repaired)
		if torn := f.name == "torn-tail"; err != nil || torn != (len(report.Suspect) > 0) || torn != (report.DroppedBytes > 0) {
			t.Errorf("Repair gave %+v, %v", report, err)
		}
		f.check(t, repaired, sift.Options{})

		if !maps.EqualFunc(readFiles(t, dir), readFiles(t, f.path()), bytes.Equal) {
			t.Error("the store has changed")
		}
	})
}

func TestAnOlderStoreTakesWrites(t *testing.T) {
	forEach(t, stores, func(t *testing.T, f fixture) {
		dir, checkpoint, repaired, want := f.copy(t), newPath(t), newPath(t), f.then(newWrites)
		db := open(t, dir, sift.Options{})
		apply(t, db, newWrites)
		ok(t, db.Checkpoint(t.Context(), checkpoint))
		ok(t, db.Close())
		// An older release goes by the manifest's header to refuse a store.
		for _, store := range []string{dir, checkpoint} {
			if got := versions(t, store, ".manifest"); !slices.Equal(got, []int{base.FormatVersion}) {
				t.Errorf("the manifests have versions %v", got)
			}
		}
		if report, err := sift.Repair(t.Context(), dir, repaired); err != nil || len(report.Damaged) > 0 {
			t.Errorf("Repair gave %+v, %v", report, err)
		}
		for _, store := range []string{dir, checkpoint, repaired} {
			want.check(t, store, sift.Options{})
		}

		db = open(t, dir, sift.Options{})
		ok(t, db.Compact(t.Context(), sift.Range{}))
		ok(t, db.Close())
		want.check(t, dir, readOnly)
	})
}

// mixedStore returns a closed store that has tables of both versions.
func mixedStore(t *testing.T) (fixture, string) {
	f, dir := stores[slices.IndexFunc(stores, func(f fixture) bool { return f.name == "both-logs" })], newPath(t)
	ok(t, open(t, f.copy(t), readOnly).Checkpoint(t.Context(), dir))
	if got := versions(t, dir, ".sst"); !slices.Equal(got, []int{1, base.FormatVersion}) {
		t.Fatalf("the tables have versions %v", got)
	}
	return f, dir
}

func TestRepairOrdersTablesOfBothVersionsWithoutAManifest(t *testing.T) {
	f, dir := mixedStore(t)
	for name := range readFiles(t, dir) {
		if filepath.Ext(name) == ".manifest" {
			ok(t, os.Remove(filepath.Join(dir, name)))
		}
	}
	repaired := newPath(t)
	_, err := sift.Repair(t.Context(), dir, repaired)
	ok(t, err)
	f.options = stored(sift.Ribbon, 10, 7, sift.Adaptive) // Tables tell only the filter's kind and prefix.
	f.check(t, repaired, readOnly)
}

func TestAnOlderStreamRestoresWhole(t *testing.T) {
	forEach(t, streams, func(t *testing.T, f fixture) {
		stream, err := os.ReadFile(f.path())
		ok(t, err)
		dir := newPath(t)
		ok(t, sift.Restore(t.Context(), dir, bytes.NewReader(stream)))
		f.check(t, dir, sift.Options{})
	})
}

// The other tests prove little unless the fixtures are what their README says.
func TestAnOlderStoresLargeValuesLeaveItsTablesInAMerge(t *testing.T) {
	f := fixture{"large-values", largeValues(), defaultOptions}
	dir := f.copy(t)
	db := open(t, dir, sift.Options{})
	ok(t, db.Compact(t.Context(), sift.Range{}))
	for key, apart := range map[string]bool{"large1": false, "large2": true, "large3": true, "large4": true} {
		trace, err := db.Explain([]byte(key))
		if ok(t, err); (trace.Steps[len(trace.Steps)-1].ValueFile != "") != apart {
			t.Errorf("%s: %+v", key, trace)
		}
	}
	ok(t, db.Close())
	f.check(t, dir, readOnly)
}

func TestTheFixturesHaveEveryFeature(t *testing.T) {
	seen := map[string]bool{}
	note := func(feature string, has bool) { seen[feature] = seen[feature] || has }
	for _, f := range stores {
		files, usedLogs, manifests := readFiles(t, f.path()), 0, 0
		for name, data := range files {
			if versionOf(data) != 1 {
				t.Errorf("%s/%s has version %d", f.name, name, versionOf(data))
			}
			switch filepath.Ext(name) {
			case ".log":
				usedLogs += min(len(bytes.TrimRight(data[base.HeaderBytes:], "\x00")), 1)
			case ".manifest":
				manifests++
			}
		}
		note("records in both logs", usedLogs == 2)
		note("two manifests", manifests == 2)
		for _, run := range open(t, f.copy(t), readOnly).Stats().Runs {
			for _, table := range run.Tables {
				for _, kind := range []sift.FilterKind{sift.Bloom, sift.Ribbon, sift.NoFilter} {
					note(kind.String(), table.Filter == kind && (kind != sift.Ribbon || table.Keys >= 128)) // Fewer keys get a Bloom block.
				}
				for codec := range byte(3) {
					note(fmt.Sprint("codec ", codec), slices.Contains(codecs(files[table.File]), codec))
				}
				note("clipped tables", table.Bytes < int64(len(files[table.File])))
				note("prefixes", table.PrefixBytes > 0)
				note("tombstones", table.Tombstones > 0)
				note("range deletes", table.RangeDeletes > 0)
			}
		}
	}
	for feature, has := range seen {
		if !has {
			t.Errorf("no fixture has %s", feature)
		}
	}
}

// codecs returns the codec of each of a table's data blocks.
func codecs(table []byte) (found []byte) {
	const dataBlock = 1
	for block := table[base.HeaderBytes:]; block[4]>>4 == dataBlock; {
		length, n := binary.Uvarint(block[5:])
		found, block = append(found, block[4]&0xf), block[5+n+int(length):]
	}
	return found
}
