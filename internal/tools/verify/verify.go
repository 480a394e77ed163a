// Package verify rereads all of a store's files while it is in use.
package verify

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/catalog"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/recovery"
	"github.com/siftkv/sift/wal"
)

// Store checks the files that the next Open would find, and then any others that the open
// store still reads: a writer in another process may have replaced those.
func Store(ctx context.Context, c *catalog.Catalog) error {
	snapshot, err := c.Views.Snapshot(nil)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	_, inUse := snapshot.Contents()
	var onDisk *files.Tree
	err = recovery.UntilStable(c.FS, c.Dir, func(d *recovery.Directory) (err error) {
		if err = ctx.Err(); err == nil {
			onDisk, err = d.Hold(files.NewSet(c.FS, c.Dir, nil), func(state manifest.State, logs []vfs.Reader) error {
				return checkLogs(d, state, logs, snapshot.Commit())
			})
		}
		return err
	})
	if err != nil {
		return err
	}
	defer onDisk.Abandon()
	if err := c.VerifyManifest(); err != nil {
		return err
	}
	return checkTables(ctx, c, onDisk, inUse)
}

// checkLogs knows a commit that was made, so it catches even damage that looks like a torn tail.
func checkLogs(d *recovery.Directory, state manifest.State, logs []vfs.Reader, made base.Commit) error {
	last := state.Flushed
	err := d.Replay(state, logs, func(r wal.Record) { last = r.Number })
	if err == nil && last < made {
		return base.Corrupt(d.PathOf(base.LogFile, state.Logs[0].File), 0,
			fmt.Sprintf("record %d is missing or damaged, in this log or the next", last+1))
	}
	return err
}

// checkTables checks each file once, on every processor, and returns the first error.
func checkTables(ctx context.Context, c *catalog.Catalog, trees ...*files.Tree) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failure atomic.Pointer[error]
	var workers sync.WaitGroup
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	seen := map[base.Identity]bool{}
	for _, tree := range trees {
		for i, t := range tree.Tables {
			if seen[t.Identity] || failure.Load() != nil {
				continue
			}
			seen[t.Identity] = true
			slots <- struct{}{}
			workers.Go(func() {
				if err := checkTable(ctx, c, t, tree.Files[i]); err != nil {
					failure.CompareAndSwap(nil, &err)
					stop()
				}
				<-slots
			})
		}
	}
	workers.Wait()
	if err := failure.Load(); err != nil {
		return *err
	}
	return nil
}

func checkTable(ctx context.Context, c *catalog.Catalog, t *compaction.Table, file *files.File) error {
	props, err := file.Verify(ctx)
	if err == nil && props != t.Props {
		return base.Corrupt(filepath.Join(c.Dir, base.TableFile.Name(t.File)), 0, "the table's properties differ from the manifest's")
	}
	return err
}
