// Package outfile writes the files that kvcli's user names. A regular file appears whole
// and durable, or not at all. A pipe or device takes the bytes as they come.
package outfile

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ErrExists means that the path is taken, and Replace is not set.
var ErrExists = errors.New("it exists")

var errMoved = errors.New("it or its directory was moved or replaced meanwhile")

// A File says where and how to write.
type File struct {
	Path    string // symbolic links are followed, and stay
	Replace bool
	// Store is the directory of the store that the data comes from. Only those who can
	// read it may read the file. If it is "", only the file's owner may.
	Store string
}

// Write has fill produce the file's contents.
func (f File) Write(ctx context.Context, fill func(io.Writer) error) error {
	var err error
	if info, statErr := os.Stat(f.Path); statErr == nil && isStream(info.Mode(), f.Replace) {
		err = stream(ctx, f.Path, fill)
	} else {
		err = f.writeWhole(ctx, fill, newDraft)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	return nil
}

// isStream counts a block device only if it may be replaced, since it holds data.
func isStream(mode fs.FileMode, replace bool) bool {
	return mode&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0 || replace && mode&fs.ModeDevice != 0
}

func (f File) writeWhole(ctx context.Context, fill func(io.Writer) error, newDraft func(*os.Root) (*draft, error)) error {
	before, err := f.locate()
	if err != nil {
		return err
	}
	limits, err := storeLimits(f.Store)
	if err != nil {
		return err
	}
	dir, err := os.OpenRoot(before.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	d, err := newDraft(dir)
	if err != nil {
		return fmt.Errorf("cannot create a file in its directory: %w", err)
	}
	defer d.discard()
	if err := buffered(d.file, fill); err != nil {
		return err
	}
	// The long sync comes before the last look, so that the look is fresh.
	if err := d.file.Sync(); err != nil {
		return err
	}
	after, err := f.locate()
	if err != nil {
		return err
	}
	if opened, err := dir.Stat("."); err != nil || after.name != before.name || !isAt(after.dir, opened) {
		return errMoved
	}
	latest, _ := storeLimits(f.Store) // if the store has gone, its earlier modes stand
	if err := restrict(d.file, append(limits, latest...), before.file, after.file); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.publish(after.name, f.Replace)
}

func buffered(w io.Writer, fill func(io.Writer) error) error {
	buffer := bufio.NewWriterSize(w, 256<<10)
	if err := fill(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

// A place is where a path leads, past any symbolic links.
type place struct {
	dir, name string
	file      fs.FileInfo // nil if there is none
}

// locate finds the file's place, and checks that it may be written.
func (f File) locate() (p place, err error) {
	if p.file, err = os.Stat(f.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return p, err
	}
	// filepath.EvalSymlinks cannot follow a link to a file that is yet to be made. Nothing
	// is cleaned, because "link/.." is not ".".
	path := f.Path
	const maxLinks = 255
	for range maxLinks {
		if p.dir, p.name = filepath.Split(path); belongsToStore(p.dir+".", p.name) {
			return p, errors.New("that name belongs to the store in its directory")
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = p.dir + target
		}
		path = target
	}
	p.dir += "."
	switch {
	case p.name == "" || p.file != nil && p.file.IsDir():
		return p, errors.New("it is a directory; name a file")
	case !f.Replace && (p.file != nil || path != f.Path):
		return p, ErrExists
	case p.file != nil && !p.file.Mode().IsRegular():
		return p, errors.New("it is not a regular file")
	case p.file != nil && !isAt(path, p.file):
		return p, errMoved
	}
	return p, nil
}

func isAt(path string, file fs.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, file)
}

// belongsToStore covers the names that a store has yet to use, and any letter case.
func belongsToStore(dir, name string) bool {
	name = strings.ToLower(name)
	if !strings.HasPrefix(name, "sift-") && !strings.HasPrefix(name, "sift.") {
		return false
	}
	names, _ := storeFiles(dir) // an unreadable directory fails when it is opened
	return len(names) > 0
}
