package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"unicode/utf8"

	"github.com/peterh/liner"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

func (s *session) edit(c *call) error {
	if s.mode == modeScript {
		return usagef("an editor would read the rest of the script, so edit works in the shell or as one command")
	}
	before, err := s.lookUpToChange(c.args[0]) // A refusal is better now than after the typing.
	if err != nil {
		return err
	}
	if !c.force && s.store.encrypted() {
		return errors.New("the store is encrypted, and an editor needs the value in clear in a temporary file; --force opens it anyway")
	}
	if !c.force && (!utf8.Valid(before.Value) || bytes.IndexByte(before.Value, 0) >= 0) {
		return fmt.Errorf("the value of %s is not text, and an editor may damage it; --force opens it anyway", brief(before.Key))
	}
	if s.mode == modeSingle { // A service can start while the editor is open.
		if err := s.store.close(); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp("", "kvcli-edit-") // It is private, and so are the editor's own files in it.
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "value")
	if err = os.WriteFile(path, before.Value, 0o600); err == nil {
		err = s.runEditor(path)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	changed, err := s.saveEdit(before, path)
	if err != nil {
		return fmt.Errorf("%w; your version is in %s", err, path)
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return report(s, map[string]bool{"changed": changed}, func() {
		if changed {
			s.printf("saved\n")
		} else {
			s.printf("unchanged\n")
		}
	})
}

func (s *session) runEditor(path string) error {
	usual := "vi"
	if runtime.GOOS == "windows" {
		usual = "notepad"
	}
	setting := cmp.Or(os.Getenv("EDITOR"), os.Getenv("VISUAL"), usual)
	line, err := words.Split(nil, setting)
	if err != nil || len(line) == 0 {
		return fmt.Errorf("EDITOR is not a command: %s", brief([]byte(setting)))
	}
	editor := exec.Command(line[0].Text)
	for _, word := range line[1:] {
		editor.Args = append(editor.Args, word.Text)
	}
	editor.Args = append(editor.Args, path)
	editor.Stdin, editor.Stdout, editor.Stderr = os.Stdin, os.Stdout, os.Stderr
	// The shell has turned the terminal's echo off, which a line editor such as ed needs.
	if shellMode, err := liner.TerminalMode(); err == nil && s.terminalMode != nil && s.terminalMode.ApplyMode() == nil {
		defer shellMode.ApplyMode() //nolint:errcheck // The same call has just worked.
	}
	if err := editor.Run(); err != nil {
		return fmt.Errorf("the editor failed, so nothing was saved: %w", err)
	}
	return nil
}

// saveEdit stores the file at path in place of an entry, unless that has changed since it was read.
func (s *session) saveEdit(before sift.Entry, path string) (changed bool, err error) {
	after := before
	if after.Value, err = os.ReadFile(path); err != nil {
		return false, err
	}
	// Most editors end a file with a newline, whether or not it had one.
	if text, ok := bytes.CutSuffix(after.Value, []byte("\n")); ok && !bytes.HasSuffix(before.Value, []byte("\n")) {
		if after.Value = text; !bytes.HasSuffix(before.Value, []byte("\r")) {
			after.Value = bytes.TrimSuffix(text, []byte("\r"))
		}
	}
	if bytes.Equal(after.Value, before.Value) {
		return false, nil
	}
	switch now, err := s.lookUpToChange(string(before.Key)); {
	case err != nil:
		return false, err
	case !bytes.Equal(now.Value, before.Value) || !now.Expires.Equal(before.Expires):
		return false, fmt.Errorf("%s was changed while you edited it", brief(before.Key))
	}
	if err := s.putEntry(after); err != nil {
		return false, err
	}
	return true, s.store.sync()
}
