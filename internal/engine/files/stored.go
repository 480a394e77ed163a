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

// Stored is a file that never changes: a table's, or a value file.
type Stored struct {
	Kind     base.FileKind
	Num      base.FileNum
	Identity base.Identity
	Bytes    int64
	Path     string // of the original, for errors

	table  *compaction.Table // nil for a value file
	handle vfs.Reader        // nil unless it is from a tree
}

// StoredFiles returns the files of a state's tables and values, each once.
func StoredFiles(state manifest.State) (all []Stored) {
	seen := compaction.FileSet{}
	for _, t := range state.Tables {
		if !seen[t.File] {
			seen[t.File] = true
			all = append(all, Stored{Kind: base.TableFile, Num: t.File, Identity: t.Identity, Bytes: t.FileBytes, table: t})
		}
	}
	for _, f := range state.Values {
		all = append(all, Stored{Kind: f.Kind(), Num: f.File, Identity: f.Identity, Bytes: f.FileBytes})
	}
	return all
}

// Stored returns the tree's files, which can be read for as long as the tree can.
func (t *Tree) Stored() []Stored {
	handles := map[base.FileNum]vfs.Reader{}
	for _, f := range t.held {
		if !f.liveLog {
			handles[f.num] = f.handle
		}
	}
	all := StoredFiles(manifest.State{Tables: t.Tables, Values: t.ValueFiles})
	for i, s := range all {
		all[i].Path, all[i].handle = PathOf(t.tables.dir, s.Kind, s.Num), handles[s.Num]
	}
	return all
}

// Name returns the file's name.
func (s Stored) Name() string { return s.Kind.Name(s.Num) }

// Verify reads all of a tree's file, and checks that it is sound and is this one.
func (s Stored) Verify(ctx context.Context, keys *base.Keys) error {
	if s.table == nil {
		v, err := openValues(s.handle, s.Kind, s.Path, keys, s.Identity)
		if err != nil {
			return err
		}
		return v.Check(ctx, s.Bytes)
	}
	props, err := sstable.NewReader(s.handle, s.Path, s.Identity, keys, nil).Verify(ctx)
	if err == nil && props != s.table.Props {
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
	if start := make([]byte, base.HeaderBytes); s.table != nil {
		header.Identity, err = sstable.Identify(file, path)
	} else if _, err = file.ReadAt(start, 0); err == nil {
		header, err = s.Kind.ParseHeader(path, start)
	}
	if err == nil && (header.Identity != s.Identity || file.Size() != s.Bytes) {
		return &fs.PathError{Op: "check", Path: path, Err: vfs.ErrGone}
	}
	return err
}
