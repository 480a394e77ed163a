package main

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
	"github.com/siftkv/sift/internal/engine"
)

const simulatedDir = "/store"

// simulate puts a session's store on a disk that can lose power.
func simulate(t *testing.T, out io.Writer) (*session, *faultfs.FS) {
	disk := faultfs.New()
	s := newSession(out, false)
	s.store.options.SetEnv(engine.Env{FS: disk})
	s.store.dir, s.store.mayBeMissing = simulatedDir, true
	t.Cleanup(func() { s.close() })
	return s, disk
}

// survivors counts the keys that a power cut would leave.
func survivors(t *testing.T, disk *faultfs.FS) (n int) {
	opts := sift.Options{ReadOnly: true}
	opts.SetEnv(engine.Env{FS: disk.PowerCut(faultfs.Survival{})})
	db, err := sift.Open(simulatedDir, opts)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	for _, err := range db.Scan(sift.Range{}) {
		if err != nil {
			t.Fatal(err)
		}
		n++
	}
	return n
}

// numberedFile holds n lines with # replaced by the line's number, and then an ending.
func numberedFile(t *testing.T, n int, line, ending string) *os.File {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.ReplaceAll(line, "#", strconv.Itoa(i+1)) + "\n")
	}
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, []byte(text.String()+ending), 0o666); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

func TestWhatAScriptShowsSurvivesAPowerCut(t *testing.T) {
	const puts = 3000
	var disk *faultfs.FS
	shown := 0
	s, disk := simulate(t, writerFunc(func(p []byte) {
		if shown += strings.Count(string(p), "\n"); survivors(t, disk) < shown {
			t.Errorf("%d values were shown, and only %d keys are durable", shown, survivors(t, disk))
		}
	}))
	err := s.script(t.Context(), numberedFile(t, puts, "put # "+strings.Repeat("v", 100)+"\nget #", "put last 1\nget absent"))
	if syncs := s.store.db.Stats().Writes.Syncs; exitCode(err) != exitAbsent || syncs > puts/10 {
		t.Errorf("the script made %d syncs, and ended with %v", syncs, err)
	}
	if err := s.close(); err != nil || shown != puts || survivors(t, disk) != puts+1 {
		t.Errorf("%d values were shown, %d keys are durable, and close = %v", shown, survivors(t, disk), err)
	}
}

func TestAnImportIsDurableWholeOrAbsent(t *testing.T) {
	for last, want := range map[string]int{"": 20_000, "oops": 0} {
		s, disk := simulate(t, io.Discard)
		s.store.options.MemtableBytes = 256 << 10
		input := numberedFile(t, 20_000, `{"key":"#","value":"value"}`, last)
		err := s.executeLine(t.Context(), "import '"+input.Name()+"'")
		if n := survivors(t, disk); n != want || (err != nil) != (want == 0) {
			t.Errorf("with the last line %q, %d keys are durable after: %v", last, n, err)
		}
	}
}

func TestFailedSyncIsNeverAcknowledged(t *testing.T) {
	var shown strings.Builder
	s, disk := simulate(t, &shown)
	s.mode = modeShell
	if err := s.interact("put a 1"); err != nil {
		t.Fatal(err)
	}
	disk.Inject(faultfs.On("*.log", faultfs.Sync).Fail(faultfs.Fault{Err: faultfs.ErrInjected}))
	if err := s.interact("put b 2"); exitCode(err) != exitOther || shown.String() != "OK\n" {
		t.Errorf("put = %v, and the shell showed %q", err, shown.String())
	}
	if err := s.interact("get a"); err != nil || shown.String() != "OK\n1\n" {
		t.Errorf("afterwards get = %v, and the shell showed %q", err, shown.String())
	}
}

func TestAnImportThatFillsTheDiskStoresNothing(t *testing.T) {
	s, disk := simulate(t, io.Discard)
	disk.SetCapacity(1 << 20)
	input := numberedFile(t, 20_000, `{"key":"#","value":"`+strings.Repeat("v", 100)+`"}`, "")
	s.store.options.Compression = sift.NoCompression
	err := s.executeLine(t.Context(), "import '"+input.Name()+"'")
	if err == nil {
		t.Fatal("the import succeeded on a full disk")
	}
	if n := survivors(t, disk); n > 0 || !strings.Contains(err.Error(), "imported nothing") {
		t.Errorf("%d keys are durable after: %v", n, err)
	}
}
