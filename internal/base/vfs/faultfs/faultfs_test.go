package faultfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift/internal/base/vfs"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

var anyone vfs.Access

func second[T any](_ T, err error) error { return err }

func wantError(t *testing.T, want error, errs ...error) {
	t.Helper()
	for i, err := range errs {
		if !errors.Is(err, want) {
			t.Errorf("call %d: got %v, want %v", i, err, want)
		}
	}
}

func openDir(t *testing.T, f *FS, path string) vfs.Dir {
	t.Helper()
	d, err := f.OpenDir(path)
	must(t, err)
	return d
}

// newDisk returns a file system and its root.
func newDisk(t *testing.T) (*FS, vfs.Dir) {
	f := New()
	return f, openDir(t, f, "/")
}

func makeDir(t *testing.T, f *FS, path string) vfs.Dir {
	t.Helper()
	must(t, vfs.MakeDir(f, path, 0o777))
	return openDir(t, f, path)
}

func create(t *testing.T, d vfs.Dir, name string) vfs.File {
	t.Helper()
	file, err := d.Create(name, anyone)
	must(t, err)
	return file
}

func mapped(t *testing.T, d vfs.Dir, name string) vfs.Reader {
	t.Helper()
	r, err := d.Map(name)
	must(t, err)
	return r
}

// write fills one sector with each letter.
func write(file vfs.File, letters string) error {
	var data []byte
	for _, letter := range []byte(letters) {
		data = append(data, bytes.Repeat([]byte{letter}, SectorBytes)...)
	}
	_, err := file.Write(data)
	return err
}

// letters undoes write for the file /f, with a dot for a sector of zeros.
func letters(f *FS) (s string) {
	for sector := range slices.Chunk(f.Files()["/f"], SectorBytes) {
		s += string(max(sector[0], '.'))
	}
	return s
}

func names(f *FS) string { return fmt.Sprint(slices.Sorted(maps.Keys(f.Files()))) }

func wantOutcomes(t *testing.T, f *FS, describe func(*FS) string, want ...string) {
	t.Helper()
	got := map[string]bool{}
	for seed := range uint64(500) {
		got[describe(f.PowerCut(Survival{Sectors: 0.5, Entries: 0.5, Seed: seed}))] = true
	}
	if slices.Sort(want); !slices.Equal(slices.Sorted(maps.Keys(got)), want) {
		t.Errorf("power cuts left %q, want %q", slices.Sorted(maps.Keys(got)), want)
	}
}

func TestPowerCutKeepsAnySubsetOfUnsyncedSectors(t *testing.T) {
	f, d := newDisk(t)
	file := create(t, d, "f")
	must(t, write(file, "a"), file.Sync(), d.Sync(), write(file, "bc"))
	for _, f := range []*FS{f, f.Kill()} {
		wantOutcomes(t, f, letters, "a", "a.", "ab", "a..", "ab.", "a.c", "abc")
		if none, all := letters(f.PowerCut(Survival{})), letters(f.PowerCut(Survival{Sectors: 1})); none != "a" || all != "abc" {
			t.Errorf("the extremes are %q and %q", none, all)
		}
	}
}

func TestPowerCutKeepsAnySubsetOfUnsyncedEntries(t *testing.T) {
	f, d := newDisk(t)
	must(t, create(t, d, "a").Close(), create(t, d, "b").Close(), d.Sync())
	must(t, d.Remove("a"), d.Rename("b", "c"))
	wantOutcomes(t, f.Kill(), names, "[/a /b]", "[/a /c]", "[/b]", "[/c]")
	must(t, d.Sync(), f.Mkdir("/d", 0o777))
	inner := openDir(t, f, "/d")
	must(t, inner.Link(d, "c"), inner.Sync())
	wantOutcomes(t, f, names, "[/c]", "[/c /d/c]")
}

func TestFailedSyncLeavesBytesReadableButNeverDurable(t *testing.T) {
	f, d := newDisk(t)
	file := create(t, d, "f")
	f.Inject(On("f", Sync).Nth(0).Fail(Fault{ErrInjected, PartEffect}))
	must(t, d.Sync(), write(file, "a"))
	if err := file.Sync(); !errors.Is(err, ErrInjected) {
		t.Fatal(err)
	}
	must(t, write(file, "b"), file.Sync())
	if got := letters(f); got != "ab" {
		t.Errorf("a read sees %q", got)
	}
	wantOutcomes(t, f, letters, ".b")
}

