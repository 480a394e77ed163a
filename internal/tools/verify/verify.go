// Package verify rereads all of a store's files while it is in use.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/history"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/wal"
)

// Store checks the files that the next Open would find, and then any others that the views
// still read: a writer in another process may have replaced those.
func Store(ctx context.Context, dir vfs.Dir, keys *base.Keys, views *read.Views) error {
	snapshot, err := views.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	_, inUse := snapshot.Contents()
	var onDisk files.Contents
	err = files.UntilStable(dir, func(l *files.Listing) (err error) {
		if err = ctx.Err(); err == nil {
			err = l.ReadSpareKeys(keys)
		}
		if err == nil {
			onDisk, err = l.Load(files.NewTables(dir, keys, nil), func(manifest.State, files.Logs) func(wal.Record) { return nil })
		}
		// Unlike Open, this knows a commit that was made, so it catches damage that looks like a torn tail.
		if err == nil && onDisk.Last < snapshot.Commit() {
			onDisk.Tree.Release()
			return base.Corrupt(cmp.Or(onDisk.Path, files.PathOf(dir, base.LogFile, onDisk.Logs[0].File)), 0,
				fmt.Sprintf("record %d is missing or damaged, in this log or the next", onDisk.Last+1))
		}
		return err
	})
	if err != nil {
		return err
	}
	defer onDisk.Tree.Release()
	seen := map[base.Identity]bool{}
	all := slices.DeleteFunc(append(onDisk.Tree.Stored(), inUse.Stored()...), func(f files.Stored) (again bool) {
		again, seen[f.Identity] = seen[f.Identity], true
		return again
	})
	err = base.InParallel(ctx, runtime.GOMAXPROCS(0), all, func(ctx context.Context, f files.Stored) error { return f.Verify(ctx, keys) })
	if err != nil || len(onDisk.History) == 0 {
		return err
	}
	return history.Verify(ctx, dir, keys)
}
