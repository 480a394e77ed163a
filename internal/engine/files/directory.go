// Package files keeps a store's directory: which files make up the store, what they are called,
// and how long each lives.
//
// A file of any kind has one life. A [Directory] makes it. The [Catalog] names it in the
// manifest once it is durable. When the manifest no longer names it and its last user is done,
// it is discarded, and the next sweep closes and removes it.
package files

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"sync"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// Directory makes and removes a store's files. It is safe for concurrent use.
type Directory struct {
	vfs.Dir
	Health *Health
	Keys   *base.Keys
	// NoWriter says that nothing will be added to the logs, so they need reserve no space.
	NoWriter bool
	// KeepsLogs says that history is on. Logs then have times, and the Catalog decides when they go.
	KeepsLogs bool
	// Discarded, if not nil, is told that there is work for Sweep. It must not block.
	Discarded func()

	clock    *base.Clock
	sweeping sync.Mutex // so that Sweep returns only when earlier work is done

	mu        sync.Mutex // never held across I/O
	next      base.FileNum
	numbering bool // a number has been given out
	access    vfs.Access
	discarded []discarded
	shared    map[string]bool // logs that are value files too
	frozen    bool
}

type discarded struct {
	name string    // empty if the file is only to be closed
	file io.Closer // nil if it is closed
}

// NewDirectory returns a directory whose new files have the given access, and numbers from next on.
func NewDirectory(dir vfs.Dir, keys *base.Keys, clock *base.Clock, next base.FileNum, access vfs.Access) *Directory {
	d := &Directory{Dir: dir, Health: NewHealth(), Keys: keys, clock: clock, access: access}
	d.next = max(next, d.numberOfNow()+1)
	return d
}

// Numbers follow the clock, in microseconds. Checkpoints and copies of one store would otherwise
// give one name to different files, and a backup tool would take them for the same.
func (d *Directory) numberOfNow() base.FileNum { return base.FileNum(d.clock.Now() / 1000) }

// LogClock returns the clock for the records of new logs, or nil if they need no times.
func (d *Directory) LogClock() *base.Clock {
	if !d.KeepsLogs {
		return nil
	}
	return d.clock
}

// NextFile returns a number that is greater than those of all files so far.
func (d *Directory) NextFile() base.FileNum {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.next
}

func (d *Directory) newNumber() base.FileNum {
	now := d.numberOfNow()
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.numbering && now < d.next {
		// A clock that is behind or stands still cannot keep copies apart, so chance must. A writer
		// also skips the numbers that checkpoints may have drawn, so that later ones sort after them.
		const spread = 1 << 20
		if d.next += rand.N[base.FileNum](spread); !d.NoWriter {
			d.next += 2 * spread
		}
	}
	d.next, d.numbering = max(d.next, now)+1, true
	return d.next - 1
}

// FileAccess returns the owner and mode that new files get.
func (d *Directory) FileAccess() vfs.Access {
	d.mu.Lock()
	defer d.mu.Unlock()
	return Usable(d.access)
}

// adoptAccess gives later files the access that a file has now, if it can be read.
func (d *Directory) adoptAccess(name string) {
	if access, err := d.Access(name); err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.access = access
	}
}

// File is a file that is being written.
type File struct {
	vfs.File
	Kind base.FileKind
	Num  base.FileNum
	Keys *base.Keys // for whoever writes its header
}

// Name returns the file's name in its directory.
func (f *File) Name() string { return f.Kind.Name(f.Num) }

// Check returns an error if the file is known to have lost its name, and so what is written to it.
func (f *File) Check() error {
	if err := f.Named(f.Name()); errors.Is(err, vfs.ErrGone) {
		return err
	}
	return nil
}

// New makes a file with a new number.
func (d *Directory) New(kind base.FileKind) (*File, error) { return d.NewNumbered(kind, d.newNumber()) }

// NewNumbered makes a file with the given number.
func (d *Directory) NewNumbered(kind base.FileKind, num base.FileNum) (*File, error) {
	create := d.Create
	if kind == base.LogFile && !d.NoWriter {
		create = d.CreateLog
	}
	file, err := create(kind.Name(num), d.FileAccess())
	if err != nil {
		// It may have left a file. One that was there before is not ours to remove.
		if !errors.Is(err, fs.ErrExist) {
			d.Discard(kind.Name(num), nil)
		}
		return nil, err
	}
	return &File{file, kind, num, d.Keys}, nil
}

// share says that a file has two owners, so that only the second Discard removes it.
func (d *Directory) share(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.shared == nil {
		d.shared = map[string]bool{}
	}
	d.shared[name] = true
}

// Discard takes over a file that the manifest does not name, open or with a nil closer. It
// leaves the work to Sweep, so that a reader never waits for the disk.
func (d *Directory) Discard(name string, file io.Closer) {
	d.mu.Lock()
	frozen := d.frozen
	if d.shared[name] {
		delete(d.shared, name)
		name = ""
	}
	if !frozen {
		d.discarded = append(d.discarded, discarded{name, file})
	}
	d.mu.Unlock()
	if frozen && file != nil {
		_ = file.Close() // Its contents no longer matter.
	}
	if d.Discarded != nil {
		d.Discarded()
	}
}

// Sweep closes and removes the discarded files. Those that cannot go yet wait for the next call,
// and are the error. A store that has failed removes nothing, since its manifest is in doubt.
func (d *Directory) Sweep() (err error) {
	d.sweeping.Lock()
	defer d.sweeping.Unlock()
	d.mu.Lock()
	files, keep := d.discarded, d.frozen || d.Health.Err() != nil
	d.discarded = nil
	d.mu.Unlock()
	for _, f := range files {
		if f.file != nil {
			_ = f.file.Close() // Its contents no longer matter.
		}
		if keep || f.name == "" {
			continue
		}
		if refusal := d.Remove(f.name); refusal != nil && !errors.Is(refusal, fs.ErrNotExist) {
			d.Discard(f.name, nil)
			err = refusal
		}
	}
	return err
}

// Freeze ends all removal. The next writer removes what is left.
func (d *Directory) Freeze() {
	d.mu.Lock()
	d.frozen = true
	d.mu.Unlock()
	_ = d.Sweep() // It only closes.
}
