package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/adapters/migrate/internal/source"
)

func TestEachEngine(t *testing.T) {
	for name, open := range peers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			from := t.TempDir()
			ok(open(from).close())
			wantCopy(t, from, nil)

			want := open(from).fill()
			report := wantCopy(t, from, want)
			engine, _, _ := strings.Cut(name, "-")
			wantText(t, report, "copied "+humanize.Comma(int64(len(want)))+" entries")
			wantText(t, report, "from "+engine+" to")
		})
	}
}

// smallStore returns a directory and what it holds.
func smallStore(t *testing.T, peer string) (string, map[string]string) {
	dir := t.TempDir()
	p := peers[peer](dir)
	p.write(commit(1))
	ok(p.close())
	return dir, after(1, p.prefix)
}

func TestWhatIsNoStore(t *testing.T) {
	with := func(files map[string]string) string {
		dir := t.TempDir()
		for name, text := range files {
			writeFile(filepath.Join(dir, name), text)
		}
		return dir
	}
	wantRefused(t, filepath.Join(t.TempDir(), "no\x1bthing"), `no\x1bthing`)
	wantRefused(t, with(map[string]string{"notes": "text"}), "holds no Pebble")
	wantRefused(t, filepath.Join(with(map[string]string{"empty": ""}), "empty"), "not a bbolt file")
	wantRefused(t, with(map[string]string{"CURRENT": "", "IDENTITY": "", "OPTIONS-000007": ""}), "RocksDB")
	wantRefused(t, with(map[string]string{"MANIFEST": "Bdgr\x00\x00\x00\x07"}), "badger backup")
	wantRefused(t, with(map[string]string{"MANIFEST": "a list of files"}), "not Badger's")
	dir, _ := smallStore(t, "bbolt")
	writeFile(filepath.Join(dir, "other"), string(must(os.ReadFile(filepath.Join(dir, "app.db")))))
	wantRefused(t, dir, "name one: app.db, other")
}

func TestDestination(t *testing.T) {
	from, want := smallStore(t, "goleveldb")
	link := filepath.Join(t.TempDir(), "link")
	ok(os.Symlink(from, link))
	for _, to := range []string{from, filepath.Join(from, "new"), filepath.Join(link, "a", "b")} {
		_, output := command(t.Context(), t, from, to)
		wantText(t, output, "is within it")
	}

	// As a mount point is after a killed attempt.
	to := t.TempDir()
	left := filepath.Join(to, workName, "store")
	db := must(sift.Open(left, sift.Options{}))
	ok(db.Put(a, b), db.Close(), os.Mkdir(filepath.Join(to, "lost+found"), 0o700))
	if _, err := sift.Open(to, sift.Options{MustExist: true}); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a draft opens as a store: %v", err)
	}
	if code, output := command(t.Context(), t, from, to); code != 0 {
		t.Fatal(output)
	}
	wantSame(t, contents(to, nil), want)

	before := fingerprint(to)
	_, output := command(t.Context(), t, from, to)
	wantText(t, output, "is not empty")
	if fingerprint(to) != before {
		t.Error("a second run changed the store")
	}
}

func TestTwoRunsDoNotShareADestination(t *testing.T) {
	from, _ := smallStore(t, "goleveldb")
	old := must(source.Find(from, source.Options{}))
	defer old.Close()
	first := must(newDraft(t.TempDir(), old))
	if code, output := command(t.Context(), t, from, first.dir); code != exitLocked {
		t.Errorf("exit %d: %s", code, output)
	}
	must(os.Stat(first.scratch))
	ok(first.close())
}

func TestInterruptLeavesNothing(t *testing.T) {
	from, _ := smallStore(t, "Pebble")
	to := filepath.Join(t.TempDir(), "new")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, output := command(ctx, t, from, to)
	wantText(t, output, "interrupted")
	wantMissing(t, to)
}

func TestKeys(t *testing.T) {
	from, want := smallStore(t, "bbolt")
	key := []byte(strings.Repeat("k", 32))
	text := hex.EncodeToString(key)
	file := writeFile(filepath.Join(t.TempDir(), "key"), text+"\n")
	wantRefused(t, from, "not the key itself", "--key-file", text)
	for variable, value := range map[string]string{keyVariable: text, keyFileVariable: file} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, value)
			to, _ := migrated(t, from)
			wantSame(t, contents(to, key), want)
			t.Setenv(variable, "")
			wantRefused(t, from, "key")
		})
	}
}

func TestCompareFindsEachDifference(t *testing.T) {
	past, future := time.Unix(1, 0), time.Unix(1e10, 0)
	db := must(sift.Open("", sift.Options{InMemory: true}))
	defer db.Close()
	first, second := sift.Entry{Key: a, Value: a}, sift.Entry{Key: b, Value: b, Expires: future}
	ok(db.PutEntry(first), db.PutEntry(second))
	for want, entries := range map[string][]sift.Entry{
		"<nil>":                   {first, {Key: []byte("aa"), Expires: past}, second},
		`"a" is only in the copy`: {second},
		`"b" is only in the copy`: {first},
		`"aa" is missing`:         {first, {Key: []byte("aa")}, second},
		`"c" is missing`:          {first, second, {Key: []byte("c"), Expires: future}},
		`"a" has another value`:   {{Key: a, Value: b}, second},
		`"b" has another expiry`:  {first, {Key: b, Value: b}},
	} {
		err := compare(func(visit func(sift.Entry) error) ([]string, error) {
			for _, e := range entries {
				if err := visit(e); err != nil {
					return nil, err
				}
			}
			return nil, nil
		}, db)
		wantText(t, fmt.Sprint(err), want)
	}
}
