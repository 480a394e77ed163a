// Package vfs is the file system as the engine sees it, so that tests can put a
// failing disk under a store and users can keep one in memory.
//
// Nothing is durable until it is synced: a file's bytes by [File.Sync], and its
// name, new or removed, by [FS.SyncDir].
package vfs

import (
	"errors"
	"io"
)

// ErrLocked reports that a lock has another holder, in this process or another.
var ErrLocked = errors.New("sift: store is locked")

// FS is a file system. Its errors match [io/fs.ErrNotExist] and [io/fs.ErrExist]
// where the operating system's would.
type FS interface {
	// Create makes a file for writing. It fails if the path exists.
	Create(path string) (File, error)
	// CreateLog is Create for a file that takes many small writes.
	CreateLog(path string) (Log, error)
	// Open opens a file that its writer may still extend. Size is as of Open.
	Open(path string) (Reader, error)
	// Map opens a finished file for many small reads. Where it can, it holds no
	// descriptor.
	Map(path string) (Reader, error)
	// List returns the sorted names in a directory.
	List(dir string) ([]string, error)
	// Mkdir makes one directory.
	Mkdir(dir string) error
	// Remove removes a file or an empty directory.
	Remove(path string) error
	// Rename moves a file or directory to a path that does not exist.
	Rename(from, to string) error
	// Link gives a file a second name.
	Link(from, to string) error
	// SyncDir makes a directory's entries durable.
	SyncDir(dir string) error
	// Lock creates path if need be and locks it, or fails at once with ErrLocked.
	Lock(path string) (io.Closer, error)
}

// File is written from start to end by one goroutine at a time.
type File interface {
	io.WriteCloser
	// Sync makes every written byte durable. After a failure, a retry proves nothing.
	Sync() error
}

// Log is a File that may reserve space ahead, so zeros can follow its last byte.
type Log interface {
	File
	// Append is Write for bytes that will not be synced soon, and may avoid a
	// system call. They survive a killed process, and Sync covers them.
	Append(p []byte) error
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
