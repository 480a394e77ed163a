package backup

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

// repaired repairs "src" into "dst", and checks what Repair always promises.
func (d *disk) repaired(want model) (report sift.RepairReport, wrong []string) {
	t := d.t
	t.Helper()
	before := d.filesIn("/src")
	report, err := d.options().Repair(t.Context(), "/src", "/dst")
	ok(t, err)
	if !maps.EqualFunc(before, d.filesIn("/src"), bytes.Equal) {
		t.Fatal("Repair changed its source")
	}
	got := d.contents("/dst")
	if report.Keys != int64(len(got)) || len(report.Suspect) > 0 && len(report.Damaged) == 0 {
		t.Fatalf("the store has %d keys, and the report is %+v", len(got), report)
	}
	wrong = want.differences(got)
	for _, key := range wrong {
		if !suspects(report, key) {
			t.Fatalf("%q is %v, want %v, and outside %q; damaged: %q", key, got[key], want[key], report.Suspect, report.Damaged)
		}
	}
	return report, wrong
}

func suspects(report sift.RepairReport, key string) bool {
	return slices.ContainsFunc(report.Suspect, func(r sift.Range) bool { return contains(r, key) })
}

func suspectsAll(report sift.RepairReport) bool {
	return len(report.Suspect) == 1 && len(report.Suspect[0].Start)+len(report.Suspect[0].End) == 0
}

func TestRepairCopiesASoundStore(t *testing.T) {
	for seed := range 5 {
		d, want := crashed(t, seed)
		if report, _ := d.repaired(want); len(report.Suspect)+len(report.Damaged) > 0 || report.LogRecords != 60 || report.Blocks < report.Tables {
			t.Fatalf("%+v", report)
		}
		if got := open(t, "/dst", d.options()).Stats().Options.Compaction; got != sift.Tiered {
			t.Errorf("the strategy is %v", got)
		}
	}
}

func TestRepairFindsNoDamageInWhatACrashLeaves(t *testing.T) {
	d := newDisk(t)
	db, want := layered(t, "/src", d.options(), 1)
	var images []*faultfs.FS
	d.Inject(d.cutPowerAtEachChange(&images, func(faultfs.Op) faultfs.Fault { return faultfs.Fault{} }))
	ok(t, db.Compact(t.Context(), sift.Range{}))
	ok(t, db.Close())
	for i := 0; i < len(images); i += 5 / effort(5) {
		d.mount(images[i])
		if report, _ := d.repaired(want); len(report.Suspect)+len(report.Damaged) > 0 {
			t.Fatalf("image %d: %+v", i, report)
		}
	}
	t.Logf("%d images", len(images))
}

// damage harms one of the files at random. It spares the last record of a log, whose loss
// nothing can tell from a crash.
func (d *disk) damage(random *rand.Rand) {
	files := d.filesIn("/src")
	names := slices.Sorted(maps.Keys(files))
	file, other := names[random.IntN(len(names))], names[random.IntN(len(names))]
	data := files[file]
	choice, size := random.IntN(8), len(data)
	if path.Ext(file) == ".log" {
		const tailBytes = 400
		choice, size = choice%5, max(len(bytes.TrimRight(data, "\x00"))-tailBytes, min(size, 32))
	}
	at := random.IntN(max(size, 1))
	stretch := data[at:min(at+1+random.IntN(1500), size)]
	switch {
	case choice == 0 || size == 0:
		ok(d.t, d.RemoveAll(file))
		return
	case choice < 3:
		data[at] ^= 1 << random.IntN(8)
	case choice == 3:
		clear(stretch)
	case choice == 4:
		copy(stretch, files[other][len(files[other])/3:])
	case choice == 5:
		data = data[:at]
	case choice == 6:
		data = data[:size-1-random.IntN(min(size, 300))]
	default:
		ok(d.t, d.Overwrite(other, data))
		data = files[other]
	}
	ok(d.t, d.Overwrite(file, data))
}

