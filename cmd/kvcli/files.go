package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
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

// createFile has write fill a new file, and leaves no partial one behind. With replace,
// it overwrites in place, as the shell's > does, so that path may be a device or link.
func createFile(path string, replace bool, write func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	isNew := err == nil
	if errors.Is(err, fs.ErrExist) {
		if !replace {
			return fmt.Errorf("%s exists; --force replaces it", path)
		}
		f, err = os.Create(path)
	}
	if err != nil {
		return err
	}
	err = writeDurably(f, write)
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err != nil && isNew {
		return errors.Join(err, os.Remove(path))
	}
	return err
}

func writeDurably(f *os.File, write func(io.Writer) error) error {
	w := bufio.NewWriterSize(f, 256<<10)
	if err := write(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if !isRegular(f) {
		return nil
	}
	return f.Sync()
}

func isRegular(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}
