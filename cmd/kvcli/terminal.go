package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/peterh/liner"
	"github.com/vbauerster/cupwriter"
)

// terminalSize returns zeros unless out is a terminal that knows its size.
func terminalSize(out io.Writer) (columns, rows int) {
	if w := cupwriter.New(out, false); w.IsTerminal() {
		if columns, rows, err := w.GetTermSize(); err == nil {
			return columns, rows
		}
	}
	return 0, 0
}

// askAtTerminal serves a single command. The shell asks through its line editor.
func askAtTerminal(ctx context.Context, question string) (string, error) {
	fmt.Fprint(os.Stderr, question)
	return interruptibly(ctx, func() (string, error) { return bufio.NewReader(os.Stdin).ReadString('\n') })
}

// confirm returns an error unless the answer is yes, or there is nobody to ask.
func (s *session) confirm(c *call, question string) error {
	if s.ask == nil || c.force {
		return nil
	}
	answer, err := s.ask(c.ctx, question+" [y/N] ")
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, liner.ErrPromptAborted) {
		return err
	}
	if err != nil || !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errors.New("not confirmed, so nothing was changed")
	}
	return nil
}
