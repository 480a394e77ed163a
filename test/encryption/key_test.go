package encryption

import (
	"bytes"
	"crypto/fips140"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/siftkv/sift"
)

func TestAWrongKeyIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ right, wrong []byte }{
		"wrong": {oldKey, newKey}, "missing": {oldKey, nil}, "for a plain store": {nil, oldKey},
	} {
		d := newDisk(t)
		db, want := d.filled(d.options(c.right), 100)
		stream, killed := streamOf(t, db), d.killed()
		ok(t, db.Close())
		for state, image := range map[string]disk{"closed": d, "killed": killed, "copied without its lock": d.killed().remove(".lock")} {
			what, before, opts := name+", "+state, image.Files(), image.options(c.wrong)
			wantOnly(t, what, second(sift.Open(home, opts)), sift.ErrKey)
			wantOnly(t, what, second(image.read(home, c.wrong)), sift.ErrKey)
			wantOnly(t, what, second(opts.Repair(t.Context(), home, "/repaired")), sift.ErrKey)
			wantOnly(t, what, opts.Restore(t.Context(), "/restored", bytes.NewReader(stream)), sift.ErrKey)
			if !sameFiles(before, image.Files()) || image.OpenHandles() > 0 {
				t.Errorf("%s: a file changed or stayed open", what)
			}
			image.holds(home, c.right, want)
		}
		lost := killed.remove(".manifest")
		wantOnly(t, name+", with no manifest", second(lost.options(c.wrong).Repair(t.Context(), home, "/repaired")), sift.ErrKey)
	}
}

func TestAKeyOfAnotherSizeIsInvalid(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	db, want := d.filled(d.options(oldKey), 1)
	for _, key := range [][]byte{{}, oldKey[:16], bytes.Repeat(oldKey, 2)} {
		wantOnly(t, "Open", second(sift.Open("/new", d.options(key))), sift.ErrInvalid)
		wantOnly(t, "Restore", d.options(key).Restore(t.Context(), "/new", bytes.NewReader(streamOf(t, db))), sift.ErrInvalid)
		wantOnly(t, "Repair", second(d.options(key).Repair(t.Context(), home, "/new")), sift.ErrInvalid)
		wantOnly(t, "Rekey", db.Rekey(t.Context(), key), sift.ErrInvalid)
	}
	wantOnly(t, "the directory", second(d.OpenDir("/new")), fs.ErrNotExist)
	d.holds(home, oldKey, want)
}

func TestTheCallerMayWipeItsKeyAndNothingShowsIt(t *testing.T) {
	t.Parallel()
	var shown strings.Builder
	d, first, next := newDisk(t), bytes.Clone(oldKey), bytes.Clone(newKey)
	db := d.open(home, sift.Options{Key: first, Logger: slog.New(slog.NewTextHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	clear(first)
	want := model{}.put(t, db, 0, 10)
	ok(t, db.Compact(t.Context(), sift.Range{}))
	d.holds(home, oldKey, want)
	ok(t, db.Rekey(t.Context(), next))
	clear(next)
	ok(t, db.Compact(t.Context(), sift.Range{}), db.Close())
	d.holds(home, newKey, want)

	fmt.Fprintf(&shown, "%+v %+v %v %v", db, db.Stats(), second(d.read(home, oldKey)), second(d.read(home, newKey[:31])))
	for _, data := range d.Files() {
		shown.Write(data)
	}
	for _, key := range [][]byte{oldKey[:12], newKey[:12]} {
		for _, form := range []string{string(key), fmt.Sprintf("%x", key), strings.Trim(fmt.Sprintf("%d", key), "[]"), base64.StdEncoding.EncodeToString(key)} {
			if strings.Contains(shown.String(), form) {
				t.Errorf("%q is shown", form)
			}
		}
	}
}

func TestEncryptionWorksWhereOnlyFIPS140IsAllowed(t *testing.T) {
	if fips140.Enforced() {
		d := newDisk(t)
		db, want := d.filled(d.options(oldKey), 100)
		ok(t, db.Rekey(t.Context(), newKey), d.options(newKey).Restore(t.Context(), "/restored", bytes.NewReader(streamOf(t, db))))
		d.holds(home, newKey, want)
		d.holds("/restored", newKey, want)
		return
	}
	t.Parallel()
	self, err := os.Executable()
	ok(t, err)
	child := exec.Command(self, "-test.v", "-test.run=^"+t.Name()+"$")
	if strings.Contains(os.Getenv("GODEBUG"), "fips140=only") {
		t.Fatal("the setting has no effect")
	}
	child.Env = append(os.Environ(), "GODEBUG=fips140=only", "GORACE=atexit_sleep_ms=0")
	output, err := child.CombinedOutput()
	switch {
	case errors.Is(err, syscall.ENOEXEC) || errors.Is(err, errors.ErrUnsupported):
		t.Skip("this process cannot start another")
	case bytes.Contains(output, []byte("FIPS 140-3 mode is")):
		t.Skipf("%.100s", output) // Go has no such mode on this system.
	case err != nil || !bytes.Contains(output, []byte("--- PASS")):
		t.Errorf("%v: %s", err, output)
	}
}
