package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/lines"
)

// script runs the commands in a file, up to the first error. Their writes are
// synced before any output, when the input pauses, and at the end.
func (s *session) script(ctx context.Context, in *os.File) error {
	s.mode = modeScript
	var batchLine int64 // of the latest begin
	var text io.Reader = in
	if isRegular(in) { // a pipe may be a program that holds us open, and is mostly idle
		text = s.track("running", in)
	}
	err := lines.Each(ctx, text, lines.Handler{
		Idle: func() error {
			s.store.stale = true
			return s.settle()
		},
		Line: func(number int64, line []byte) error {
			if s.store.batch == nil {
				batchLine = number
			}
			return s.executeLine(ctx, string(line))
		},
	})
	if errors.Is(err, errExit) {
		err = nil
	}
	switch {
	case s.store.batch != nil && err == nil:
		return &lines.Error{Line: batchLine, Err: usagef("begin has no commit, so its batch was dropped")}
	case s.store.batch != nil:
		return fmt.Errorf("%w (the batch begun on line %d was dropped)", err, batchLine)
	case s.store.missing && (err == nil || errors.Is(err, sift.ErrNotFound)):
		// The script only read a store that is not there: the path is mistyped.
		return s.store.noStore()
	}
	return err
}

func (s *session) exit() error {
	if s.mode == modeSingle {
		return nil
	}
	return errExit
}
