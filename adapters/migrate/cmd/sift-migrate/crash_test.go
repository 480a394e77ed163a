package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/syndtr/goleveldb/leveldb"
)

const writerVariable = "SIFT_MIGRATE_TEST_WRITER"

// TestMain is also a program that writes to a peer's store until it is killed.
func TestMain(m *testing.M) {
	name := os.Getenv(writerVariable)
	if name == "" {
		ok(os.Unsetenv(keyVariable), os.Unsetenv(keyFileVariable))
		os.Exit(m.Run())
	}
	p := peers[name](os.Args[1])
	for n := 1; n <= 3*commits; n++ {
		if p.write(commit(n)); n == commits {
			fmt.Println(p.prefix)
			must(os.Stdin.Read(make([]byte, 1)))
		} else if n == commits+10 {
			fmt.Println()
		}
	}
	must(io.ReadAll(os.Stdin))
}

func TestLiveStoreIsRefusedAndKilledOneIsRecovered(t *testing.T) {
	for name := range peers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from, to := t.TempDir(), filepath.Join(t.TempDir(), "new")
			child := exec.CommandContext(t.Context(), must(os.Executable()), from)
			child.Env, child.Stderr = append(os.Environ(), writerVariable+"="+name), os.Stderr
			in, out := must(child.StdinPipe()), bufio.NewReader(must(child.StdoutPipe()))
			ok(child.Start())
			prefix := strings.TrimSpace(must(out.ReadString('\n')))

			var output strings.Builder
			if code := run(t.Context(), []string{from, to}, &output, &output); code != exitLocked {
				t.Errorf("exit %d beside a writer", code)
			}
			wantText(t, output.String(), "a running program has it open")
			wantMissing(t, to)

			must(in.Write([]byte{0}))
			must(out.ReadString('\n'))
			ok(child.Process.Kill())
			_ = child.Wait() // It was killed.
			to, _ = migrated(t, from)
			got := contents(to, nil)
			n := must(strconv.Atoi(got[prefix+"n"]))
			wantSame(t, got, after(max(n, commits+10), prefix))
		})
	}
}

func TestTornLogLosesOnlyItsLastWrite(t *testing.T) {
	for _, name := range []string{"Pebble", "Pebble-1", "goleveldb"} {
		t.Run(name, func(t *testing.T) {
			from := t.TempDir()
			p := peers[name](from)
			p.write(commit(1))
			p.write(commit(2))
			ok(p.close())
			log, size := largest(from, "*.log")
			ok(os.Truncate(log, size-100))
			if report := wantCopy(t, from, after(1, "")); name == "goleveldb" {
				wantText(t, report, "unfinished write")
			}
		})
	}
}

func TestBadgerKilledWhileMakingLogs(t *testing.T) {
	live, from := t.TempDir(), t.TempDir()
	db := must(badger.Open(badgerOptions(live)))
	defer db.Close()
	ok(db.Update(func(txn *badger.Txn) error { return txn.Set([]byte("k"), []byte("v")) }))
	ok(os.CopyFS(from, os.DirFS(live)))
	writeFile(filepath.Join(from, "00002.mem"), strings.Repeat("\x00", 1000))
	writeFile(filepath.Join(from, "00003.mem"), "")
	writeFile(filepath.Join(from, "000002.vlog"), "")
	writeFile(filepath.Join(from, "000009.sst"), "a table that no manifest names")
	wantCopy(t, from, map[string]string{"k": "v"})
}

func TestMissingLockFileIsNotMade(t *testing.T) {
	from := t.TempDir()
	db := must(leveldb.OpenFile(from, nil))
	ok(db.Put(nil, []byte("of the empty key"), nil), db.Close(), os.Remove(filepath.Join(from, "LOCK")))
	wantCopy(t, from, map[string]string{"": "of the empty key"})
}

func TestDamageIsRefused(t *testing.T) {
	for _, c := range []struct{ peer, files, cause string }{
		{"Pebble", "*.sst", "checksum mismatch"},
		{"Pebble-newest", "*.blob", "checksum mismatch"},
		{"Pebble-1", "*.sst", "checksum mismatch"},
		{"Badger", "*.sst", "the table 0"},
		{"Badger", "*.vlog", "is damaged or missing"},
		{"goleveldb", "*.ldb", "checksum mismatch"},
		{"goleveldb", "*.log", "what is damaged"},
		{"bbolt", "*.db", "damaged"},
	} {
		t.Run(c.peer+c.files, func(t *testing.T) {
			t.Parallel()
			from := t.TempDir()
			peers[c.peer](from).fill()
			// Every such file, since some may be obsolete.
			for _, path := range must(filepath.Glob(filepath.Join(from, c.files))) {
				data := must(os.ReadFile(path))
				for i := len(data) / 4; i < len(data)/2; i++ {
					data[i] ^= 0x55
				}
				writeFile(path, string(data))
			}
			wantRefused(t, from, c.cause)
		})
	}
	from := t.TempDir()
	peers["bbolt"](from).fill()
	ok(os.Truncate(filepath.Join(from, "app.db"), 64<<10))
	wantRefused(t, from, "cut short")
}
