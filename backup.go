package sift

import (
	"cmp"
	"context"
	"io"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/hook"
	"github.com/siftkv/sift/internal/tools/checkpoint"
	"github.com/siftkv/sift/internal/tools/newstore"
	"github.com/siftkv/sift/internal/tools/stream"
)

// Checkpoint makes a copy of the store as it is now in dir, which must be missing or empty.
// Writes go on meanwhile, and a read-only or in-memory store can make one too. On one file
// system the copy shares tables with the store through hard links, so it is quick, but no
// guard against a failing disk. After a crash, dir holds the whole copy or none of it.
func (db *DB) Checkpoint(ctx context.Context, dir string) error {
	to, err := destination(ctx, dir)
	if err != nil {
		return err
	}
	return checkpoint.Write(ctx, db.store.Catalog, db.store.Policy.Settings, to)
}

func destination(ctx context.Context, dir string) (newstore.Destination, error) {
	env := hook.For(dir)
	dir, err := absolute(dir)
	return newstore.Destination{FS: env.FS, Dir: dir, TableBytes: env.TableBytes}, cmp.Or(checkContext(ctx), err)
}

// WriteTo writes the snapshot's entries, with their expiries and the options that the store
// remembers, as a checksummed stream for [Restore]. The stream is not compressed.
func (s *Snapshot) WriteTo(w io.Writer) (int64, error) {
	if w == nil {
		return 0, invalid("nil writer")
	}
	var c read.Cursor
	if err := s.view.Open(&c, base.Range{}); err != nil {
		return 0, err
	}
	defer c.Close() //nolint:errcheck // Its error is returned below.
	out := stream.NewWriter(w, base.NewIdentity(), stream.Preamble{Settings: s.db.store.Policy.Settings})
	for c.Step(false) {
		if err := out.Add(c.Record); err != nil {
			return out.Written, err
		}
	}
	err := c.Err()
	if err == nil {
		err = out.Finish()
	}
	return out.Written, err
}

// Restore makes a store in dir, which must be missing or empty, from a stream that
// [Snapshot.WriteTo] wrote. It reads nothing past the stream's end. A stream that is damaged
// or cut short gives [ErrCorrupt]. After a crash, dir holds the whole store or none of it.
func Restore(ctx context.Context, dir string, r io.Reader) error {
	if r == nil {
		return invalid("nil reader")
	}
	to, err := destination(ctx, dir)
	if err == nil {
		err = to.Check()
	}
	if err != nil {
		return err
	}
	in, err := stream.NewReader(r)
	if err == nil {
		_, err = to.Load(ctx, in.Settings, in)
	}
	return err
}
