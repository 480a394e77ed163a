package repo

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func objectsIn(t testing.TB, s Storage) map[string]string {
	all := map[string]string{}
	for name, err := range s.List(t.Context(), "") {
		ok(t, err)
		r, err := s.Get(t.Context(), name)
		ok(t, err)
		data, err := io.ReadAll(r)
		ok(t, errors.Join(err, r.Close()))
		all[name] = string(data)
	}
	return all
}

func TestDirHoldsAnyName(t *testing.T) {
	d, ctx, want := &Dir{FS: vfs.OS, Path: t.TempDir() + "/new/repo"}, t.Context(), map[string]string{}
	if _, err := d.Get(ctx, "a"); !errors.Is(err, fs.ErrNotExist) || len(objectsIn(t, d)) > 0 || d.Delete(ctx, "a") != nil {
		t.Fatal("a missing directory is not empty:", err)
	}
	for _, name := range []string{"a", "a/b", "../up", "..", ".partial-1-1", "%2E", "é \x00"} {
		want[name] = "in " + name
		ok(t, d.Put(ctx, name, strings.NewReader(want[name])))
	}
	if err := d.Put(ctx, "a", strings.NewReader("other")); !errors.Is(err, fs.ErrExist) {
		t.Error("replacing an object gave", err)
	}
	if err := d.Put(ctx, "b", iotest.TimeoutReader(strings.NewReader("part"))); !errors.Is(err, iotest.ErrTimeout) {
		t.Error("a reader that failed gave", err)
	}
	ok(t, errors.Join(d.Delete(ctx, "a/b"), d.Delete(ctx, "a/b")))
	if delete(want, "a/b"); !maps.Equal(objectsIn(t, d), want) {
		t.Errorf("got %q, want %q", objectsIn(t, d), want)
	}
}

func TestDirPutIsDurableAndAllOrNothing(t *testing.T) {
	data := strings.Repeat("0123456789", 100)
	for _, effect := range []faultfs.Effect{faultfs.NoEffect, faultfs.PartEffect, faultfs.FullEffect} {
		for n, failed := 0, true; failed; n++ {
			disk := faultfs.New()
			d := &Dir{FS: disk, Path: "/new/repo"}
			disk.Inject(faultfs.Match(faultfs.Op.Mutates).Nth(n).Fail(faultfs.Fault{Err: faultfs.ErrInjected, Effect: effect}))
			failed = d.Put(t.Context(), "a", strings.NewReader(data)) != nil
			for seed := range uint64(8) {
				got := objectsIn(t, &Dir{FS: disk.PowerCut(faultfs.Survival{Sectors: 0.5, Entries: 0.5, Seed: seed}), Path: d.Path})
				if len(got) > 1 || got["a"] != data && (!failed || len(got) > 0) {
					t.Fatalf("operation %d had %v, and left %q", n, effect, got)
				}
			}
			disk.Inject(nil)
			if err := d.Put(t.Context(), "a", strings.NewReader(data)); !errors.Is(err, fs.ErrExist) {
				ok(t, err)
			}
			if got := objectsIn(t, &Dir{FS: disk.PowerCut(faultfs.Survival{}), Path: d.Path}); got["a"] != data || disk.OpenHandles() > 0 {
				t.Fatalf("operation %d had %v, and a second try left %q", n, effect, got)
			}
		}
	}
}

func TestDirIsPrivateWhateverTheUmask(t *testing.T) {
	disk := faultfs.New()
	disk.SetUmask(0)
	ok(t, (&Dir{FS: disk, Path: "/repo"}).Put(t.Context(), "a", strings.NewReader("secret")))
	dir, err := disk.OpenDir("/repo")
	ok(t, err)
	defer dir.Close()
	for name, want := range map[string]fs.FileMode{".": 0o700, "a": 0o600} {
		if got, err := dir.Access(name); err != nil || got.Mode != want {
			t.Errorf("%s has mode %o, want %o: %v", name, got.Mode, want, err)
		}
	}
}

func TestDirClearsWhatAKillLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := faultfs.New()
		var killed *faultfs.FS
		disk.Inject(func(op faultfs.Op) faultfs.Fault {
			if op.Kind == faultfs.Rename {
				killed = disk.Kill()
			}
			return faultfs.Fault{}
		})
		ok(t, (&Dir{FS: disk, Path: "/repo"}).Put(t.Context(), "a", strings.NewReader("data")))
		for _, name := range []string{"b", "c"} { // At first, it might be another process's work.
			ok(t, (&Dir{FS: killed, Path: "/repo"}).Put(t.Context(), name, strings.NewReader("data")))
			if files := slices.Collect(maps.Keys(killed.Files())); len(files) != 2 {
				t.Fatal("the directory holds", files)
			}
			time.Sleep(abandonedAfter + time.Second)
		}
	})
}
