package files

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/sstable"
)

// Stored is a file as a manifest names it. Only a live log ever changes.
type Stored struct {
	fileID
	Identity base.Identity
	Bytes    int64  // 0 for a live log
	Path     string // of the original, for errors

	props  *sstable.Properties // nil unless it is a table
	handle vfs.Reader          // nil unless it is from a tree; outlives the file's name
}

// fileID tells a live log from the value file that it becomes, which is opened again and mapped.
type fileID struct {
	Kind    base.FileKind
	Num     base.FileNum
	LiveLog bool
}

// Name returns the file's name.
func (id fileID) Name() string { return id.Kind.Name(id.Num) }

// StoredFiles returns the files of a state's tables and values, each once.
func StoredFiles(state manifest.State) []Stored {
	all := make([]Stored, 0, len(state.Tables)+len(state.Values)+len(state.Logs))
	seen := make(compaction.FileSet, len(state.Tables))
	for _, t := range state.Tables {
		if !seen[t.File] {
			seen[t.File] = true
			all = append(all, Stored{fileID: fileID{base.TableFile, t.File, false}, Identity: t.Identity, Bytes: t.FileBytes, props: &t.Props})
		}
	}
	for _, f := range state.Values {
		all = append(all, Stored{fileID: fileID{f.Kind(), f.File, false}, Identity: f.Identity, Bytes: f.FileBytes})
	}
	return all
}

// DataFiles returns StoredFiles and then the live logs: all that holds the data, which kept logs do not.
func DataFiles(state manifest.State) []Stored {
	all := StoredFiles(state)
	for _, log := range state.Logs {
		all = append(all, Stored{fileID: fileID{base.LogFile, log.File, true}, Identity: log.Identity})
	}
	return all
}

// Stored returns the tree's files, in the order of StoredFiles. They can be read for as long as the tree can.
func (t *Tree) Stored() (all []Stored) {
	for _, f := range t.held {
		if !f.LiveLog {
			all = append(all, f.Stored)
		}
	}
	return all
}

// Verify reads all of a tree's file, and checks that it is sound and is this one.
func (s Stored) Verify(ctx context.Context, keys *base.Keys) error {
	if s.props == nil {
		v, err := s.openValues(keys)
		if err != nil {
			return err
		}
		return v.Check(ctx, s.Bytes)
	}
	props, err := sstable.NewReader(s.handle, s.Path, s.Identity, keys, nil).Verify(ctx)
	if err == nil && props != *s.props {
		return base.Corrupt(s.Path, 0, "the table's properties differ from the manifest's")
	}
	return err
}

// VerifyIn is Verify for the file that has its name in dir.
func (s Stored) VerifyIn(ctx context.Context, dir vfs.Dir, keys *base.Keys) (err error) {
	if s.handle, err = dir.Map(s.Name()); err != nil {
		return err
	}
	defer s.handle.Close()
	s.Path = cmp.Or(s.Path, PathOf(dir, s.Kind, s.Num))
	return s.Verify(ctx, keys)
}

// CopyTo writes out a tree's file, and checks only that it is not cut short.
func (s Stored) CopyTo(ctx context.Context, dst io.Writer) error {
	const bufferBytes = 1 << 20
	buffer := make([]byte, min(s.Bytes, bufferBytes))
	for at := int64(0); at < s.Bytes; at += bufferBytes {
		if err := ctx.Err(); err != nil {
			return err
		}
		s.handle.Prefetch(at, 2*bufferBytes)
		p := buffer[:min(s.Bytes-at, bufferBytes)]
		if n, err := s.handle.ReadAt(p, at); n < len(p) {
			if errors.Is(err, io.EOF) {
				return base.Corrupt(s.Path, at+int64(n), "file is truncated")
			}
			return err
		}
		if _, err := dst.Write(p); err != nil {
			return err
		}
	}
	return nil
}

// Copy makes a file of what write gives it, and verifies the result, so that damage never passes to a copy.
func (d *Directory) Copy(ctx context.Context, s Stored, write func(io.Writer) error) error {
	file, err := d.NewNumbered(s.Kind, s.Num)
	if err == nil {
		err = vfs.Finish(file, write(file))
	}
	if err != nil {
		return err
	}
	return s.VerifyIn(ctx, d, d.Keys)
}

// CheckIn returns an error unless the file that has its name in dir is this one. It reads only a few bytes.
func (s Stored) CheckIn(dir vfs.Dir) error {
	file, err := dir.Open(s.Name())
	if err != nil {
		return err
	}
	defer file.Close()
	path, header := PathOf(dir, s.Kind, s.Num), base.Header{}
	if start := make([]byte, base.HeaderBytes); s.props != nil {
		header.Identity, err = sstable.Identify(file, path)
	} else if _, err = file.ReadAt(start, 0); err == nil {
		header, err = s.Kind.ParseHeader(path, start)
	}
	if err == nil && (header.Identity != s.Identity || file.Size() != s.Bytes) {
		return &fs.PathError{Op: "check", Path: path, Err: vfs.ErrGone}
	}
	return err
}
