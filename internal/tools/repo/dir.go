package repo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// An object is written under a name like this, with the time and a random number, and renamed when
// it is whole. No object's file starts with a dot.
const (
	partialFormat  = ".partial-%d-%x"
	abandonedAfter = 24 * time.Hour
)

// Dir is a Storage in a directory, with a file for each object. Only its owner may read it.
type Dir struct {
	FS   vfs.FS
	Path string

	mu       sync.Mutex
	prepared bool
}

func (d *Dir) open(ctx context.Context) (vfs.Dir, error) {
	if d.Path == "" {
		return nil, fmt.Errorf("%w: no directory given for the backups", base.ErrInvalid)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return d.FS.OpenDir(d.Path)
}

// openToWrite makes the directory and its name durable, and clears what killed processes left in it.
func (d *Dir) openToWrite(ctx context.Context) (vfs.Dir, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir, err := d.open(ctx)
	if err == nil && d.prepared || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	if err == nil {
		removeAbandoned(dir)
		_ = dir.Close() // It was only read.
	}
	err = vfs.MakeDir(d.FS, d.Path, 0o700)
	if d.prepared = err == nil; err != nil {
		return nil, err
	}
	return d.open(ctx)
}

func removeAbandoned(dir vfs.Dir) {
	names, _ := dir.List() // What stays only takes space.
	for _, name := range names {
		var seconds int64
		var random uint64
		if _, err := fmt.Sscanf(name, partialFormat, &seconds, &random); err == nil && time.Since(time.Unix(seconds, 0)) > abandonedAfter {
			_ = dir.Remove(name)
		}
	}
}

// fileName escapes an object's name, so that none leads out of the directory. Windows drops a last dot.
func fileName(object string) string { return strings.ReplaceAll(url.QueryEscape(object), ".", "%2E") }

// Put implements Storage. It refuses a name that is in use.
func (d *Dir) Put(ctx context.Context, name string, r io.Reader) error {
	if name == "" || r == nil {
		return fmt.Errorf("%w: an object needs a name and a reader", base.ErrInvalid)
	}
	dir, err := d.openToWrite(ctx)
	if err != nil {
		return err
	}
	defer dir.Close()
	access := vfs.Access{Mode: 0o600}
	if own, err := dir.Access("."); err == nil && own.User != 0 && os.Geteuid() == 0 {
		access.Owned, access.User, access.Group = own.Owned, own.User, own.Group // What root puts in a service's repo must open for the service.
	}
	partial := fmt.Sprintf(partialFormat, time.Now().Unix(), uint64(base.NewIdentity()))
	file, err := dir.Create(partial, access)
	if err == nil {
		_, err = io.Copy(file, cancellable{ctx, r})
		err = vfs.Finish(file, err)
	}
	if err == nil {
		err = dir.Rename(partial, fileName(name))
	}
	if err != nil {
		_ = dir.Remove(partial) // Failing that, a later Put will.
	}
	// A name in use may be the work of a Put that failed at this step.
	if err == nil || errors.Is(err, fs.ErrExist) {
		return cmp.Or(dir.Sync(), err)
	}
	return err
}

// Get implements Storage.
func (d *Dir) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	dir, err := d.open(ctx)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	file, err := dir.Open(fileName(name))
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, 0, file.Size()), file}, nil
}

// List implements Storage. A missing directory is empty.
func (d *Dir) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var files []string
		dir, err := d.open(ctx)
		if err == nil {
			defer dir.Close()
			// Nothing may come to depend on a name that a killed Put left short of durable.
			if files, err = dir.List(); err == nil {
				_ = dir.Sync() // A read-only mount may refuse.
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			yield("", err)
			return
		}
		for _, file := range files {
			name, _ := url.QueryUnescape(file) // The comparison finds every error.
			if strings.HasPrefix(name, prefix) && fileName(name) == file && !yield(name, nil) {
				return
			}
		}
	}
}

// Delete implements Storage.
func (d *Dir) Delete(ctx context.Context, name string) error {
	if name == "" {
		return fmt.Errorf("%w: an object needs a name", base.ErrInvalid)
	}
	dir, err := d.open(ctx)
	if err == nil {
		defer dir.Close()
		if err = dir.Remove(fileName(name)); err == nil {
			err = dir.Sync()
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Absolute returns a path that keeps its meaning if the working directory changes.
func Absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}
