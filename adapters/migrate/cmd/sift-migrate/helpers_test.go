package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/siftkv/sift"
)

// fingerprint describes every name, byte, mode and modification time at and below path.
func fingerprint(path string) string {
	var out strings.Builder
	_ = filepath.Walk(path, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			data, _ := os.ReadFile(path) // A directory has none.
			fmt.Fprintf(&out, "%s %v %v %x\n", path, info.Mode(), info.ModTime(), sha256.Sum256(data))
		}
		return nil
	})
	return out.String()
}

// command runs sift-migrate, which must leave the source alone.
func command(ctx context.Context, t *testing.T, from, to string, flags ...string) (code int, output string) {
	t.Helper()
	before := fingerprint(from)
	var out strings.Builder
	code = run(ctx, append([]string{from, to}, flags...), &out, &out)
	if after := fingerprint(from); after != before {
		t.Errorf("the source changed from\n%sto\n%s", before, after)
	}
	return code, out.String()
}

// migrated returns the new store's directory and the report.
func migrated(t *testing.T, from string, flags ...string) (to, report string) {
	t.Helper()
	to = filepath.Join(t.TempDir(), "new")
	code, report := command(t.Context(), t, from, to, flags...)
	if code != 0 {
		t.Fatalf("exit %d: %s", code, report)
	}
	wantMissing(t, filepath.Join(to, workName))
	return to, report
}

func wantRefused(t *testing.T, from, cause string, flags ...string) {
	t.Helper()
	to := filepath.Join(t.TempDir(), "new")
	if code, output := command(t.Context(), t, from, to, flags...); code == 0 || !strings.Contains(output, cause) {
		t.Errorf("exit %d: %s; want a refusal with %q", code, output, cause)
	} else {
		t.Log(output)
	}
	wantMissing(t, to)
}

func wantMissing(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s was left behind: %v", path, err)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %q, want %q in it", got, want)
	}
}

// contents returns each value, followed by its expiry if it has one.
func contents(dir string, key []byte) map[string]string {
	db := must(sift.Open(dir, sift.Options{MustExist: true, Key: key}))
	defer db.Close()
	ok(db.Verify(context.Background()))
	got := map[string]string{}
	for e, err := range db.Scan(sift.Range{}) {
		ok(err)
		if got[string(e.Key)] = string(e.Value); !e.Expires.IsZero() {
			got[string(e.Key)] += fmt.Sprint(" until ", e.Expires.Unix())
		}
	}
	return got
}

func wantSame(t *testing.T, got, want map[string]string) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("got %d entries, want %d:\n%.500s\n%.500s", len(got), len(want), fmt.Sprintf("%q", got), fmt.Sprintf("%q", want))
	}
}

func wantCopy(t *testing.T, from string, want map[string]string, flags ...string) (report string) {
	t.Helper()
	to, report := migrated(t, from, flags...)
	wantSame(t, contents(to, nil), want)
	return report
}

// largest returns the largest file that matches a pattern.
func largest(dir, pattern string) (path string, size int64) {
	for _, match := range must(filepath.Glob(filepath.Join(dir, pattern))) {
		if n := must(os.Stat(match)).Size(); n > size {
			path, size = match, n
		}
	}
	return path, size
}

func writeFile(path, text string) string {
	ok(os.WriteFile(path, []byte(text), 0o600))
	return path
}
