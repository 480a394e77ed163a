package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/siftkv/sift/cmd/kvcli/internal/outfile"
)

// interruptibly runs work that may block on a pipe or terminal, and abandons it if ctx
// ends first.
func interruptibly[Result any](ctx context.Context, work func() (Result, error)) (none Result, _ error) {
	var result Result
	finished := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		finished <- err
	}()
	select {
	case err := <-finished:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// expandHome resolves ~ and ~/, for where the user's shell has not.
func expandHome(path string) string {
	if path == "~" || len(path) > 1 && path[0] == '~' && os.IsPathSeparator(path[1]) {
		if home, err := os.UserHomeDir(); err == nil {
			return home + path[1:]
		}
	}
	return path
}

// openInput opens a file that the user named, where - is standard input.
func (s *session) openInput(ctx context.Context, path string) (*os.File, error) {
	if path != "-" {
		return interruptibly(ctx, func() (*os.File, error) { return os.Open(path) })
	}
	if s.mode != modeSingle {
		return nil, usagef("standard input holds the commands; name a file instead of -")
	}
	return os.Stdin, nil
}

// writeOutput has fill write to a file that the user named, where - is standard output.
// It then calls summarize, unless the summary would land among the data.
func (s *session) writeOutput(c *call, path string, fill func(io.Writer) error, summarize func() error) error {
	// Standard output may be a file that the user's shell appends to, so it is never replaced.
	if path == "-" || leadsTo(path, os.Stdout) {
		return fill(s.out)
	}
	// The file must not hold a write that a power cut could still undo.
	err := s.store.sync()
	switch {
	case err != nil:
	case leadsTo(path, os.Stderr):
		err = fill(os.Stderr)
	default:
		err = outfile.File{Path: path, Replace: c.force, Store: s.store.dir}.Write(c.ctx, fill)
	}
	if errors.Is(err, outfile.ErrExists) {
		return fmt.Errorf("%s exists; --force replaces it", path)
	} else if err != nil {
		return err
	}
	return summarize()
}

// leadsTo reports whether path is a link to f, as /dev/stdout is, or a device that f has open.
func leadsTo(path string, f *os.File) bool {
	if name, err := os.Lstat(path); err != nil || name.Mode().IsRegular() {
		return false
	}
	named, err := os.Stat(path)
	open, openErr := f.Stat()
	return err == nil && openErr == nil && os.SameFile(named, open)
}

// isScreen reports whether output to path would reach a terminal. It opens only a character
// device, since opening a pipe would end its reader's input.
func (s *session) isScreen(path string) bool {
	if path == "-" {
		return s.terminal
	}
	if info, err := os.Stat(path); err != nil || info.Mode()&fs.ModeCharDevice == 0 {
		return false
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	return isTerminal(f)
}

func isRegular(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}
