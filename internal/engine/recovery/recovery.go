// Package recovery opens a store's directory, whatever a crash left in it.
//
// It checks everything before it changes anything. Then it writes what the logs hold to new
// tables, and names those and new logs in a new manifest, so that nothing rests on bytes
// that were readable but never reached the disk. Only then does it remove the old files.
package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/catalog"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/read"
	"github.com/siftkv/sift/internal/engine/upkeep"
	"github.com/siftkv/sift/memtable"
)

// Config says which store to open, and how.
type Config struct {
	FS            vfs.FS
	Dir           string
	Cache         *cache.Cache
	Clock         *base.Clock
	MustExist     bool
	MemtableBytes int64
	// Policy applies the caller's options to the settings that the store remembers.
	Policy func(base.Settings) compaction.Policy
}

// Store is an opened directory.
type Store struct {
	Catalog *catalog.Catalog
	Policy  compaction.Policy
	Last    base.Commit

	// A read-only store has none of these.
	Logs [2]*catalog.Log
	Lock io.Closer
}

// OpenReadOnly loads the store as it is now, and changes nothing.
func OpenReadOnly(config Config) (*Store, error) {
	set := files.NewSet(config.FS, config.Dir, config.Cache)
	set.Freeze()
	var found *contents
	err := UntilStable(config.FS, config.Dir, func(d *Directory) (err error) {
		found, err = d.load(set)
		return err
	})
	if err != nil {
		return nil, err
	}
	clone := found.memtable.Clone()
	return &Store{
		Catalog: catalog.New(config.FS, config.Dir, found.state, set, read.New(clone, found.tree, config.Clock)),
		Policy:  compaction.Policy{Settings: found.state.Settings},
		Last:    clone.Commit(),
	}, nil
}

// UntilStable calls read with fresh listings of a directory until it succeeds, or fails
// twice in the same way. A writer can remove a file or finish a record under a reader,
// but not the same one twice.
func UntilStable(files vfs.FS, dir string, read func(*Directory) error) error {
	const maxTries = 1000
	var previous error
	for try := 1; ; try++ {
		d, err := List(files, dir)
		if err != nil {
			return err
		}
		if err = read(d); errors.Is(err, errUnborn) {
			return cmp.Or(d.checkOurs(), d.errNoStore())
		}
		if !errors.Is(err, base.ErrCorrupt) && !errors.Is(err, fs.ErrNotExist) ||
			previous != nil && previous.Error() == err.Error() {
			return err
		}
		if try == maxTries {
			return fmt.Errorf("sift: %s changes too quickly to be read: %v", dir, err) //nolint:errorlint // It is not damage.
		}
		previous = err
	}
}

// Open locks the store, making it if need be, and readies it for writing.
func Open(config Config) (*Store, error) {
	// Look before locking, so that a wrong directory does not get a lock file.
	d, err := List(config.FS, config.Dir)
	switch {
	case err == nil && len(d.Files) == 0 && config.MustExist:
		err = cmp.Or(d.checkOurs(), d.errNoStore())
	case err == nil:
		err = d.checkOurs()
	case errors.Is(err, fs.ErrNotExist) && !config.MustExist:
		err = makeDirs(config.FS, config.Dir)
	}
	if err != nil {
		return nil, err
	}
	lock, err := config.FS.Lock(filepath.Join(config.Dir, base.LockName))
	if err != nil {
		return nil, err
	}
	store, err := openLocked(config)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	store.Lock = lock
	return store, nil
}

func openLocked(config Config) (*Store, error) {
	d, err := List(config.FS, config.Dir)
	if err != nil {
		return nil, err
	}
	// A killed Checkpoint or Restore may have left a whole store under a name that is not durable.
	if len(d.Files) > 0 {
		if err := syncName(config.FS, config.Dir); err != nil {
			return nil, err
		}
	}
	set := files.NewSet(config.FS, config.Dir, config.Cache)
	found, err := d.load(set)
	if errors.Is(err, errUnborn) {
		found, err = d.create(config, set)
	}
	if err != nil {
		return nil, err
	}
	firstNew := max(found.state.NextFile, d.nextFile())
	found.state.NextFile = firstNew
	views := read.New(found.memtable, found.tree, config.Clock)
	store := &Store{
		Catalog: catalog.New(config.FS, config.Dir, found.state, set, views),
		Policy:  config.Policy(found.state.Settings),
	}
	if err := store.establish(config); err != nil {
		store.undo(firstNew)
		return nil, err
	}

	named := map[base.FileNum]bool{}
	for _, t := range found.state.Tables {
		named[t.File] = true
	}
	for kind, nums := range d.Files {
		for _, num := range nums {
			if kind != base.TableFile || !named[num] {
				set.Discard(kind.Name(num))
			}
		}
	}
	set.Sweep()
	return store, nil
}

// create clears what an interrupted creation left, and returns an empty store's contents.
func (d *Directory) create(config Config, set *files.Set) (*contents, error) {
	if config.MustExist {
		return nil, d.errNoStore()
	}
	if err := d.removeUnborn(); err != nil {
		return nil, err
	}
	clear(d.Files)
	// Whoever made the directory may not have made its name durable.
	if err := MakeDir(d.FS, d.Path); err != nil {
		return nil, err
	}
	c := &contents{memtable: memtable.New(0, 0)}
	c.state = manifest.State{Summary: manifest.Summary{Settings: base.DefaultSettings}}
	var err error
	c.tree, err = set.NewTree(nil)
	return c, err
}

// establish moves the store to new logs and a new manifest.
func (s *Store) establish(config Config) (err error) {
	for i := range s.Logs {
		if s.Logs[i], err = s.Catalog.CreateLog(); err != nil {
			return err
		}
	}
	views := s.Catalog.Views
	s.Last = views.Current().Memtables[0].Clone().Commit()
	replayed := views.Rotate(memtable.New(config.MemtableBytes, s.Last))
	merger := &upkeep.Merger{Files: s.Catalog, Helpers: upkeep.Workers() - 1}
	_, err = upkeep.FlushMemtable(s.Catalog, merger, s.Policy, replayed, s.Logs)
	return err
}

// undo removes the files of a failed Open. Any that stay are harmless: the next Open
// either finds them a whole store with the same contents, or removes them.
func (s *Store) undo(firstNew base.FileNum) {
	s.Catalog.Tables.Freeze()
	for _, log := range s.Logs {
		if log != nil {
			_ = log.Close()
		}
	}
	_ = s.Catalog.Close()
	if d, err := List(s.Catalog.FS, s.Catalog.Dir); err == nil {
		_ = d.remove(func(num base.FileNum) bool { return num >= firstNew })
	}
}
