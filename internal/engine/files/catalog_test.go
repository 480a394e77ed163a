package files

import (
	"maps"
	"slices"
	"syscall"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// An open manifest's operations go by its first name.
const openManifest = "*.partial"

func TestEditIsAtomicAndThenDurable(t *testing.T) {
	disk := faultfs.New()
	atEveryChange(disk, wantWholeOrNone(t))
	for edits := base.Commit(0); edits < 6; {
		s := open(t, disk)
		for range 2 { // The first starts a manifest, and the second adds to it.
			must(t, s.replaceTables())
			if edits++; stateOf(t, disk.PowerCut(faultfs.Survival{})).Flushed != edits {
				t.Fatalf("a power cut undid edit %d", edits)
			}
			must(t, s.dir.Sweep())
		}
		must(t, s.Close())
	}
}

func TestTableOutlivesItsLastTreeUntilTheNextSweep(t *testing.T) {
	s := newStore(t)
	held := s.RetainTree()
	must(t, s.replaceTables(), s.dir.Sweep())
	whileHeld := s.count(base.TableFile)
	held.Release()
	released := s.count(base.TableFile)
	must(t, s.dir.Sweep())
	if got := []int{whileHeld, released, s.count(base.TableFile)}; !slices.Equal(got, []int{2, 2, 1}) {
		t.Errorf("tables while held, once released and once swept: %v", got)
	}
}

func TestLeftoversGoOnlyAfterTheFirstEdit(t *testing.T) {
	s := newStore(t)
	s.newFile(base.TableFile)
	s.newFile(base.PartialFile)
	s = open(t, s.disk.Kill())
	before := len(s.disk.Files())
	if must(t, s.dir.Sweep()); len(s.disk.Files()) != before {
		t.Error("a file went before the first edit")
	}
	if must(t, s.replaceTables(), s.dir.Sweep()); len(s.disk.Files()) != 4 {
		t.Errorf("want a manifest, two logs and a table: %v", slices.Sorted(maps.Keys(s.disk.Files())))
	}
}

func TestEditOfUnknownOutcomeFailsTheStoreAndKeepsEveryFile(t *testing.T) {
	s := newStore(t)
	s.disk.Inject(faultfs.On(openManifest, faultfs.Sync).Nth(0).Fail(injected))
	wantError(t, s.replaceTables(), base.ErrFailed, faultfs.ErrInjected)
	s.dir.Discard(s.newest(base.TableFile)[1:], nil)
	if must(t, s.dir.Sweep()); s.count(base.TableFile) != 2 {
		t.Error("a table was removed")
	}
	wantError(t, s.replaceTables(), base.ErrFailed)
}

func TestEditThatFindsNoRoomIsTakenBack(t *testing.T) {
	s := newStore(t)
	s.disk.Inject(faultfs.On(openManifest, faultfs.Write).Nth(0).Fail(faultfs.Fault{Err: syscall.ENOSPC, Effect: faultfs.FullEffect}))
	wantError(t, s.replaceTables(), syscall.ENOSPC)
	must(t, s.dir.Health.Err(), s.VerifyManifest(), s.replaceTables())
	if edits := stateOf(t, s.disk).Flushed; edits != 2 {
		t.Errorf("the manifest has %d edits", edits)
	}
}

func TestOutgrownManifestServesUntilANewOneCanBeHad(t *testing.T) {
	s := newStore(t)
	first := s.newest(base.ManifestFile)
	s.disk.Inject(faultfs.On("*.partial", faultfs.Create).Fail(faultfs.Fault{Err: syscall.EMFILE}))
	for !s.manifest.outgrown() {
		must(t, s.replaceTables(), s.dir.Sweep())
	}
	must(t, s.replaceTables(), s.VerifyManifest())
	s.disk.Inject(nil)
	must(t, s.replaceTables(), s.dir.Sweep(), s.VerifyManifest())
	if s.newest(base.ManifestFile) == first || s.count(base.ManifestFile) != 1 {
		t.Error("the manifest was not replaced")
	}
}

func TestMissingFileFailsTheStoreAndOnlyATableIsPastRescue(t *testing.T) {
	for kind, want := range map[base.FileKind]error{base.TableFile: vfs.ErrGone, base.LogFile: nil, base.ManifestFile: nil} {
		s := newStore(t)
		must(t, s.CheckFiles(), s.disk.RemoveAll(s.newest(kind)))
		wantError(t, s.CheckFiles(), base.ErrFailed, vfs.ErrGone)
		wantError(t, s.Rescue(s.replaceTables), want)
		if want == nil && stateOf(t, s.disk).Flushed != 2 {
			t.Errorf("without a %s, the rescue's edit is missing", kind)
		}
		wantError(t, s.replaceTables(), base.ErrFailed)
	}
}

func TestCatalogGivesWayToAnotherWriter(t *testing.T) {
	disk := newStore(t).disk.Kill()
	slow, quick := open(t, disk), open(t, disk)
	must(t, quick.replaceTables())
	slow.dir.next = quick.dir.NextFile()
	wantError(t, slow.replaceTables(), base.ErrFailed, vfs.ErrLocked)
	must(t, slow.Close())
	slow.Undo()
	must(t, quick.CheckFiles(), quick.replaceTables())
}

func TestUndoLeavesWhatWasFound(t *testing.T) {
	for _, disk := range []*faultfs.FS{faultfs.New(), newStore(t).disk.Kill()} {
		before, s := disk.Files(), open(t, disk)
		must(t, s.replaceTables(), s.Close())
		atEveryChange(disk, wantWholeOrNone(t))
		if s.Undo(); !maps.EqualFunc(disk.Files(), before, slices.Equal) {
			t.Errorf("%d files became %d", len(before), len(disk.Files()))
		}
		must(t, list(t, disk).Dir.Sync()) // One more change, for the power cuts after Undo's last.
	}
}

func TestSyncManifestsKeepsWhatAKilledWriterLeftReadable(t *testing.T) {
	syncDir := faultfs.Match(func(op faultfs.Op) bool { return op.Kind == faultfs.SyncDir })
	for _, last := range []faultfs.Match{faultfs.On(openManifest, faultfs.Sync).Nth(1), syncDir.Nth(1)} {
		s := open(t, newStore(t).disk.Kill())
		s.disk.Inject(last.Fail(faultfs.Fault{Err: faultfs.ErrInjected, Effect: faultfs.PartEffect}))
		err := s.replaceTables()
		if err == nil {
			err = s.replaceTables()
		}
		wantError(t, err, base.ErrFailed)
		want := stateOf(t, s.disk).Flushed
		must(t, list(t, s.disk).SyncManifests())
		if got := stateOf(t, s.disk.PowerCut(faultfs.Survival{})).Flushed; got != want {
			t.Errorf("%d edits of %d survived", got, want)
		}
	}
}

func TestManifestThatIsReplacedBeforeItIsWholeRetiresNothing(t *testing.T) {
	s := newStore(t)
	writing := faultfs.On(openManifest, faultfs.Write)
	s.disk.Inject(func(op faultfs.Op) faultfs.Fault {
		if writing(op) {
			must(t, s.disk.ReplaceByCopy(op.Path))
		}
		return faultfs.Fault{}
	})
	wantError(t, s.ForgetEdits(), base.ErrFailed, vfs.ErrGone)
	if must(t, s.dir.Sweep()); stateOf(t, s.disk).Flushed != 1 {
		t.Error("the older manifest is not in force")
	}
}

func TestUndoKeepsTheFilesOfAManifestThatWasMovedAway(t *testing.T) {
	s := open(t, newStore(t).disk.Kill())
	must(t, s.replaceTables())
	name := s.newest(base.ManifestFile)
	must(t, s.disk.Rename(name, "/.aside"))
	wantError(t, s.CheckFiles(), vfs.ErrGone)
	must(t, s.Close())
	s.Undo()
	must(t, s.disk.Rename("/.aside", name))
	wantWholeOrNone(t)(s.disk)
}
