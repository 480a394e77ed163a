package files

import (
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// Reserve is a file that holds disk space, so that a store whose disk has been filled still has
// room to take deletes and drop dead data. One goroutine at a time may change it.
type Reserve struct {
	dir   *Directory
	bytes atomic.Int64
}

// OpenReserve takes over whatever an earlier writer reserved.
func OpenReserve(dir *Directory) *Reserve {
	r := &Reserve{dir: dir}
	r.bytes.Store(ReservedBytes(dir))
	return r
}

// ReservedBytes returns the size of the reserve in dir, or 0 if it cannot be had.
func ReservedBytes(dir vfs.Dir) int64 {
	file, err := dir.Open(base.ReserveName)
	if err != nil {
		return 0
	}
	defer file.Close()
	return file.Size()
}

// Bytes returns how much is reserved.
func (r *Reserve) Bytes() int64 { return r.bytes.Load() }

// FreeBytes returns how much more the disk can take. A disk that will not say is taken to be large.
func (r *Reserve) FreeBytes() int64 {
	if free, err := r.dir.FreeBytes(); err == nil {
		return min(free, vfs.UnlimitedBytes)
	}
	return vfs.UnlimitedBytes
}

// Resize reserves size bytes in all, or else as much as before.
func (r *Reserve) Resize(size int64) error {
	if size == r.Bytes() {
		return nil
	}
	err := r.dir.Allocate(base.ReserveName, size, r.dir.FileAccess())
	if err == nil {
		r.bytes.Store(size)
	}
	return err
}
