// Package checkpoint copies an open store as of one moment. Tables never change, so it gives
// them a second name where it can. The memtables become tables of the copy alone.
package checkpoint

import (
	"context"
	"errors"
	"io"
	"path/filepath"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/catalog"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/upkeep"
	"github.com/siftkv/sift/internal/tools/newstore"
	"github.com/siftkv/sift/sstable"
)

const (
	copyBufferBytes = 1 << 20
	flushTableBytes = 4 << 20
)

// Write makes a copy of the store that from describes.
func Write(ctx context.Context, from *catalog.Catalog, settings base.Settings, to newstore.Destination) error {
	snapshot, err := from.Views.Snapshot(nil)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	memtables, tree := snapshot.Contents()
	summary := manifest.Summary{Settings: settings, Flushed: snapshot.Commit(), NextFile: from.NextFile()}
	return to.Build(ctx, summary, func(dir string, merger *upkeep.Merger) ([]*compaction.Table, error) {
		c := copier{from: from, fs: to.FS, dir: dir}
		done := map[base.FileNum]bool{}
		for i, t := range tree.Tables {
			if !done[t.File] {
				if err := c.table(ctx, t, tree.Files[i].Handle); err != nil {
					return nil, err
				}
				done[t.File] = true
			}
		}
		// Unlike a copy of the logs, tables cannot lose their tail unnoticed. To cost little more
		// than that copy, these are not compressed, and one is synced while the next is built.
		p := to.Policy(settings)
		p.Snappy, p.TableBytes, merger.Helpers = false, min(p.TableBytes, flushTableBytes), upkeep.Workers()-1
		run, err := merger.Flush(p, tree, from.Views.Clock.Now(), memtables...)
		return append(run, tree.Tables...), err
	})
}

type copier struct {
	from   *catalog.Catalog
	fs     vfs.FS
	dir    string
	buffer []byte
}

func (c *copier) table(ctx context.Context, t *compaction.Table, handle vfs.Reader) error {
	name := base.TableFile.Name(t.File)
	path := filepath.Join(c.dir, name)
	if c.fs == c.from.FS {
		if c.fs.Link(filepath.Join(c.from.Dir, name), path) == nil && c.holds(path, t) {
			return nil
		}
		_ = c.fs.Remove(path) // If there is a link and it stays, Create fails.
	}
	file, err := c.fs.Create(path)
	if err != nil {
		return err
	}
	if err = c.copy(ctx, file, handle, filepath.Join(c.from.Dir, name)); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// holds reports whether path is t's file. A read-only store has no lock, so another store
// may have taken its directory, with the same names.
func (c *copier) holds(path string, t *compaction.Table) bool {
	file, err := c.fs.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	id, err := sstable.Identify(file, path)
	return err == nil && id == t.Identity && file.Size() == t.FileBytes
}

func (c *copier) copy(ctx context.Context, dst io.Writer, src vfs.Reader, srcPath string) error {
	if c.buffer == nil {
		c.buffer = make([]byte, copyBufferBytes)
	}
	for at := int64(0); at < src.Size(); at += copyBufferBytes {
		if err := ctx.Err(); err != nil {
			return err
		}
		src.Prefetch(at, 2*copyBufferBytes)
		p := c.buffer[:min(src.Size()-at, copyBufferBytes)]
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
