package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/peterh/liner"

	"github.com/siftkv/sift/cmd/kvcli/internal/outfile"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

// A history keeps typed lines between shells. Each is saved at once, so that shells side
// by side, or a killed one, lose none.
type history struct {
	editor *liner.State
	path   string // "" keeps nothing on disk
}

// loadHistory treats an unreadable file as empty: the shell works without.
func loadHistory(editor *liner.State) *history {
	path, set := os.LookupEnv("KVCLI_HISTORY")
	if home, err := os.UserHomeDir(); !set && err == nil {
		path = filepath.Join(home, ".kvcli_history")
	}
	path = expandHome(path)
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // such as /dev/null
		path = ""
	}
	saved, _ := readHistory(path)
	for _, line := range saved {
		editor.AppendHistory(words.Sanitize(line))
	}
	return &history{editor, path}
}

// readHistory returns the latest lines, as many as the editor keeps.
func readHistory(path string) ([]string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	saved := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	return saved[max(0, len(saved)-liner.HistoryLimit):], err
}

// add leaves out a line that starts with a space, which is how to keep a secret out.
func (h *history) add(line string) {
	if line == "" || line[0] == ' ' {
		return
	}
	h.editor.AppendHistory(line)
	if h.path == "" {
		return
	}
	if err := appendHistory(h.path, line); err != nil {
		notice("History is not being saved: %v", err)
		h.path = ""
	}
}

// appendHistory replaces the file. Appending to a full disk could cut a line short, and
// half of a delrange is another command.
func appendHistory(path, line string) error {
	const patience, retryEvery = 5 * time.Second, 2 * time.Millisecond
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	// The lock is empty, and readable so that one made under sudo does not shut the user out.
	lock := flock.New(path+".lock", flock.SetPermissions(0o644))
	if _, err := lock.TryLockContext(ctx, retryEvery); err != nil {
		return fmt.Errorf("%s: %w", lock.Path(), err)
	}
	defer lock.Close()
	saved, err := readHistory(path)
	if err != nil {
		return err
	}
	return outfile.File{Path: path, Replace: true}.Write(context.Background(), func(w io.Writer) error {
		_, err := io.WriteString(w, strings.Join(append(saved, line), "\n")+"\n")
		return err
	})
}
