package source

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// marks are names that only one engine's directory has, but for the last: an old Pebble store has a CURRENT too.
var marks = []struct {
	pattern string
	engine  engine
}{
	{"marker.manifest.*", pebbleEngine},
	{"OPTIONS-*", pebbleEngine},
	{"MANIFEST", badgerEngine},
	{"CURRENT", levelEngine},
}

func (s *Store) recognise(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	} else if !info.IsDir() {
		if !info.Mode().IsRegular() || !isBolt(path) {
			return errors.New("it is not a bbolt file; for any other engine, name the store's directory")
		}
		s.Dir, s.Main, s.engine = filepath.Dir(path), filepath.Base(path), boltEngine
		return nil
	}
	s.Dir = path
	if s.Files, err = listFiles(path); err != nil {
		return err
	} else if s.last("IDENTITY") != "" && s.last("CURRENT") != "" {
		return errors.New("it is a RocksDB store, not a Pebble, Badger, goleveldb or bbolt one")
	}
	for _, mark := range marks {
		if s.Main, s.engine = s.last(mark.pattern), mark.engine; s.Main != "" {
			return nil
		}
	}
	var found []string
	for _, file := range s.Files {
		if isBolt(s.path(file.Name())) {
			found = append(found, file.Name())
		}
	}
	if len(found) == 0 {
		return errors.New("it holds no Pebble, Badger, goleveldb or bbolt store")
	} else if len(found) > 1 {
		return fmt.Errorf("it holds several bbolt files, so name one: %s", strings.Join(found, ", "))
	}
	if path, err = resolve(s.path(found[0])); err != nil {
		return err
	}
	return s.recognise(path)
}

// listFiles returns a directory's regular files, following links.
func listFiles(dir string) (files []fs.FileInfo, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.Mode().IsRegular() {
			files = append(files, info)
		} else if err != nil && (!errors.Is(err, fs.ErrNotExist) || entry.Type() == fs.ModeSymlink) { // A writer may remove files.
			return nil, err
		}
	}
	return files, err
}

// last returns the name that matches a pattern and has the greatest number, or "".
func (s *Store) last(pattern string) (last string) {
	for _, file := range s.Files {
		if name := file.Name(); matches(pattern, name) && len(name) >= len(last) {
			last = name
		}
	}
	return last
}

func (s *Store) path(name string) string { return filepath.Join(s.Dir, name) }

func matches(pattern, name string) bool {
	ok, _ := filepath.Match(pattern, name) // The patterns are constants.
	return ok
}

func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}
