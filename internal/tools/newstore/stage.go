package newstore

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/recovery"
)

// stage is the directory in which a store is built. It lies beside the destination, so that
// one rename puts the whole store in place.
type stage struct {
	fs          vfs.FS
	path, final string
	// borrowed says that the stage is the caller's empty directory under another name, which
	// keeps its owner and permissions.
	borrowed bool
	renamed  bool // publishing has been tried
}

func newStage(files vfs.FS, dir string) (*stage, error) {
	dir = filepath.Clean(dir)
	names, err := files.List(dir)
	if len(names) > 0 {
		return nil, fmt.Errorf("%w: %s is not empty: %w", base.ErrInvalid, dir, fs.ErrExist)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("sift: no store can be made at %s: %w", dir, err)
	}
	path := fmt.Sprintf("%s.partial-%08x", dir, uint32(base.NewIdentity()))
	return &stage{fs: files, path: path, final: dir, borrowed: err == nil}, nil
}

func (s *stage) create() error {
	if !s.borrowed {
		err := s.fs.Mkdir(s.path)
		if errors.Is(err, fs.ErrNotExist) {
			err = recovery.MakeDir(s.fs, s.path)
		}
		return err
	}
	if err := s.fs.Rename(s.final, s.path); err != nil {
		return fmt.Errorf("sift: %s cannot be replaced in one step, so name a new directory inside it: %w", s.final, err)
	}
	// Or a power cut could undo the rename and keep half of what follows.
	return s.syncParent()
}

func (s *stage) syncParent() error { return s.fs.SyncDir(filepath.Dir(s.final)) }

// publish moves the stage, whose files and their names are durable, into place.
func (s *stage) publish() error {
	s.renamed = true
	if err := s.fs.Rename(s.path, s.final); err != nil {
		return err
	}
	return s.syncParent()
}

// discard undoes everything. If it fails, the destination still has a whole store or none.
func (s *stage) discard() error {
	names, err := s.fs.List(s.path)
	if s.renamed && errors.Is(err, fs.ErrNotExist) {
		if err = s.fs.Rename(s.final, s.path); err == nil {
			names, err = s.fs.List(s.path)
		}
	}
	if err == nil && s.renamed {
		err = s.syncParent() // Or a power cut could put a half-emptied store back in place.
	}
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := s.fs.Remove(filepath.Join(s.path, name)); err != nil {
			return err
		}
	}
	if !s.borrowed {
		return s.fs.Remove(s.path)
	}
	if err := s.fs.SyncDir(s.path); err != nil {
		return err
	}
	return s.fs.Rename(s.path, s.final)
}
