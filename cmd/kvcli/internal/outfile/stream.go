package outfile

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
)

// stream writes to a pipe or device. Either may block for ever, so ctx ends each wait.
func stream(ctx context.Context, path string, fill func(io.Writer) error) error {
	f, err := openStream(ctx, path)
	if err != nil {
		return err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || info.Mode().IsRegular() {
		return cmp.Or(err, errMoved)
	}
	defer context.AfterFunc(ctx, func() { f.Close() })()
	if err := errors.Join(buffered(f, fill), f.Close()); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// openStream waits for a pipe to have a reader.
func openStream(ctx context.Context, path string) (*os.File, error) {
	type result struct {
		file *os.File
		err  error
	}
	opened := make(chan result)
	go func() {
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		select {
		case opened <- result{f, err}:
		case <-ctx.Done():
			f.Close()
		}
	}()
	select {
	case r := <-opened:
		return r.file, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
