package outfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/siftkv/sift/internal/base"
)

// storeFiles lists the names of the tables, logs and manifests in dir.
func storeFiles(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if _, _, ok := base.ParseFileName(entry.Name()); ok {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// storeLimits returns what a reader of a store has to get past: its directory and its
// manifests.
func storeLimits(dir string) ([]fs.FileInfo, error) {
	if dir == "" {
		return nil, nil
	}
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	limits := []fs.FileInfo{info}
	// A writer may replace the manifest between the listing and the look at it.
	const tries = 10
	for range tries {
		names, err := storeFiles(dir)
		if err != nil {
			return limits, err
		}
		for _, name := range names {
			if kind, _, _ := base.ParseFileName(name); kind != base.ManifestFile {
				continue
			}
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil {
				limits = append(limits, info)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return limits, err
			}
		}
		if len(limits) > 1 {
			return limits, nil
		}
	}
	return limits, fmt.Errorf("the store in %s has no manifest", dir)
}