func TestAfterRandomDamageEveryKeyOutsideSuspectIsRight(t *testing.T) {
	var images, narrow, wrongKeys int
	for seed := range effort(5) {
		d, want := crashed(t, seed)
		sound, random := d.FS, seeded(seed)
		for range 100 {
			d.mount(sound.Kill())
			for range 1 + random.IntN(3) {
				d.damage(random)
			}
			report, wrong := d.repaired(want)
			images, wrongKeys = images+1, wrongKeys+len(wrong)
			if !suspectsAll(report) {
				narrow++
			}
		}
	}
	t.Logf("%d images, %d with keys outside Suspect; %d wrong keys in all", images, narrow, wrongKeys)
	if narrow < images/3 || wrongKeys == 0 {
		t.Error("the sweep proves too little")
	}
}

func TestRepairLosesNothingWithoutIndexesFootersOrHeaders(t *testing.T) {
	d := newDisk(t)
	db, want := open(t, "/src", d.options()), model{}
	want.write(t, db, seeded(1), 1000)
	ok(t, db.Close())
	tables := d.named("/src", ".sst")
	for _, file := range tables {
		d.edit(file, func(data []byte) []byte {
			clear(data[:32])
			return data[:len(data)-300]
		})
	}
	if report, _ := d.repaired(want); len(report.Suspect) > 0 || len(report.Damaged) != len(tables) {
		t.Errorf("%+v", report)
	}
}

func TestOneBadBlockCostsOnlyItsKeys(t *testing.T) {
	d := newDisk(t)
	db, want := open(t, "/src", d.options()), model{}
	want.write(t, db, seeded(1), 1000)
	ok(t, db.Close())
	file := d.named("/src", ".sst")[1]
	d.edit(file, flipAt(1500))
	report, wrong := d.repaired(want)
	for key := range want {
		if suspects(report, key) != slices.Contains(wrong, key) {
			t.Errorf("%q was saved, but is in %q", key, report.Suspect)
		}
	}
	if len(wrong) == 0 || len(wrong) > 32 || !slices.Equal(report.Damaged, []string{path.Base(file)}) {
		t.Errorf("%d keys were lost: %+v", len(wrong), report)
	}
}

func TestRepairWithoutAManifestSavesEveryValue(t *testing.T) {
	for seed := range 5 {
		d, want := crashed(t, seed)
		ok(t, d.RemoveAll(d.named("/src", ".manifest")[0]))
		report, wrong := d.repaired(want)
		if !suspectsAll(report) {
			t.Errorf("Suspect is %q", report.Suspect)
		}
		for _, key := range wrong {
			if _, live := want[key]; live { // Others are deleted keys from clipped tables.
				t.Errorf("%q is missing or stale", key)
			}
		}
	}
}

func TestRepairSavesLogRecordsPastDamage(t *testing.T) {
	for _, c := range []struct {
		at, lost int
		noSync   bool
	}{{at: 14}, {at: 200, lost: 1}, {at: 200, lost: 1, noSync: true}} {
		d := newDisk(t)
		db, want := open(t, "/src", d.with(sift.Options{NoSync: c.noSync})), model{}
		for i := range 20 {
			want.put(t, db, sift.Entry{Key: key(i)})
		}
		d.mount(d.Kill())
		log := d.named("/src", ".log")[0]
		d.edit(log, flipAt(c.at))
		if report, wrong := d.repaired(want); len(wrong) != c.lost || !slices.Equal(report.Damaged, []string{path.Base(log)}) {
			t.Errorf("after a flip at %d, %q were lost: %+v", c.at, wrong, report)
		}
	}
}

