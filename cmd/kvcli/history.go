package main

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/peterh/liner"

	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

// A history keeps typed lines between shells. Each is appended at once, so that shells
// side by side, or a killed one, lose none.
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
	text, _ := os.ReadFile(path)
	saved := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	recent := saved[max(0, len(saved)-liner.HistoryLimit):]
	for _, line := range recent {
		editor.AppendHistory(words.Sanitize(line))
	}
	h := &history{editor, path}
	if len(saved) > 2*len(recent) {
		h.write(os.O_TRUNC, strings.Join(recent, "\n"))
	}
	return h
}

// add leaves out a line that starts with a space, which is how to keep a secret out.
func (h *history) add(line string) {
	if line != "" && line[0] != ' ' {
		h.editor.AppendHistory(line)
		h.write(os.O_APPEND, line)
	}
}

func (h *history) write(mode int, text string) {
	if h.path == "" {
		return
	}
	f, err := os.OpenFile(h.path, os.O_WRONLY|os.O_CREATE|mode, 0o600)
	if err == nil {
		defer f.Close()
		_, err = f.WriteString(text + "\n")
	}
	if err != nil {
		notice("History is not being saved: %v", err)
		h.path = ""
	}
}
