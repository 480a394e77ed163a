package files

import (
	"context"
	"io/fs"
	"iter"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/sstable"
)

// Stored is a file that never changes: a table's, or a value file.
type Stored struct {
	Kind     base.FileKind
	Num      base.FileNum
	Identity base.Identity
	Bytes    int64
	table    *compaction.Table
	values   *compaction.ValueFile
}

// StoredFiles yields the files of tables and of values, each once.
func StoredFiles(tables []*compaction.Table, values []*compaction.ValueFile) iter.Seq[Stored] {
	return func(yield func(Stored) bool) {
		seen := compaction.FileSet{}
		for _, t := range tables {
			if !seen[t.File] && !yield(Stored{base.TableFile, t.File, t.Identity, t.FileBytes, t, nil}) {
				return
			}
			seen[t.File] = true
		}
		for _, f := range values {
			if !yield(Stored{f.Kind(), f.File, f.Identity, f.FileBytes, nil, f}) {
				return
			}
		}
	}
}

// Stored yields the tree's files, each with its open handle.
func (t *Tree) Stored() iter.Seq2[Stored, vfs.Reader] {
	return func(yield func(Stored, vfs.Reader) bool) {
		handles := map[base.FileNum]vfs.Reader{}
		for _, f := range t.Files {
			handles[f.num] = f.Handle
		}
		for _, f := range t.ValueFiles {
			handles[f.File] = t.Values[f.File].Handle
		}
		for s := range StoredFiles(t.Tables, t.ValueFiles) {
			if !yield(s, handles[s.Num]) {
				return
			}
		}
	}
}

// Name returns the file's name.
func (s Stored) Name() string { return s.Kind.Name(s.Num) }

// Verify reads all of a file, and checks that it is sound and is this one. path is for errors.
func (s Stored) Verify(ctx context.Context, file vfs.Reader, path string, keys *base.Keys) error {
	if s.table != nil {
		return VerifyTable(ctx, file, path, keys, s.table)
	}
	v, err := openValues(file, s.Kind, path, keys, s.Identity)
	if err != nil {
		return err
	}
	return v.Check(ctx, s.Bytes)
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
