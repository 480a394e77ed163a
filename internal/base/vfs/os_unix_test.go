//go:build unix

package vfs_test

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/siftkv/sift/internal/base/vfs"
)

func TestDirStaysWhereItWasOpened(t *testing.T) {
	for name, redirect := range map[string]func(t *testing.T){
		"symlink": func(t *testing.T) { must(t, os.Remove("current"), os.Symlink("b", "current")) },
		"rename":  func(t *testing.T) { must(t, os.Rename("a", "old"), os.Rename("b", "a")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			must(t, os.Mkdir("a", 0o777), os.Mkdir("b", 0o777), os.Symlink("a", "current"))
			a, b := openDir(t, vfs.OS, "current"), openDir(t, vfs.OS, "b")
			writeFile(t, b, "theirs", nil)
			log := created(t, a.CreateLog, "log")
			redirect(t)
			writeFile(t, a, "new", []byte("data"))
			must(t, log.Named("log"), a.Rename("new", "table"), a.Rewrite("table"), a.Allocate("spare", 1, anyone), a.Sync())
			wantError(t, os.ErrNotExist, a.Remove("theirs"), second(a.Open("theirs")))
			wantError(t, vfs.ErrGone, a.Lock(anyone), a.LockShared())
			wantNames(t, a, "log", "spare", "table")
			wantNames(t, b, "theirs")
		})
	}
}

func TestRemovedDirectoryTakesNoFiles(t *testing.T) {
	dir := openDir(t, vfs.OS, t.TempDir())
	log := created(t, dir.CreateLog, "log")
	must(t, os.RemoveAll(dir.Path()), os.Mkdir(dir.Path(), 0o777))
	wantError(t, vfs.ErrGone, log.Named("log"))
	wantError(t, os.ErrNotExist, second(dir.Create("log", anyone)))
}

func TestSymlinkedFileIsReadButNeverResized(t *testing.T) {
	elsewhere, dir := openDir(t, vfs.OS, t.TempDir()), openDir(t, vfs.OS, t.TempDir())
	for _, name := range []string{"f", vfs.LockName} {
		writeFile(t, elsewhere, name, []byte("data"))
		must(t, os.Symlink(filepath.Join(elsewhere.Path(), name), filepath.Join(dir.Path(), name)))
	}
	must(t, dir.Lock(anyone), second(dir.Access("f")))
	if dir.Allocate("f", 0, anyone) == nil {
		t.Error("Allocate followed the link")
	}
	for _, r := range []vfs.Reader{opened(t, dir.Open, "f"), opened(t, dir.Map, "f")} {
		if got := readAll(t, r); string(got) != "data" {
			t.Errorf("read %q", got)
		}
	}
}

func TestFIFOIsAnErrorAndNotAWait(t *testing.T) {
	dir := openDir(t, vfs.OS, t.TempDir())
	path := filepath.Join(dir.Path(), vfs.LockName)
	must(t, unix.Mkfifo(path, 0o666))
	for i, err := range []error{
		second(dir.Open(vfs.LockName)), second(dir.Map(vfs.LockName)), dir.Rewrite(vfs.LockName),
		dir.Allocate(vfs.LockName, 1, anyone), dir.Lock(anyone), dir.LockShared(), second(vfs.OS.OpenDir(path)),
	} {
		if err == nil {
			t.Errorf("call %d worked", i)
		}
	}
}
