package faultfs

import (
	"bytes"
	"errors"
	"fmt"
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

func create(t *testing.T, f *FS, path string) vfs.File {
	t.Helper()
	file, err := f.Create(path)
	must(t, err)
	return file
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
	f := New()
	file := create(t, f, "/f")
	must(t, write(file, "a"), file.Sync(), f.SyncDir("/"), write(file, "bc"))
	for _, f := range []*FS{f, f.Kill()} {
		wantOutcomes(t, f, letters, "a", "a.", "ab", "a..", "ab.", "a.c", "abc")
		if none, all := letters(f.PowerCut(Survival{})), letters(f.PowerCut(Survival{Sectors: 1})); none != "a" || all != "abc" {
			t.Errorf("the extremes are %q and %q", none, all)
		}
	}
}

func TestPowerCutKeepsAnySubsetOfUnsyncedEntries(t *testing.T) {
	f := New()
	must(t, create(t, f, "/a").Close(), create(t, f, "/b").Close(), f.SyncDir("/"))
	must(t, f.Remove("/a"), f.Rename("/b", "/c"))
	wantOutcomes(t, f.Kill(), names, "[/a /b]", "[/a /c]", "[/b]", "[/c]")
	must(t, f.SyncDir("/"), f.Mkdir("/d"), f.Link("/c", "/d/e"), f.SyncDir("/d"))
	wantOutcomes(t, f, names, "[/c]", "[/c /d/e]")
}

func TestFailedSyncLeavesBytesReadableButNeverDurable(t *testing.T) {
	f := New()
	file := create(t, f, "/f")
	f.Inject(On("f", Sync).Nth(0).Fail(Fault{ErrInjected, PartEffect}))
	must(t, f.SyncDir("/"), write(file, "a"))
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
		f := New()
		file := create(t, f, "/f")
		f.Inject(On("*", Write).From(1).Fail(Fault{ErrInjected, effect}))
		must(t, write(file, "a"))
		if write(file, "bc") == nil || write(file, "de") == nil || letters(f) != want {
			t.Errorf("%v: the file holds %q, want %q and errors", effect, letters(f), want)
		}
	}
}

func TestFullDiskStoresWhatFits(t *testing.T) {
	f := New()
	f.SetCapacity(2 * SectorBytes)
	file := create(t, f, "/f")
	if err := write(file, "abc"); !errors.Is(err, syscall.ENOSPC) || letters(f) != "ab" {
		t.Errorf("the file holds %q after %v", letters(f), err)
	}
	if _, err := f.Create("/g"); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("Create: %v", err)
	}
	must(t, file.Close(), f.Remove("/f"), write(create(t, f, "/g"), "ab"))
}

func TestWindowsKeepsOpenFilesInPlace(t *testing.T) {
	f := New()
	f.FollowWindowsRules()
	must(t, f.Mkdir("/d"))
	file := create(t, f, "/d/f")
	for _, err := range []error{f.Remove("/d/f"), f.Rename("/d/f", "/g"), f.Rename("/d", "/e")} {
		if !errors.Is(err, ErrInUse) {
			t.Errorf("got %v", err)
		}
	}
	must(t, file.Close(), f.Rename("/d", "/e"), f.Remove("/e/f"))
	if n := f.OpenHandles(); n != 0 {
		t.Errorf("%d handles are open", n)
	}
}

func TestBlockedWriteWaitsForItsVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, done := New(), make(chan error, 1)
		file := create(t, f, "/f")
		block, release := On("f", Write).Block()
		f.Inject(block)
		go func() { done <- write(file, "a") }()
		if synctest.Wait(); len(done) > 0 {
			t.Fatal("the write did not wait")
		}
		must(t, f.SyncDir("/"))
		release(Fault{Err: ErrInjected})
		if err := <-done; !errors.Is(err, ErrInjected) {
			t.Errorf("got %v", err)
		}
	})
}
