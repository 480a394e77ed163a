package durability

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"path"
	"strings"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func (d disk) manifest() recordFile {
	names := d.paths("*.manifest")
	return d.records(base.ManifestFile, names[len(names)-1])
}

func TestTornManifestUpdateKeepsTheSameContents(t *testing.T) {
	t.Parallel()
	d, g := newDisk(t), newGenerator(1, 6, 4200, 20)
	db := d.open(roomy)
	want := fill(t, db, g, state{}, 4)
	var image disk
	syncing := faultfs.On(openManifest, faultfs.Sync).Nth(0)
	d.Inject(func(op faultfs.Op) faultfs.Fault {
		if syncing(op) {
			image = d.killed()
		}
		return faultfs.Fault{}
	})
	must(t, db.Flush())
	manifest, images := image.manifest(), 0
	start, end := manifest.last()
	if end-start < 2*4096 {
		t.Fatalf("the update has only %d bytes", end-start)
	}
	for off := start; off < end; off += stride(101) {
		opts := readOnly
		if off%16 == 0 { // a writer reads the manifest in the same way, and takes longer
			opts = tiny
		}
		if _, err := image.with(manifest.name, manifest.data[:off]).recoverTo(allowed{want}, opts); err != nil {
			t.Fatalf("cut at %d: %v", off, err)
		}
		images++
	}
	t.Logf("%d damaged images", images)
}

func TestOlderManifestNeverPassesForTheCurrentOne(t *testing.T) {
	t.Parallel()
	inBubble(t, "closed", func(t *testing.T) {
		d, g := newDisk(t), newGenerator(1, 40, 6, 50)
		s := &specimen{disk: d, keys: g.keys}
		var copies []recordFile
		for range 3 {
			db := d.open(roomy)
			copies = append(copies, d.manifest())
			s.want = fill(t, db, g, s.want, 10)
			must(t, db.Flush(), db.Compact(context.Background(), sift.Range{}))
			s.want = fill(t, db, g, s.want, 3)
			must(t, db.Close())
			copies = append(copies, d.manifest())
		}
		current := d.manifest().name
		for _, old := range copies {
			for _, end := range old.offsets {
				what, data := fmt.Sprintf("%d bytes of %s", end, path.Base(old.name)), old.data[:end]
				s.try(what+" under the current name", d.with(current, data))
				s.try(what+" beside the current one", d.with(old.name, data))
				s.try(what+" alone", d.without(current).with(old.name, data))
			}
		}
		s.report()
	})
}

func TestOpenLeavesOtherPeoplesFilesAlone(t *testing.T) {
	t.Parallel()
	for _, names := range [][]string{
		{"notes.txt"},
		{"000003.log", "000005.ldb", "CURRENT", "LOCK", "MANIFEST-000002"},
		{"000001.sst", "000001.vlog", "KEYREGISTRY", "MANIFEST"},
	} {
		addFiles := func(d disk) {
			for _, name := range names {
				must(t, d.Overwrite(path.Join(d.dir, name), []byte(name)))
			}
		}
		d := newDisk(t)
		d.mkdir()
		addFiles(d)
		if err := d.refusal("another's directory", sift.ErrInvalid); !strings.Contains(err.Error(), names[0]) {
			t.Errorf("the error does not say what is there: %v", err)
		}
		if files := d.Files(); len(files) != len(names) {
			t.Errorf("Open left %d files in a directory of %d", len(files), len(names))
		}

		s, _ := newSpecimen(t, sift.Options{})
		addFiles(s.disk)
		db := s.open(tiny)
		must(t, db.Compact(context.Background(), sift.Range{}), db.Close())
		for _, name := range names {
			if string(s.Files()[path.Join(s.dir, name)]) != name {
				t.Errorf("a store removed or changed %s", name)
			}
		}
	}
}

func TestNewerFormatIsRefusedByName(t *testing.T) {
	t.Parallel()
	s, _ := newSpecimen(t, sift.Options{})
	for _, f := range []recordFile{s.manifest(), s.log(0)} {
		binary.LittleEndian.PutUint32(f.data[8:], base.FormatVersion+1)
		binary.LittleEndian.PutUint32(f.data[28:], crc32.Checksum(f.data[:28], crc32.MakeTable(crc32.Castagnoli)))
		if err := s.with(f.name, f.data).refusal(f.name, sift.ErrInvalid); !strings.Contains(err.Error(), "format version") {
			t.Errorf("the error does not name the cause: %v", err)
		}
	}
}
