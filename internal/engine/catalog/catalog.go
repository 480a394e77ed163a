// Package catalog changes which files make up a store: first in the manifest, then for
// readers, and only then by deleting what is obsolete.
package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/wal"
)

// Catalog is safe for concurrent use.
type Catalog struct {
	FS     vfs.FS
	Dir    string
	Tables *files.Set
	Views  *read.Views

	nextFile atomic.Uint64
	failure  atomic.Pointer[error]

	mu     sync.Mutex // held while an edit is written
	state  manifest.State
	writer *manifest.Writer // nil until the first edit, which starts a new manifest
}

// New returns a catalog whose current view holds the state's tables.
func New(files vfs.FS, dir string, state manifest.State, set *files.Set, views *read.Views) *Catalog {
	c := &Catalog{FS: files, Dir: dir, Tables: set, Views: views, state: state}
	c.nextFile.Store(uint64(state.NextFile))
	return c
}

// Fail records that a write to the log or the manifest has an unknown outcome. From then
// on nothing is written or deleted. It returns the error that Err will.
func (c *Catalog) Fail(cause error) error {
	c.Tables.Freeze()
	err := fmt.Errorf("%w: %w", base.ErrFailed, cause)
	c.failure.CompareAndSwap(nil, &err)
	return c.Err()
}

// Err returns the first failure, if there has been one.
func (c *Catalog) Err() error {
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// NextFile returns the number that the next new file will have.
func (c *Catalog) NextFile() base.FileNum { return base.FileNum(c.nextFile.Load()) }

func (c *Catalog) newFile() base.FileNum { return base.FileNum(c.nextFile.Add(1) - 1) }

// CreateTable implements compaction.Files.
func (c *Catalog) CreateTable() (base.FileNum, vfs.File, error) {
	num := c.newFile()
	file, err := c.FS.Create(filepath.Join(c.Dir, base.TableFile.Name(num)))
	if err != nil {
		c.discardUnlessForeign(base.TableFile.Name(num), err)
	}
	return num, file, err
}

// A failed create may have left a file. One that was there before is not ours to remove.
func (c *Catalog) discardUnlessForeign(name string, err error) {
	if !errors.Is(err, fs.ErrExist) {
		c.Tables.Discard(name)
	}
}

// DiscardTable implements compaction.Files.
func (c *Catalog) DiscardTable(num base.FileNum) { c.Tables.Discard(base.TableFile.Name(num)) }

// CreateLog makes an empty log with a durable header. Nothing may be written to it until
// an edit has named it.
func (c *Catalog) CreateLog() (*Log, error) {
	num := c.newFile()
	name := base.LogFile.Name(num)
	writer, err := wal.Create(c.FS, base.LogFile, filepath.Join(c.Dir, name))
	if err == nil {
		if err = writer.Sync(); err != nil {
			err = errors.Join(err, writer.Close())
		}
	}
	if err != nil {
		c.discardUnlessForeign(name, err)
		return nil, err
	}
	return &Log{Writer: writer, Name: manifest.Log{File: num, Identity: writer.Identity}}, nil
}

// DiscardLog closes a log that the manifest does not name, and has it removed.
func (c *Catalog) DiscardLog(log *Log) {
	_ = log.Close() // Its contents no longer matter.
	c.Tables.Discard(base.LogFile.Name(log.Name.File))
}

// Change fills in an edit, given the current tree. The edit starts with the current summary.
type Change func(edit *manifest.Edit, tree *files.Tree) error

// Install makes a change durable and then visible. newFiles says that it names synced
// files which are new. After an error, discarding them is safe: either the manifest does
// not name them, or the catalog has failed and removes nothing.
func (c *Catalog) Install(newFiles bool, change Change) error {
	if newFiles {
		// Sync the directory first, or a power cut could leave the manifest naming a missing file.
		if err := c.FS.SyncDir(c.Dir); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.Err(); err != nil {
		return err
	}
	edit := &manifest.Edit{Summary: c.state.Summary}
	if err := change(edit, c.Views.Current().Tree); err != nil {
		return err
	}
	edit.NextFile = c.NextFile()
	state, ok := c.state.Apply(edit)
	if !ok {
		return c.Fail(errors.New("an edit does not fit the manifest"))
	}
	tree, err := c.Tables.NewTree(state.Tables)
	if err != nil {
		return err
	}
	if err := c.write(edit, state); err != nil {
		err = c.Fail(err)
		tree.Release()
		return err
	}
	c.Views.SetTree(tree, !slices.Equal(state.Logs, c.state.Logs)) // Only a flush changes the logs.
	c.state = state
	return nil
}

func (c *Catalog) write(edit *manifest.Edit, state manifest.State) error {
	if c.writer != nil && !c.writer.Outgrown() {
		return c.writer.Append(edit)
	}
	num := c.newFile()
	state.NextFile = c.NextFile()
	writer, err := manifest.Create(c.FS, c.Dir, num, state)
	if err != nil {
		return err
	}
	if c.writer != nil {
		_ = c.writer.Close() // It is superseded.
		c.Tables.Discard(filepath.Base(c.writer.Path))
	}
	c.writer = writer
	return nil
}

// Close removes what is obsolete and lets go of every file that no reader holds.
func (c *Catalog) Close() error {
	c.Views.Stop()
	c.Tables.Sweep()
	c.Tables.Freeze()
	c.Views.Close()
	c.Tables.Sweep()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writer == nil {
		return nil
	}
	return c.writer.Close()
}
