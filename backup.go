package sift

import (
	"cmp"
	"context"
	"io"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/tools/checkpoint"
	"github.com/siftkv/sift/internal/tools/newstore"
	"github.com/siftkv/sift/internal/tools/stream"
)

// Checkpoint makes a copy of the store as it is now in dir, which must be missing or empty.
// Writes go on meanwhile, and a read-only or in-memory store can make one too. On one file
// system the copy shares tables with the store through hard links, so it is quick, but no
// guard against a failing disk: for that, use package [github.com/siftkv/sift/backup]. A table that
// is copied instead is checked. The copy is as private as the store, and has its key. After a
// crash, dir holds the whole copy or no store.
func (db *DB) Checkpoint(ctx context.Context, dir string) error {
	to, err := db.options.destination(ctx, dir)
	if err = cmp.Or(err, db.readable(ctx)); err != nil {
		return err
	}
	return checkpoint.Write(ctx, db.store, to)
}

func (o *Options) destination(ctx context.Context, dir string) (to newstore.Destination, err error) {
	if err := o.check(); err != nil {
		return to, err
	}
	if to.Keys, err = base.NewKeys(o.Key); err != nil {
		return to, err
	}
	to.Env, to.Settings = o.env(), o.settings
	to.Path, err = absolute(to.FS, dir)
	return to, cmp.Or(checkContext(ctx), err)
}

// WriteTo writes the snapshot's entries, with their expiries, the store's permissions and the
// options that it remembers, as a checksummed stream for [Restore]. The stream is not compressed,
// and is encrypted under the store's key if that has one.
func (s *Snapshot) WriteTo(w io.Writer) (int64, error) {
	if w == nil {
		return 0, invalid("nil writer")
	}
	var c read.Cursor
	if err := s.view.Open(&c, base.Range{}); err != nil {
		return 0, err
	}
	defer c.Close() //nolint:errcheck // Its error is returned below.
	c.KeepUnconfirmed()
	settings, _ := s.db.store.Settings()
	preamble := stream.Preamble{Settings: settings, Access: files.AccessOf(s.db.store.Dir)}
	out, err := stream.NewWriter(w, base.NewIdentity(), s.db.store.Keys, preamble)
	for err == nil && c.Step(false) && c.Fetch() {
		err = out.Add(c.Record)
	}
	if err = cmp.Or(err, c.Err()); err == nil {
		err = out.Finish()
	}
	return out.Written, err
}

// Restore makes a store in dir, which must be missing or empty, from a stream that
// [Snapshot.WriteTo] wrote. It reads nothing past the stream's end. A stream that is damaged
// or cut short gives [ErrCorrupt]. After a crash, dir holds the whole store or no store.
func Restore(ctx context.Context, dir string, r io.Reader) error {
	return Options{}.Restore(ctx, dir, r)
}

// Restore is [Restore], with those of o's options that a store remembers in place of the stream's.
// o.Key must be the key that the stream was written under, and becomes the new store's.
func (o Options) Restore(ctx context.Context, dir string, r io.Reader) error {
	if r == nil {
		return invalid("nil reader")
	}
	to, err := o.destination(ctx, dir)
	if err == nil {
		err = to.Check()
	}
	if err != nil {
		return err
	}
	in, err := stream.NewReader(r, to.Keys.Clone())
	if err == nil {
		_, err = to.Load(ctx, in.Settings, in.Access, in.Records)
	}
	return err
}