func TestFailedWriteHasTheChosenEffect(t *testing.T) {
	for effect, want := range map[Effect]string{NoEffect: "a", PartEffect: "abd", FullEffect: "abcde"} {
		f, d := newDisk(t)
		file := create(t, d, "f")
		f.Inject(On("*", Write).From(1).Fail(Fault{ErrInjected, effect}))
		must(t, write(file, "a"))
		if write(file, "bc") == nil || write(file, "de") == nil || letters(f) != want {
			t.Errorf("%v: the file holds %q, want %q and errors", effect, letters(f), want)
		}
	}
}

func TestFullDiskStoresWhatFits(t *testing.T) {
	f, d := newDisk(t)
	f.SetCapacity(2 * SectorBytes)
	file := create(t, d, "f")
	if err := write(file, "abc"); !errors.Is(err, syscall.ENOSPC) || letters(f) != "ab" {
		t.Errorf("the file holds %q after %v", letters(f), err)
	}
	if _, err := d.Create("g", anyone); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("Create: %v", err)
	}
	must(t, file.Close(), d.Remove("f"), write(create(t, d, "g"), "ab"))
}

func TestBlockedWriteWaitsForItsVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, d := newDisk(t)
		done := make(chan error, 1)
		file := create(t, d, "f")
		block, release := On("f", Write).Block()
		f.Inject(block)
		go func() { done <- write(file, "a") }()
		if synctest.Wait(); len(done) > 0 {
			t.Fatal("the write did not wait")
		}
		must(t, d.Sync())
		release(Fault{Err: ErrInjected})
		if err := <-done; !errors.Is(err, ErrInjected) {
			t.Errorf("got %v", err)
		}
	})
}

func TestUnsyncedTruncationMayBeUndone(t *testing.T) {
	f, d := newDisk(t)
	file := create(t, d, "f")
	must(t, write(file, "abc"), file.Sync(), d.Sync(), file.Truncate(SectorBytes), write(file, "x"))
	wantOutcomes(t, f, letters, "ab", "ax", "abc", "axc")
	must(t, file.Sync())
	wantOutcomes(t, f, letters, "ax")
}

func TestRewriteMakesBytesDurableAfterAFailedSync(t *testing.T) {
	f, d := newDisk(t)
	file := create(t, d, "f")
	f.Inject(On("f", Sync).Nth(0).Fail(Fault{ErrInjected, PartEffect}))
	must(t, d.Sync(), write(file, "a"))
	wantError(t, ErrInjected, file.Sync())
	must(t, d.Rewrite("f"))
	wantOutcomes(t, f, letters, "a")
}

func TestFailedOperationLeavesNoHandleOrLock(t *testing.T) {
	f, d := newDisk(t)
	f.Inject(On("*").Fail(Fault{ErrInjected, FullEffect}))
	wantError(t, ErrInjected, second(f.OpenDir(".")), second(d.Create("f", anyone)), second(d.Map("f")), d.Lock(anyone))
	f.Inject(nil)
	if got, n := names(f), f.OpenHandles(); got != "[/f /sift.lock]" || n != 1 {
		t.Errorf("the disk has %s and %d handles", got, n)
	}
	must(t, d.Lock(anyone))
}

func TestWindowsKeepsMappedFilesAndOpenDirectories(t *testing.T) {
	f := New()
	f.FollowWindowsRules()
	d := makeDir(t, f, "/d")
	file, r := create(t, d, "f"), mapped(t, d, "f")
	wantError(t, ErrInUse, d.Remove("f"))
	must(t, r.Close(), d.Rename("f", "g"), d.Remove("g"), file.Close())
	wantError(t, ErrInUse, f.RemoveDir("/d"))
	must(t, d.Close(), f.RemoveDir("/d"))
	if n := f.OpenHandles(); n != 0 {
		t.Errorf("%d handles are open", n)
	}
}

