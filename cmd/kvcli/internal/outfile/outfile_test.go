package outfile

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func put(path, text string) error { return os.WriteFile(path, []byte(text), 0o644) }

// filler writes "new", and then lets something happen.
func filler(meanwhile func() error) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, "new")
		return errors.Join(err, meanwhile())
	}
}

var fillNew = filler(func() error { return nil })

// checkFiles wants exactly these regular files under the working directory.
func checkFiles(t *testing.T, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	check(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		got[filepath.ToSlash(path)] = string(text)
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("the files are %.200q, want %q", got, want)
	}
}

// withEachDraft runs a test in an empty directory, with this system's best draft and
// with the one that every system has.
func withEachDraft(t *testing.T, name string, test func(*testing.T, func(*os.Root) (*draft, error))) {
	for kind, newDraft := range map[string]func(*os.Root) (*draft, error){"best": newDraft, "named": newNamedDraft} {
		t.Run(name+"/"+kind, func(t *testing.T) {
			t.Chdir(t.TempDir())
			test(t, newDraft)
		})
	}
}

func TestFileIsWholeOrUntouched(t *testing.T) {
	type files = map[string]string
	var interrupt context.CancelFunc
	for name, c := range map[string]struct {
		old, unixOnly bool // with old, d/f exists and may be replaced
		meanwhile     func() error
		fails         bool
		want          files
	}{
		"created":     {meanwhile: func() error { return nil }, want: files{"d/f": "new"}},
		"replaced":    {old: true, meanwhile: func() error { return nil }, want: files{"d/f": "new"}},
		"failed":      {old: true, meanwhile: func() error { return io.ErrUnexpectedEOF }, fails: true, want: files{"d/f": "old"}},
		"failed new":  {meanwhile: func() error { return io.ErrUnexpectedEOF }, fails: true},
		"interrupted": {old: true, meanwhile: func() error { interrupt(); return nil }, fails: true, want: files{"d/f": "old"}},

		"file appears": {meanwhile: func() error { return put("d/f", "theirs") }, fails: true, want: files{"d/f": "theirs"}},
		"file removed": {old: true, meanwhile: func() error { return os.Remove("d/f") }, want: files{"d/f": "new"}},
		"file renamed": {old: true, meanwhile: func() error { return os.Rename("d/f", "d/g") }, want: files{"d/f": "new", "d/g": "old"}},
		"file becomes a directory": {old: true, fails: true, want: files{"d/f/g": "theirs"},
			meanwhile: func() error { return errors.Join(os.Remove("d/f"), os.Mkdir("d/f", 0o755), put("d/f/g", "theirs")) }},
		"file becomes a link": {old: true, unixOnly: true, fails: true, want: files{"d/g": "old"},
			meanwhile: func() error { return errors.Join(os.Rename("d/f", "d/g"), os.Symlink("g", "d/f")) }},

		"directory removed": {old: true, unixOnly: true, meanwhile: func() error { return os.RemoveAll("d") }, fails: true},
		"directory renamed": {old: true, unixOnly: true, meanwhile: func() error { return os.Rename("d", "e") }, fails: true, want: files{"e/f": "old"}},
		"directory replaced": {old: true, unixOnly: true, fails: true, want: files{"d/f": "theirs", "e/f": "old"},
			meanwhile: func() error { return errors.Join(os.Rename("d", "e"), os.Mkdir("d", 0o755), put("d/f", "theirs")) }},
	} {
		withEachDraft(t, name, func(t *testing.T, newDraft func(*os.Root) (*draft, error)) {
			if c.unixOnly && runtime.GOOS == "windows" {
				t.Skip("Windows does not allow it")
			}
			var ctx context.Context
			ctx, interrupt = context.WithCancel(t.Context())
			defer interrupt()
			check(t, os.Mkdir("d", 0o755))
			if c.old {
				check(t, put("d/f", "old"))
			}
			if err := (File{Path: "d/f", Replace: c.old}).writeWhole(ctx, filler(c.meanwhile), newDraft); (err != nil) != c.fails {
				t.Errorf("got %v", err)
			}
			checkFiles(t, c.want)
		})
	}
}

func TestFileThatAppearsAfterTheLastLookIsKept(t *testing.T) {
	withEachDraft(t, "race", func(t *testing.T, newDraft func(*os.Root) (*draft, error)) {
		dir, err := os.OpenRoot(".")
		check(t, err)
		defer dir.Close()
		d, err := newDraft(dir)
		check(t, err, put("f", "theirs"))
		if err := d.publish("f", false); !errors.Is(err, ErrExists) {
			t.Errorf("publish = %v", err)
		}
		d.discard()
		checkFiles(t, map[string]string{"f": "theirs"})
	})
}

func TestKillLeavesTheOldFile(t *testing.T) {
	const inChild = "OUTFILE_TEST_KILL"
	if os.Getenv(inChild) != "" {
		check(t, File{Path: "f", Replace: true}.Write(t.Context(), func(w io.Writer) error {
			_, err := w.Write(make([]byte, 1<<20))
			self, findErr := os.FindProcess(os.Getpid())
			check(t, err, findErr, put("reached", ""), self.Kill())
			select {}
		}))
	}
	self, err := os.Executable()
	t.Chdir(t.TempDir())
	check(t, err, put("f", "old"))
	child := exec.Command(self, "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), inChild+"=1")
	if err := child.Run(); !errors.As(err, new(*exec.ExitError)) {
		t.Skipf("the test cannot run itself: %v", err)
	}
	dir, err := os.OpenRoot(".")
	check(t, err)
	defer dir.Close()
	if f := createUnnamed(dir); f != nil {
		f.Close()
	} else {
		drafts, _ := filepath.Glob(".kvcli-*.tmp")
		check(t, os.Remove(strings.Join(drafts, " ")))
	}
	checkFiles(t, map[string]string{"f": "old", "reached": ""})
}

func TestAStoresNamesAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	const manifest = "sift-1798894888123456.manifest"
	check(t, File{Path: "sift-keys.jsonl"}.Write(t.Context(), fillNew), put(manifest, "old"))
	for _, name := range []string{manifest, strings.ToUpper(manifest), "sift.lock", "sift.reserve", "sift-1798894888123457.sst"} {
		if err := (File{Path: name, Replace: true}).Write(t.Context(), fillNew); err == nil || !strings.Contains(err.Error(), "belongs to the store") {
			t.Errorf("%s: %v", name, err)
		}
	}
	check(t, File{Path: "keys.jsonl"}.Write(t.Context(), fillNew))
	checkFiles(t, map[string]string{manifest: "old", "sift-keys.jsonl": "new", "keys.jsonl": "new"})
}
