// Package vfs is the file system as the engine sees it, so that tests can put a
// failing disk under a store and users can keep one in memory.
//
// Files are reached through an open [Dir], never by path, so a store stays in the
// directory that it opened whatever happens to the path.
//
// Nothing is durable until it is synced: a file's bytes by [File.Sync], and its
// name, new or removed, by [Dir.Sync].
package vfs

import (
	"errors"
	"io"
	"io/fs"
)

var (
	// ErrLocked reports that a lock has another holder, in this process or another.
	ErrLocked = errors.New("sift: store is locked")
	// ErrGone reports that a name no longer leads to the file that is open.
	ErrGone = errors.New("removed or replaced while in use")
)

// LockName is the file that a writer locks.
const LockName = "sift.lock"

// FS is a file system. Its errors match [fs.ErrNotExist], [fs.ErrExist] and
// [fs.ErrPermission] where the operating system's would.
type FS interface {
	// OpenDir opens a directory.
	OpenDir(path string) (Dir, error)
	// Mkdir makes one directory. The umask narrows mode.
	Mkdir(path string, mode fs.FileMode) error
	// RemoveDir removes an empty directory.
	RemoveDir(path string) error
}

// Access says who may use a file. The zero Access leaves that to the system.
type Access struct {
	Mode fs.FileMode // permission bits
	// Owned says that Mode is exact and that the owner is known. Otherwise the umask
	// narrows Mode, and the owner is the process.
	Owned       bool
	User, Group int
}

// Dir is an open directory. It is safe for concurrent use. Readers stay usable after Close.
type Dir interface {
	io.Closer
	// Path returns the path at which it was opened, for messages.
	Path() string
	// List returns its names in order.
	List() ([]string, error)
	// Sync makes its entries durable. It needs no free descriptor.
	Sync() error
	// FreeBytes returns how much more this process could write to the file system.
	FreeBytes() (int64, error)

	// Lock keeps every other Lock and LockShared out until Close, or fails at once with
	// ErrLocked. It makes the lock file if need be, and holds even if that is removed.
	Lock(Access) error
	// LockShared keeps every Lock out until Close, and changes nothing.
	LockShared() error

	// Access returns a file's access, or with "." the directory's own.
	Access(name string) (Access, error)
	// SetAccess changes the directory's own, as Create does a file's.
	SetAccess(Access) error

	// Create makes a file for writing. It fails if the name exists, or if the owner that
	// the Access names could not read the file.
	Create(name string, a Access) (File, error)
	// CreateLog is Create for a file that takes many small writes. It may reserve
	// space ahead, so zeros can follow its last byte.
	CreateLog(name string, a Access) (File, error)
	// Allocate makes or resizes a file that does nothing but hold size bytes of the disk.
	// If it cannot have them all, it holds what it did before.
	Allocate(name string, size int64, a Access) error
	// Rewrite writes a file's bytes again where they are, and syncs them. A sync alone
	// would pass over bytes that are readable but whose sync once failed.
	Rewrite(name string) error

	// Open opens a file that its writer may still extend. Size is as of Open.
	Open(name string) (Reader, error)
	// Map opens a finished file for many small reads. Where it can, it holds no descriptor.
	Map(name string) (Reader, error)

	// Remove removes a file.
	Remove(name string) error
	// Rename gives a file, which may be open, a name that is not in use.
	Rename(from, to string) error
	// Link gives a file of another directory the same name in this one.
	Link(from Dir, name string) error
}

// File is written from start to end by one goroutine at a time.
type File interface {
	io.WriteCloser
	// Append is Write for bytes that will not be synced soon, and may avoid a
	// system call. They survive a killed process, and Sync covers them.
	Append(p []byte) error
	// Sync makes every written byte durable. After a failure, a retry proves nothing.
	Sync() error
	// SyncBeside is Sync for the bytes written so far, and may be called beside a write.
	SyncBeside() error
	// Truncate takes back all that follows size, which is where the next write goes.
	Truncate(size int64) error
	// Named returns ErrGone unless name, in the directory that made the file, leads to it.
	// It needs no free descriptor, and may be called beside a write.
	Named(name string) error
}

// Reader is safe for concurrent use, except for Close. ReadAt copies, and reports
// a truncated or unreadable file as an error.
type Reader interface {
	io.ReaderAt
	io.Closer
	Size() int64
	// Prefetch hints that n bytes at off will be read soon. It does not wait for them.
	Prefetch(off, n int64)
}
