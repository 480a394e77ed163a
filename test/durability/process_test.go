package durability

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

// roles are what the test binary can do as a child process, given a store's directory.
var roles = map[string]func(dir string) error{
	"write":          func(dir string) error { return writeUntilKilled(dir, false) },
	"write unsynced": func(dir string) error { return writeUntilKilled(dir, true) },
	"hold":           holdUntilKilled,
	"drop":           dropAndOpenAgain,
}

var roleFlag = flag.String("crash.role", "", "run as a child process of a test")

func TestMain(m *testing.M) {
	flag.Parse()
	if *roleFlag == "" {
		debug.SetGCPercent(400) // the tests make many short-lived stores
		os.Exit(m.Run())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // until the parent is gone
		os.Exit(1)
	}()
	if err := roles[*roleFlag](flag.Arg(0)); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

type child struct {
	*exec.Cmd
	lines *bufio.Scanner
}

func startChild(t *testing.T, role, dir string) child {
	self, err := os.Executable()
	must(t, err)
	c := child{Cmd: exec.CommandContext(t.Context(), self, "-crash.role", role, "-crash.seed", fmt.Sprint(*seedFlag), dir)}
	c.Stderr = os.Stderr
	_, inErr := c.StdinPipe()
	out, outErr := c.StdoutPipe()
	err = c.Start()
	if errors.Is(err, syscall.ENOEXEC) {
		t.Skip("an emulated process cannot start another")
	}
	must(t, inErr, outErr, err)
	c.lines = bufio.NewScanner(out)
	return c
}

func (c child) line() string {
	c.lines.Scan()
	return c.lines.Text()
}

func openReal(t *testing.T, dir string, opts sift.Options) *sift.DB {
	t.Helper()
	db, err := sift.Open(dir, opts)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func glob(t *testing.T, dir, pattern string) []string {
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	return names
}

func copyFiles(t *testing.T, from, to string) { must(t, os.CopyFS(to, os.DirFS(from))) }

const countKey = "count"

// numberedBatch is the nth batch of a killed writer. It records n in the store.
func numberedBatch(n int) []edit {
	g := newGenerator(uint64(n), 0, 0, 60)
	batch := []edit{{key: countKey, value: strconv.Itoa(n)}, {key: fmt.Sprint(g.IntN(2000))}}
	for range 3 {
		batch = append(batch, g.put(fmt.Sprint(g.IntN(2000))))
	}
	return batch
}

// writeUntilKilled carries on from the store's last batch, and prints each one's number
// once it is acknowledged.
func writeUntilKilled(dir string, noSync bool) error {
	opts := sift.Options{MemtableBytes: 16 << 10, NoSync: noSync}
	if noSync {
		opts.MemtableBytes = 256 << 10 // long enough for the log to be mapped
	}
	fmt.Println("opening")
	db, err := sift.Open(dir, opts)
	if err != nil {
		return err
	}
	count, err := db.Get([]byte(countKey))
	if err != nil && !errors.Is(err, sift.ErrNotFound) {
		return err
	}
	for n, _ := strconv.Atoi(string(count)); ; {
		n++
		if err := apply(db, false, numberedBatch(n)...); err != nil {
			return err
		}
		fmt.Println(n)
	}
}

func TestKilledWriterLosesNoAcknowledgedWrite(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"write", "write unsynced"} {
		t.Run(role, func(t *testing.T) {
			dir, rng := t.TempDir(), rand.New(rand.NewPCG(*seedFlag, 0))
			must(t, openReal(t, dir, tiny).Close())
			kills, want, stored := 40/stride(4), state{}, 0
			for kill := range kills {
				c, acked := startChild(t, role, dir), stored
				if c.line(); kill%4 != 3 { // every fourth kill is aimed at the recovery
					acked = parseAck(t, c.line())
				}
				time.AfterFunc(time.Duration(rng.Int64N(int64(time.Millisecond)<<rng.IntN(7))), func() { _ = c.Process.Kill() })
				for c.lines.Scan() {
					acked = parseAck(t, c.lines.Text())
				}
				_ = c.Wait() // it was killed

				// Only read, so that the next child has the recovery to do.
				db := openReal(t, dir, readOnly)
				count, _ := db.Get([]byte(countKey))
				n, _ := strconv.Atoi(string(count))
				if n != acked && n != acked+1 {
					t.Fatalf("kill %d: batch %d was acknowledged, and the store ends at %d", kill, acked, n)
				}
				var edits []edit
				for ; stored < n; stored++ {
					edits = append(edits, numberedBatch(stored+1)...)
				}
				want = want.after(edits...)
				wantState(t, db, want)
				must(t, db.Close())
			}
			t.Logf("%d kills over %d batches", kills, stored)
		})
	}
}

func parseAck(t *testing.T, line string) int {
	n, err := strconv.Atoi(line)
	if err != nil {
		t.Fatalf("the writer failed: %s", line)
	}
	return n
}

func holdUntilKilled(dir string) error {
	db, err := sift.Open(dir, tiny)
	if errors.Is(err, sift.ErrLocked) {
		fmt.Println("locked")
		return nil
	}
	if err != nil {
		return err
	}
	fmt.Println("holding")
	time.Sleep(time.Hour)
	return db.Close()
}

func TestStoreHasOneWriterByAnyPathOrProcess(t *testing.T) {
	parent := t.TempDir()
	t.Chdir(parent)
	dir := filepath.Join(parent, "store")
	paths := []string{dir, "store", filepath.Join("..", filepath.Base(parent), "store")}
	_ = os.Symlink(dir, "link") // Windows may not allow it, and Wine only pretends.
	if _, err := os.Lstat("link"); err == nil {
		paths = append(paths, "link")
	}
	wantLocked := func() {
		for _, path := range paths {
			_, err := sift.Open(path, tiny)
			wantError(t, path, err, sift.ErrLocked)
		}
	}
	db := openReal(t, dir, tiny)
	wantLocked()
	rival := startChild(t, "hold", dir)
	if line := rival.line(); line != "locked" {
		t.Fatalf("a second process says %q", line)
	}
	must(t, rival.Wait(), db.Close())

	holder := startChild(t, "hold", dir)
	if line := holder.line(); line != "holding" {
		t.Fatalf("the only process says %q", line)
	}
	wantLocked()
	must(t, holder.Process.Kill())
	_ = holder.Wait() // it was killed
	must(t, openReal(t, dir, tiny).Close())
}
