package repair

import (
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"github.com/siftkv/sift/internal/base/vfs"
)

const sectorBytes = 4 << 10

var openErrors = []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, fs.ErrPermission, vfs.ErrGone}

// lenientDir reads a bad sector as zeros, so that it costs only the blocks that lie in it.
type lenientDir struct {
	vfs.Dir
	unreadable map[string]bool // the names of files that had one
}

func (l *lenientDir) Open(name string) (vfs.Reader, error) { return l.wrap(name, l.Dir.Open) }
func (l *lenientDir) Map(name string) (vfs.Reader, error)  { return l.wrap(name, l.Dir.Map) }

func (l *lenientDir) wrap(name string, open func(string) (vfs.Reader, error)) (vfs.Reader, error) {
	file, err := open(name)
	if err != nil {
		return nil, err
	}
	return lenientReader{file, func() { l.unreadable[name] = true }}, nil
}

type lenientReader struct {
	vfs.Reader
	gaveUp func()
}

// ReadAt must be asked only for bytes within the file.
func (r lenientReader) ReadAt(p []byte, offset int64) (int, error) {
	for at, _ := r.Reader.ReadAt(p, offset); at < len(p); {
		sector := p[at:min(at+sectorBytes-int((offset+int64(at))%sectorBytes), len(p))]
		if n, err := r.Reader.ReadAt(sector, offset+int64(at)); n < len(sector) {
			// A table that could not be mapped may be opened for each read, which says nothing of its bytes.
			if slices.ContainsFunc(openErrors, func(target error) bool { return errors.Is(err, target) }) {
				return at + n, err
			}
			clear(sector[n:])
			r.gaveUp()
		}
		at += len(sector)
	}
	return len(p), nil
}
