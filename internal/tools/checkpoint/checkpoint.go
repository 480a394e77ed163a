// Package checkpoint copies an open store as of one moment. Tables and value files never change, so
// it gives them a second name where it can. The memtables become tables of the copy alone.
package checkpoint

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/upkeep"
	"github.com/siftkv/sift/internal/tools/newstore"
)

const flushTableBytes = 4 << 20

// Write makes a copy of a store.
func Write(ctx context.Context, store *engine.Store, to newstore.Destination) error {
	snapshot, summary, err := store.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	memtables, tree := snapshot.Contents()
	summary.Flushed, to.Keys = snapshot.Commit(), store.Keys.Clone()
	if store.Writer != nil {
		summary.NextFile = store.Writer.Dir.NextFile()
	}
	state := manifest.State{Summary: summary, Tables: tree.Tables, Values: tree.ValueFiles}
	return to.Build(ctx, state, files.AccessOf(store.Dir), func(d *newstore.Draft) error {
		for _, file := range tree.Stored() {
			if link(store.Dir, d.Dir, file) {
				continue
			}
			if err := d.Dir.Copy(ctx, file, func(w io.Writer) error { return file.CopyTo(ctx, w) }); err != nil {
				return err
			}
		}
		// Unlike a copy of the logs, tables cannot lose their tail unnoticed. To cost little more
		// than that copy, these are not compressed, and one is synced while the next is built.
		d.Policy.Snappy, d.Policy.TableBytes, d.Writer.Helpers = false, min(d.Policy.TableBytes, flushTableBytes), upkeep.Workers()-1
		return d.Flush(tree, store.Views.Clock.Confirmed(), memtables...)
	})
}

// link reports whether it has given a file a name in the copy.
func link(from vfs.Dir, to *files.Directory, stored files.Stored) bool {
	name, want := stored.Name(), to.FileAccess()
	// A link keeps its file's mode, which may rely on the source's directory for privacy.
	if have, err := from.Access(name); err != nil || have.Mode&^want.Mode&0o077 != 0 || have.Group != want.Group {
		return false
	}
	err := to.Link(from, name)
	if err == nil {
		err = stored.CheckIn(to) // Another file may have taken its name.
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		_ = to.Remove(name) // If there is a link and it stays, making the copy fails.
	}
	return err == nil
}
