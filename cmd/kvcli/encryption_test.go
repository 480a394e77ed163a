package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/peterh/liner"
)

func TestHistoryKeepsNothingOfAnEncryptedStore(t *testing.T) {
	key, encrypted := bytes.Repeat([]byte{1}, 32), t.TempDir()
	maker := newTestShell(t, encrypted)
	maker.store.options.Key = key
	maker.enter("put a 1")
	for _, c := range []struct {
		dir   string
		key   []byte
		saved bool
	}{{t.TempDir(), nil, true}, {t.TempDir(), key, false}, {encrypted, key, false}, {encrypted, nil, false}} {
		sh, h := newTestShell(t, c.dir), &history{new(liner.State), filepath.Join(t.TempDir(), "history")}
		sh.store.options.Key = c.key
		sh.remember(h, "put name secret")
		if _, err := os.Stat(h.path); (err == nil) != c.saved {
			t.Errorf("with a key: %v, on the encrypted store: %v, the file gives %v", c.key != nil, c.dir == encrypted, err)
		}
	}
}

func TestKeyFileNamedByTheEnvironment(t *testing.T) {
	path, key := filepath.Join(t.TempDir(), "key"), bytes.Repeat([]byte{'\n'}, 32)
	if err := os.WriteFile(path, key, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv(keyFileVariable, path)
	sh := newTestShell(t, t.TempDir())
	if err := sh.takeKey(new(call)); err != nil || !bytes.Equal(sh.store.options.Key, key) {
		t.Errorf("got %q, %v", sh.store.options.Key, err)
	}
}

func TestEditPutsNoEncryptedValueInAFileUnlessForced(t *testing.T) {
	t.Setenv("EDITOR", "kvcli-no-such-editor")
	sh := newTestShell(t, t.TempDir())
	sh.store.options.Key = bytes.Repeat([]byte{1}, 32)
	sh.enter("put a secret")
	for line, want := range map[string]string{"edit a": "in clear", "edit a --force": "the editor failed"} {
		if err := sh.interact(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
