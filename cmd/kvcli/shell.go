package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/peterh/liner"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

// shell runs commands from a terminal until exit or Ctrl-D.
func (s *session) shell() error {
	s.mode = modeShell
	// Catch Ctrl-C between commands too, so that one press too many does not end the shell.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)

	if mode, err := liner.TerminalMode(); err == nil {
		s.terminalMode = mode
	}
	editor := liner.NewLiner()
	defer editor.Close()
	editor.SetCtrlCAborts(true)
	editor.SetTabCompletionStyle(liner.TabPrints)
	editor.SetWordCompleter(s.complete)
	s.ask = func(_ context.Context, question string) (string, error) { return editor.Prompt(question) }
	history := loadHistory(editor)
	s.greet()

	for {
		line, err := editor.Prompt(s.prompt())
		if errors.Is(err, liner.ErrPromptAborted) {
			continue
		} else if errors.Is(err, io.EOF) {
			notice("")
			break
		} else if err != nil {
			return err
		}
		s.remember(history, line)
		if err = s.interact(line); errors.Is(err, errExit) {
			break
		}
		s.complain(err)
	}
	if b := s.store.batch; b != nil {
		notice("The batch was not committed: dropped %s.", counted(b.writes.Len(), "write"))
	}
	return nil
}

// remember keeps the lines of an encrypted store off the disk, since they hold its keys and values.
func (s *session) remember(h *history, line string) {
	if s.store.encrypted() {
		h = &history{editor: h.editor}
	}
	h.add(line)
}

func (s *session) greet() {
	need := toChange
	if s.store.readOnly {
		need = toRead
	}
	switch _, err := s.store.open(need); {
	case errors.Is(err, sift.ErrLocked):
		notice("Another process is writing to %s, so this shell is read-only.", s.store.dir)
	case err != nil:
		s.complain(err)
	case s.store.missing:
		notice("No store in %s yet: the first write creates it. Try: fill 100000", s.store.dir)
	}
	notice("Type help for the commands. Tab completes, and Ctrl-D leaves.")
}

func (s *session) prompt() string {
	const maxNameRunes = 20
	name := []rune(words.Sanitize(filepath.Base(s.store.dir)))
	prompt := string(name[:min(len(name), maxNameRunes)])
	switch {
	case s.batchFailed:
		prompt += " (failed batch)"
	case s.store.batch != nil:
		prompt += " (batch)"
	case s.store.readOnly || s.store.lockedOut:
		prompt += " (read-only)"
	}
	return prompt + "> "
}

// interact runs one line, which Ctrl-C cancels.
func (s *session) interact(line string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	s.store.stale = true
	err := s.executeLine(ctx, line)
	s.progress.stop()
	if settleErr := s.settle(); settleErr != nil {
		s.out.Reset(gate{s})
		err = settleErr
	}
	err = s.failBatch(line, err)
	if errors.Is(err, sift.ErrFailed) {
		_ = s.store.close() // it fails for the same cause; the next command opens it afresh
	}
	return err
}