func TestFreeBytesCountsEachFileOnceUntilItIsClosed(t *testing.T) {
	const capacity, spare = 1 << 40, 1 << 39
	f, d := newDisk(t)
	f.SetCapacity(capacity)
	want := func(used, held int64) {
		t.Helper()
		if free, _ := d.FreeBytes(); f.UsedBytes() != used || f.Kill().UsedBytes() != used || free != capacity-held {
			t.Errorf("%d bytes are used and %d held, want %d and %d", f.UsedBytes(), capacity-free, used, held)
		}
	}
	file := create(t, d, "f")
	must(t, write(file, "ab"), makeDir(t, f, "/d").Link(d, "f"), d.Allocate("spare", spare, anyone))
	wantError(t, syscall.ENOSPC, d.Allocate("spare", capacity, anyone))
	want(spare+2*SectorBytes, spare+2*SectorBytes)
	must(t, d.Allocate("spare", 0, anyone), d.Remove("f"), f.RemoveAll("/d"))
	want(0, 2*SectorBytes)
	must(t, file.Close())
	want(0, 0)
	f.SetCapacity(0)
	must(t, d.Allocate("new", 0, anyone))
}

func TestDescriptorsRunOutButSyncAndNamedNeedNone(t *testing.T) {
	f, d := newDisk(t)
	file := create(t, d, "f")
	r := mapped(t, d, "f")
	f.SetDescriptorLimit(2)
	wantError(t, syscall.EMFILE, second(f.OpenDir("/")), second(d.List()), second(d.Create("g", anyone)),
		second(d.Map("f")), d.Lock(anyone), d.Rewrite("f"), d.Allocate("g", 1, anyone))
	must(t, write(file, "a"), file.Sync(), file.Named("f"), d.Sync(), r.Close(), file.Close(), second(d.List()))
}

func TestUnmappedTablesOfALockedDirectoryTakeHalfTheDescriptors(t *testing.T) {
	f, d := newDisk(t)
	f.RefuseMappings(true)
	f.SetDescriptorLimit(10)
	must(t, d.Lock(anyone), f.Overwrite("/f", []byte("data")))
	var last vfs.Reader
	for range 20 {
		last = mapped(t, d, "f")
		must(t, second(vfs.ReadAll(last)))
	}
	if n := f.OpenDescriptors(); n != 2+5 {
		t.Errorf("%d descriptors are open", n)
	}
	must(t, f.ReplaceByCopy("/f"))
	wantError(t, vfs.ErrGone, second(vfs.ReadAll(last)))
}

func TestIgnoredLocksKeepNobodyOut(t *testing.T) {
	f, d := newDisk(t)
	f.IgnoreLocks(true)
	must(t, d.Lock(anyone), openDir(t, f, "/").Lock(anyone), openDir(t, f, "/").LockShared())
}

func TestDirFollowsARenameButNotACopy(t *testing.T) {
	f := New()
	d := makeDir(t, f, "/a")
	file := create(t, d, "f")
	must(t, d.Lock(anyone), f.Rename("/a", "/b"), file.Named("f"), create(t, d, "g").Close())
	wantError(t, vfs.ErrLocked, openDir(t, f, "/b").Lock(anyone))
	must(t, f.ReplaceByCopy("/b"), openDir(t, f, "/b").Lock(anyone))
	wantError(t, vfs.ErrGone, file.Named("f"))
	wantError(t, fs.ErrNotExist, second(d.Create("h", anyone)), second(d.List()))
	wantOutcomes(t, f, names, "[/b/f /b/g /b/sift.lock]")
}

func TestOutsiderSyncsOnlyItsOwnChange(t *testing.T) {
	f, d := newDisk(t)
	must(t, create(t, d, "a").Close(), create(t, d, "b").Close(), f.RemoveAll("/a"), f.Overwrite("/c", nil))
	wantOutcomes(t, f, names, "[/c]", "[/b /c]")
}

func TestModesBindEveryUserButRoot(t *testing.T) {
	f := New()
	d := makeDir(t, f, "/d")
	must(t, create(t, d, "f").Close(), f.Chmod("/d/f", 0o640), f.Chown("/d/f", 1, 2), f.Chmod("/d", 0o555))
	wantError(t, fs.ErrPermission, second(d.Open("f")), second(d.Create("g", anyone)), d.Remove("f"), d.Rename("f", "g"))
	f.SetUser(3, 3, 2)
	must(t, second(d.Open("f")), f.Chmod("/d", 0))
	wantError(t, fs.ErrPermission, second(d.Open("f")), second(d.List()), second(f.OpenDir("/d")), f.Mkdir("/d/e", 0o777))
	f.SetUser(0, 0)
	must(t, d.Rewrite("f"), d.Remove("f"))
}
