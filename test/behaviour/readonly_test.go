package behaviour

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/siftkv/sift"
)

const (
	writerDirVariable = "SIFT_TEST_WRITER_DIR"
	windowKeys        = 200
)

// TestMain lets the test binary stand in as a writer in another process.
func TestMain(m *testing.M) {
	dir := os.Getenv(writerDirVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0) // the parent has gone
	}()
	fmt.Fprintln(os.Stderr, slideWindow(dir))
	os.Exit(1)
}

// slideWindow writes for ever. Batch i leaves the windowKeys keys up to key(i), which it
// then prints.
func slideWindow(dir string) error {
	opts := tinyMemtable
	opts.SetEnv(tinyTables)
	db, err := sift.Open(dir, opts)
	for i := 0; err == nil; i++ {
		var batch sift.Batch
		batch.Put(key(i), noise(i, 50))
		batch.Put([]byte("last"), []byte(strconv.Itoa(i)))
		batch.Delete(key(i - windowKeys))
		if err = db.Apply(&batch); err == nil {
			fmt.Println(i)
		}
	}
	return err
}

// checkWindow checks that db holds the state after a whole batch, no older than acknowledged.
func checkWindow(t *testing.T, db *sift.DB, acknowledged int) (last int) {
	t.Helper()
	value, err := db.Get([]byte("last"))
	ok(t, err)
	if last, err = strconv.Atoi(string(value)); err != nil || last < acknowledged {
		t.Fatalf("the last batch is %q, but %d was acknowledged before Open", value, acknowledged)
	}
	want := holding("last", string(value))
	for i := max(0, last-windowKeys+1); i <= last; i++ {
		want.set(sift.Entry{Key: key(i), Value: noise(i, 50)})
	}
	want.checkScans(t, db, everything)
	return last
}

func TestReadOnlyWorksBesideAWriterInAnotherProcess(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writer := exec.Command(os.Args[0])
	writer.Env = append(os.Environ(), writerDirVariable+"="+dir)
	writer.Stderr = os.Stderr
	stdin, err := writer.StdinPipe()
	ok(t, err)
	stdout, err := writer.StdoutPipe()
	ok(t, err)
	err = writer.Start()
	if errors.Is(err, syscall.ENOEXEC) {
		t.Skip("an emulated process cannot start another")
	}
	ok(t, err)
	defer func() { _, _ = stdin.Close(), writer.Wait() }()

	lines, acknowledged := bufio.NewScanner(stdout), -1
	await := func(batch int) {
		for ; acknowledged < batch; acknowledged++ {
			if !lines.Scan() {
				t.Fatal("the writer stopped")
			}
		}
	}
	await(windowKeys)
	wantError(t, "a second writer", errorOf(sift.Open(dir, sift.Options{})), sift.ErrLocked)
	first, err := sift.Open(dir, sift.Options{ReadOnly: true})
	ok(t, err)
	defer first.Close()
	firstLast := checkWindow(t, first, acknowledged)

	for last, opens := firstLast, 0; opens < size(100, 20); opens++ {
		await(last + 20)
		db, err := sift.Open(dir, sift.Options{ReadOnly: true})
		ok(t, err)
		last = checkWindow(t, db, acknowledged)
		ok(t, db.Close())
	}

	// The writer has long since replaced every table that the first reader holds.
	if last := checkWindow(t, first, firstLast); last != firstLast {
		t.Errorf("a read-only store moved from batch %d to %d", firstLast, last)
	}
	ok(t, first.Verify(t.Context()))
}

func TestReadOnlyRefusesWritesAndChangesNoFile(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		s, want := open(t, unsynced), letters("abc")
		s.load(want)
		s.flush()
		want.mirror(t, s, func(w writer) error { return w.Delete([]byte("b")) })
		s.opts = sift.Options{ReadOnly: true, Compaction: sift.Leveled}
		s.reopenImage()
		ok(t, s.Close())
		before := stableFiles(t, s.dir)

		s.start()
		wantErrors(t, "DB", sift.ErrReadOnly, writeErrors(s, key(1)), storeWriteErrors(t, s.DB))
		sleepAMinute()
		want.check(t, s, []byte("b"))
		s.waitIdle()
		s.verify()
		ok(t, s.Close())
		if !maps.EqualFunc(before, stableFiles(t, s.dir), bytes.Equal) || len(fileSizes(t, s.dir)) != len(before) {
			t.Errorf("the files changed to %v", fileSizes(t, s.dir))
		}
	})
}
