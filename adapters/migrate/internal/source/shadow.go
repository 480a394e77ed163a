package source

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// shade links the store's files into shadow, and those in its LogDirs that match the pattern logs.
// It returns what it linked.
func (s *Store) shade(shadow, logs string, wanted func(fs.FileInfo) bool) (linked []fs.FileInfo, _ error) {
	seen := map[string]bool{}
	for i, dir := range append([]string{s.Dir}, s.LogDirs...) {
		dir, err := resolve(dir)
		if err != nil {
			return nil, err
		} else if seen[dir] {
			continue
		}
		seen[dir] = true
		files, err := listFiles(dir)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			name := file.Name()
			if name == lockName || i > 0 && !matches(logs, name) || !wanted(file) {
				continue
			}
			from, to := filepath.Join(dir, name), filepath.Join(shadow, name)
			// A hard link would change the file's status. Where there are no symbolic ones, copy.
			if os.Symlink(from, to) != nil {
				if err := copyStart(from, to, math.MaxInt64); err != nil {
					return nil, err
				}
			}
			linked = append(linked, file)
		}
	}
	return linked, nil
}

// copyStart copies up to size bytes of a file into a new one.
func copyStart(from, to string, size int64) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) // never through a link
	if err != nil {
		return err
	}
	_, err = io.Copy(out, io.LimitReader(in, size))
	return errors.Join(err, out.Close())
}