func TestRepairTellsOfADroppedTailAndRevivesNothing(t *testing.T) {
	d := newDisk(t)
	db, want := layered(t, "/src", d.options(), 1)
	snapshot, err := db.NewSnapshot() // It keeps obsolete tables on the disk.
	ok(t, err)
	defer snapshot.Close()
	want.deleteRange(t, db, sift.Range{End: key(keySpace / 2)})
	ok(t, db.Compact(t.Context(), sift.Range{}))
	want.put(t, db, sift.Entry{Key: []byte("the last write"), Value: []byte("x")})
	d.mount(d.Kill())
	var log string
	for _, file := range d.named("/src", ".log") {
		if at := bytes.Index(d.Files()[file], []byte("the last write")); at >= 0 {
			log = path.Base(file)
			d.edit(file, flipAt(at))
		}
	}
	report, wrong := d.repaired(want)
	if !slices.Equal(wrong, []string{"the last write"}) || !slices.Equal(report.Damaged, []string{log}) {
		t.Errorf("%d keys are wrong: %+v", len(wrong), report)
	}
	dropped := open(t, "/src", d.with(sift.Options{ReadOnly: true})).Stats().Recovery.DroppedBytes
	if dropped == 0 || report.DroppedBytes != dropped {
		t.Errorf("Open dropped %d bytes, and Repair %d", dropped, report.DroppedBytes)
	}
}

func TestRepairAndAWriterKeepEachOtherOut(t *testing.T) {
	src, dst := t.TempDir(), filepath.Join(t.TempDir(), "dst")
	db, want := layered(t, src, sift.Options{NoSync: true}, 1)
	_, err := sift.Repair(t.Context(), src, dst)
	wantError(t, err, sift.ErrLocked)
	ok(t, db.Close())

	var opts sift.Options
	opts.SetEnv(engine.Env{FS: faultfs.Watch(vfs.OS, func(faultfs.Op) error {
		if _, err := sift.Open(src, sift.Options{}); !errors.Is(err, sift.ErrLocked) {
			t.Errorf("Open during a repair gave %v", err)
		}
		return nil
	})})
	_, err = opts.Repair(t.Context(), src, dst)
	ok(t, err)
	want.check(t, verifiedContents(t, dst, sift.Options{}))
}

func TestRepairTakesNoShortageForDamage(t *testing.T) {
	d, want := crashed(t, 1)
	d.RefuseMappings(true)
	for limit := 0; ; limit++ {
		d.SetDescriptorLimit(limit)
		if report, err := d.options().Repair(t.Context(), "/src", "/dst"); err != nil {
			wantError(t, err, syscall.EMFILE)
		} else if len(report.Damaged) > 0 {
			t.Fatalf("with %d descriptors: %+v", limit, report)
		} else {
			break
		}
	}
	d.SetDescriptorLimit(-1)
	want.check(t, d.contents("/dst"))

	d.Inject(faultfs.On("*.sst", faultfs.Read).From(3).Fail(faultfs.Fault{Err: syscall.EMFILE}))
	_, err := d.options().Repair(t.Context(), "/src", "/second")
	wantError(t, err, syscall.EMFILE)
}

func TestRepairReadsPastBadSectors(t *testing.T) {
	d, want := crashed(t, 1)
	sound := d.FS
	for _, file := range slices.Concat(d.named("/src", ".log"), d.named("/src", ".manifest"), d.named("/src", ".sst")[:1]) {
		d.mount(sound.Kill())
		d.Inject(faultfs.Match(func(op faultfs.Op) bool { return op.Kind == faultfs.Read && path.Clean(op.Path) == file }).
			Fail(faultfs.Fault{Err: faultfs.ErrInjected}))
		if report, wrong := d.repaired(want); !slices.Contains(report.Damaged, path.Base(file)) || len(wrong) > len(want)/2 {
			t.Errorf("without %s, %d keys are wrong: %+v", file, len(wrong), report)
		}
	}
}

func TestRepairRefusesWhatIsNoStoreAndADestinationWithin(t *testing.T) {
	d, _ := crashed(t, 1)
	d.mkdir("/empty")
	for _, c := range []struct {
		src, dst string
		want     error
	}{
		{"missing", "dst", fs.ErrNotExist}, {"empty", "dst", fs.ErrNotExist},
		{"src", "src", sift.ErrInvalid}, {"src", "src/within", sift.ErrInvalid},
	} {
		_, err := d.options().Repair(t.Context(), "/"+c.src, "/"+c.dst)
		wantError(t, err, c.want)
	}
}
