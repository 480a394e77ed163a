// Package checkpoint copies an open store as of one moment. Tables and value files never change, so
// it gives them a second name where it can. The memtables become tables of the copy alone.
package checkpoint

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/upkeep"
	"github.com/siftkv/sift/internal/tools/newstore"
)

const (
	copyBufferBytes = 1 << 20
	flushTableBytes = 4 << 20
)

// Write makes a copy of a store.
func Write(ctx context.Context, store *engine.Store, to newstore.Destination) error {
	from, views := store.Dir, store.Views
	snapshot, summary, err := store.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	memtables, tree := snapshot.Contents()
	summary.Flushed, to.Keys, to.Values = snapshot.Commit(), store.Keys.Clone(), tree.ValueFiles
	if store.Writer != nil {
		summary.NextFile = store.Writer.Dir.NextFile()
	}
	return to.Build(ctx, summary, files.AccessOf(from), func(dir *files.Directory, writer *upkeep.RunWriter) ([]*compaction.Table, error) {
		c := copier{from: from, to: dir}
		for file, src := range tree.Stored() {
			if !c.link(file) {
				if err := c.copy(ctx, file, src); err != nil {
					return nil, err
				}
			}
		}
		// Unlike a copy of the logs, tables cannot lose their tail unnoticed. To cost little more
		// than that copy, these are not compressed, and one is synced while the next is built.
		p := to.Policy(summary.Settings)
		p.Snappy, p.TableBytes, writer.Helpers = false, min(p.TableBytes, flushTableBytes), upkeep.Workers()-1
		situation := compaction.Situation{Runs: compaction.Runs(tree.Tables), Now: views.Clock.Confirmed()}
		run, err := writer.Flush(p, situation, tree, nil, memtables...)
		return append(run, tree.Tables...), err
	})
}

type copier struct {
	from vfs.Dir
	to   *files.Directory
}

// link reports whether it has given a file a name in the copy.
func (c *copier) link(stored files.Stored) bool {
	name, want := stored.Name(), c.to.FileAccess()
	// A link keeps its file's mode, which may rely on the source's directory for privacy.
	if have, err := c.from.Access(name); err != nil || have.Mode&^want.Mode&0o077 != 0 || have.Group != want.Group {
		return false
	}
	err := c.to.Link(c.from, name)
	if err == nil {
		err = stored.CheckIn(c.to) // Another file may have taken its name.
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		_ = c.to.Remove(name) // If there is a link and it stays, making the copy fails.
	}
	return err == nil
}

// copy copies a file and checks the result, so that a damaged store never gives a backup.
func (c *copier) copy(ctx context.Context, stored files.Stored, src vfs.Reader) error {
	file, err := c.to.NewNumbered(stored.Kind, stored.Num)
	if err != nil {
		return err
	}
	srcPath := files.PathOf(c.from, stored.Kind, stored.Num)
	if err = CopyBytes(ctx, file, src, srcPath); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	written, err := c.to.Map(file.Name())
	if err != nil {
		return err
	}
	defer written.Close()
	return stored.Verify(ctx, written, srcPath, c.to.Keys)
}

// CopyBytes copies an open file, and checks only that it is not cut short. srcPath is for errors.
func CopyBytes(ctx context.Context, dst io.Writer, src vfs.Reader, srcPath string) error {
	buffer := make([]byte, min(src.Size(), copyBufferBytes))
	for at := int64(0); at < src.Size(); at += copyBufferBytes {
		if err := ctx.Err(); err != nil {
			return err
		}
		src.Prefetch(at, 2*copyBufferBytes)
		p := buffer[:min(src.Size()-at, copyBufferBytes)]
		if n, err := src.ReadAt(p, at); n < len(p) {
			if errors.Is(err, io.EOF) {
				return base.Corrupt(srcPath, at+int64(n), "file is truncated")
			}
			return err
		}
		if _, err := dst.Write(p); err != nil {
			return err
		}
	}
	return nil
}
