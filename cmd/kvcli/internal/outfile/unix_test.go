//go:build unix

package outfile

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const manifestPath = "db/sift-000001.manifest"

func TestFileIsNoMoreReadableThanItsSources(t *testing.T) {
	defer func(was fs.FileMode) { umask = was }(umask)
	umask = 0o022
	const stranger = 54321
	chmod := func(path string, mode fs.FileMode) func() error { return func() error { return os.Chmod(path, mode) } }
	for name, c := range map[string]struct {
		dir, manifest, old fs.FileMode // an old of 0 is no file
		meanwhile          func() error
		needsRoot          bool
		want               fs.FileMode
	}{
		"public":            {dir: 0o755, manifest: 0o644, want: 0o644},
		"umask":             {dir: 0o777, manifest: 0o666, want: 0o644},
		"private directory": {dir: 0o700, manifest: 0o644, want: 0o600},
		"private manifest":  {dir: 0o755, manifest: 0o600, want: 0o600},
		"no entry":          {dir: 0o744, manifest: 0o644, want: 0o600},
		"group":             {dir: 0o750, manifest: 0o644, want: 0o640},
		"each bars one":     {dir: 0o750, manifest: 0o604, want: 0o600},
		"private old file":  {dir: 0o755, manifest: 0o644, old: 0o600, want: 0o600},
		"public old file":   {dir: 0o700, manifest: 0o600, old: 0o666, want: 0o600},
		"shared old file":   {dir: 0o775, manifest: 0o664, old: 0o660, want: 0o660},

		"file made private":  {dir: 0o755, manifest: 0o644, old: 0o644, meanwhile: chmod("f", 0o600), want: 0o600},
		"store made private": {dir: 0o755, manifest: 0o644, meanwhile: chmod("db", 0o700), want: 0o600},
		"store made public":  {dir: 0o700, manifest: 0o644, meanwhile: chmod("db", 0o755), want: 0o600},
		"old file removed":   {dir: 0o755, manifest: 0o644, old: 0o600, meanwhile: func() error { return os.Remove("f") }, want: 0o600},
		"store removed":      {dir: 0o700, manifest: 0o644, meanwhile: func() error { return os.RemoveAll("db") }, want: 0o600},
		"another group":      {dir: 0o750, manifest: 0o644, needsRoot: true, meanwhile: func() error { return os.Chown("db", -1, stranger) }, want: 0o600},
	} {
		withEachDraft(t, name, func(t *testing.T, newDraft func(*os.Root) (*draft, error)) {
			if c.needsRoot && os.Getuid() != 0 {
				t.Skip("only root can give a file away")
			}
			check(t, os.Mkdir("db", 0o700), put(manifestPath, ""), os.Chmod(manifestPath, c.manifest), os.Chmod("db", c.dir))
			if c.old != 0 {
				check(t, put("f", "old"), os.Chmod("f", c.old))
			}
			fill := fillNew
			if c.meanwhile != nil {
				fill = filler(c.meanwhile)
			}
			check(t, File{Path: "f", Replace: true, Store: "db"}.writeWhole(t.Context(), fill, newDraft))
			if info, err := os.Stat("f"); err != nil || info.Mode() != c.want {
				t.Errorf("got %v, %v; want %v", info.Mode(), err, c.want)
			}
		})
	}
}

func TestRootKeepsAnOwnerWhoMayReadTheData(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can give a file away")
	}
	const user = 54321
	for _, c := range []struct {
		store            string
		storeOwner, want int
	}{{"", 0, user}, {"db", user, user}, {"db", 0, 0}} {
		t.Chdir(t.TempDir())
		check(t, os.Mkdir("db", 0o700), put(manifestPath, ""), os.Chown("db", c.storeOwner, -1), os.Chown(manifestPath, c.storeOwner, -1),
			put("f", "old"), os.Chown("f", user, -1), File{Path: "f", Replace: true, Store: c.store}.Write(t.Context(), fillNew))
		info, err := os.Stat("f")
		check(t, err)
		if uid, _ := owner(info); uid != c.want || info.Mode() != 0o600 {
			t.Errorf("%+v: user %d, mode %v", c, uid, info.Mode())
		}
	}
}

func TestDirectoryMadeReadOnlyKeepsTheOldFile(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("modes do not stop root")
	}
	t.Chdir(t.TempDir())
	check(t, put("f", "old"))
	err := File{Path: "f", Replace: true}.Write(t.Context(), filler(func() error { return os.Chmod(".", 0o500) }))
	check(t, os.Chmod(".", 0o700))
	if text, _ := os.ReadFile("f"); !errors.Is(err, fs.ErrPermission) || string(text) != "old" {
		t.Errorf("got %v, and the file holds %q", err, text)
	}
}

func TestWriteThatFindsNoRoomKeepsTheOldFile(t *testing.T) {
	withEachDraft(t, "limit", func(t *testing.T, newDraft func(*os.Root) (*draft, error)) {
		var was unix.Rlimit
		check(t, put("f", "old"), unix.Getrlimit(unix.RLIMIT_FSIZE, &was), unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 20, Max: was.Max}))
		err := File{Path: "f", Replace: true}.writeWhole(t.Context(), func(w io.Writer) error {
			_, err := w.Write(make([]byte, 2<<20))
			return err
		}, newDraft)
		check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &was))
		if !errors.Is(err, syscall.EFBIG) {
			t.Errorf("got %v", err)
		}
		checkFiles(t, map[string]string{"f": "old"})
	})
}

func TestLinksAreFollowedAndStay(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.MkdirAll("a/b", 0o755), os.Symlink("a/b", "b"), os.Symlink("../f", "a/b/up"), os.Symlink("b/up", "link"))
	for range 2 { // the first time, the links lead to no file
		if err := (File{Path: "link"}).Write(t.Context(), fillNew); !errors.Is(err, ErrExists) {
			t.Errorf("without Replace: %v", err)
		}
		check(t, File{Path: "link", Replace: true}.Write(t.Context(), fillNew))
		checkFiles(t, map[string]string{"a/f": "new"})
	}
	check(t, os.Mkdir("db", 0o755), put(manifestPath, "old"), os.Symlink(manifestPath, "in"),
		os.Symlink("../a/f", "db/sift-000002.sst"), os.Symlink("loop", "loop"))
	for _, path := range []string{"in", "db/sift-000002.sst", "loop"} {
		if err := (File{Path: path, Replace: true}).Write(t.Context(), fillNew); err == nil {
			t.Errorf("%s was written", path)
		}
	}
	checkFiles(t, map[string]string{"a/f": "new", manifestPath: "old"})
}

func TestPipeTakesTheBytesAndCanBeInterrupted(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, unix.Mkfifo("pipe", 0o600), unix.Mkfifo("unread", 0o600))
	written := make(chan error)
	go func() { written <- File{Path: "pipe"}.Write(t.Context(), fillNew) }()
	if text, err := os.ReadFile("pipe"); errors.Join(err, <-written) != nil || string(text) != "new" {
		t.Errorf("read %q, %v", text, err)
	}

	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		written <- File{Path: "pipe"}.Write(ctx, func(w io.Writer) error {
			_, err := w.Write(make([]byte, 8<<20))
			return err
		})
	}()
	stalled, err := os.Open("pipe")
	check(t, err)
	defer stalled.Close()
	_, err = stalled.Read(make([]byte, 1))
	check(t, err)
	interrupt()
	for _, err := range []error{<-written, File{Path: "unread"}.Write(ctx, fillNew)} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
	checkFiles(t, nil)
}
