package files

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// manifestWriter writes a store's manifests, one after another. It fails the store when it
// cannot know which state is in force.
type manifestWriter struct {
	dir        *Directory
	keys       *base.Keys // after a rekey, they change before the directory's do
	outdated   []string   // the files that the next manifest makes obsolete
	rescuing   bool       // the store has failed, and each edit starts a manifest all the same
	marker     *File      // of a new store, until it becomes the first manifest
	file       *File      // nil before the first manifest
	log        *wal.Writer
	edits      base.Commit
	firstBytes atomic.Int64
	// newest is the greatest number of a manifest that this writer found or finished, and
	// unfinished that of the last one to which it tried to give a name.
	newest, unfinished base.FileNum
}

// checkAlone returns an error if another writer has taken over, as it can where locks are ignored.
func (w *manifestWriter) checkAlone(l *Listing) error {
	for _, num := range l.Files[base.ManifestFile] {
		if num > w.newest && num != w.unfinished {
			return fmt.Errorf("%w: another writer has made %s", vfs.ErrLocked, PathOf(w.dir, base.ManifestFile, num))
		}
	}
	return nil
}

func (w *manifestWriter) markNewStore(l *Listing) (err error) {
	if err = l.RemoveNewStore(); err != nil {
		return err
	}
	if w.marker, err = w.dir.NewNumbered(base.PartialFile, markerNum); err != nil {
		return err
	}
	// Or a power cut could leave later files unmarked, which would look like a damaged store.
	return w.dir.Sync()
}

// outgrown reports whether a new manifest would be much quicker to read than this one.
func (w *manifestWriter) outgrown() bool { return w.log.Size() > 3*w.firstBytes.Load()+128<<10 }

func addEdit(log *wal.Writer, number base.Commit, e *manifest.Edit) error {
	if err := log.Add(wal.Record{Number: number, Synced: number - 1, Payload: e.Encode()}); err != nil {
		return err
	}
	return log.Sync()
}

// write makes an edit durable, or else the state that it leads to. newKeys may be nil.
func (w *manifestWriter) write(e *manifest.Edit, state manifest.State, newKeys *base.Keys) error {
	if w.file == nil || w.rescuing || newKeys != nil {
		return w.replace(state, cmp.Or(newKeys, w.keys))
	}
	// An outgrown manifest still serves if a new one cannot be had, as when descriptors are short.
	if w.outgrown() {
		if err := w.replace(state, w.keys); err == nil || w.dir.Health.Err() != nil {
			return err
		}
	}
	w.dir.adoptAccess(w.file.Name())
	e.Earlier = nil // The first edit has it.
	err := addEdit(w.log, w.edits+1, e)
	if errors.Is(err, wal.ErrNoRoom) {
		return err
	}
	if w.edits++; err == nil {
		err = w.file.Check()
	}
	if err != nil {
		return w.dir.Health.Fail(err)
	}
	return nil
}

// replace writes a state as a new manifest. It gets its name only when it is whole, so a failure
// until then leaves the old one in force.
func (w *manifestWriter) replace(state manifest.State, keys *base.Keys) error {
	if w.file != nil && !w.rescuing {
		if err := w.file.Check(); err != nil {
			return w.dir.Health.Fail(err)
		}
	}
	var spare []string
	if keys != nil {
		name, err := writeSpareKeys(w.dir, keys)
		if err != nil {
			return err
		}
		spare = []string{name}
	}
	obsolete, err := spare, w.writeWhole(state, keys)
	if err == nil {
		obsolete, w.outdated, w.keys = w.outdated, spare, keys
	}
	for _, name := range obsolete {
		w.dir.Discard(name, nil)
	}
	return err
}

func (w *manifestWriter) writeWhole(state manifest.State, keys *base.Keys) (err error) {
	file := w.marker
	if file == nil {
		file, err = w.dir.New(base.PartialFile)
	} else {
		err = file.Truncate(0) // An earlier try may have left bytes.
	}
	if err != nil {
		return err
	}
	log, named := wal.NewWriter(file, base.ManifestFile, keys), &File{File: file.File, Kind: base.ManifestFile, Num: w.dir.newNumber()}
	if err = addEdit(log, 1, state.Edit()); err == nil {
		err = w.putInForce(file, named)
	}
	if err != nil {
		if file != w.marker {
			w.dir.Discard(file.Name(), file)
		}
		return err
	}
	if w.file != nil {
		w.dir.Discard(w.file.Name(), w.file)
	}
	w.marker, w.file, w.log, w.edits, w.newest = nil, named, log, 1, named.Num
	w.firstBytes.Store(log.Size())
	return nil
}

func (w *manifestWriter) putInForce(partial, named *File) error {
	// A writer that comes after this look removes the partial file, so one of the two loses.
	l, err := List(w.dir)
	if err != nil {
		return err
	}
	if err = w.checkAlone(l); err != nil {
		return w.dir.Health.Fail(err)
	}
	w.unfinished = named.Num
	if err = w.dir.Rename(partial.Name(), named.Name()); err == nil {
		// Or a power cut could bring back the older manifest, whose files are about to go.
		err = cmp.Or(w.dir.Sync(), named.Check())
	} else if errors.Is(err, fs.ErrPermission) || partial.Named(partial.Name()) == nil {
		return err // Nothing has changed.
	}
	if err != nil {
		return w.dir.Health.Fail(err)
	}
	return nil
}

func (w *manifestWriter) close() (err error) {
	for _, file := range [...]*File{w.marker, w.file} {
		if file != nil {
			err = file.Close()
		}
	}
	w.marker, w.file = nil, nil
	return err
}
