// Package damage lists all the damaged files of a store, even one that does not open.
package damage

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/history"
)

// A List has the first damage in each damaged file.
type List []*base.CorruptError

// Add notes err if it is damage, and otherwise returns it.
func (l *List) Add(err error) error {
	found, ok := errors.AsType[*base.CorruptError](err)
	if !ok {
		return err
	}
	if !slices.ContainsFunc(*l, func(e *base.CorruptError) bool { return filepath.Base(e.File) == filepath.Base(found.File) }) {
		*l = append(*l, found)
	}
	return nil
}

// Search adds the damage in the store at path. It can check only the spare keys without a sound manifest.
func (l *List) Search(ctx context.Context, path string, key []byte) error {
	keys, err := base.NewKeys(key)
	if err != nil {
		return err
	}
	dir, err := vfs.OS.OpenDir(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	var state manifest.State
	readState := func(listing *files.Listing) (err error) {
		state, err = listing.State(keys)
		return err
	}
	if err := l.Add(files.UntilStable(dir, func(listing *files.Listing) error { return listing.ReadSpareKeys(keys) })); err != nil {
		return err
	}
	if err := files.UntilStable(dir, readState); err != nil {
		return l.Add(err)
	}
	var absent []files.Stored
	for _, file := range files.StoredFiles(state) {
		if err := file.VerifyIn(ctx, dir, keys); errors.Is(err, fs.ErrNotExist) {
			absent = append(absent, file)
		} else if err := l.Add(err); err != nil {
			return err
		}
	}
	if err := l.Add(files.UntilStable(dir, func(listing *files.Listing) error {
		if err := readState(listing); err != nil {
			return err
		}
		logs, err := files.ReadLogs(dir, keys, state, nil)
		if err == nil {
			_, err = logs.Replay(state.Flushed, nil)
		}
		return err
	})); err != nil {
		return err
	}
	// A writer may have merged a file away, so it is missing only if the later state names it too.
	for _, file := range files.StoredFiles(state) {
		if slices.ContainsFunc(absent, func(a files.Stored) bool { return a.Identity == file.Identity }) {
			_ = l.Add(base.Corrupt(files.PathOf(dir, file.Kind, file.Num), 0, "the file is missing")) // It returns only other errors.
		}
	}
	return l.Add(history.Verify(ctx, dir, keys))
}
