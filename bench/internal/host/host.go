// Package host asks Linux what a process has cost, and controls its page cache.
package host

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"time"
)

// Usage is what this process has used so far, and what it holds now.
type Usage struct {
	ReadBytes      int64 // fetched from the device
	WrittenBytes   int64 // of page cache made dirty, by write or through a mapping
	AnonymousBytes int64 // resident
	CPU            time.Duration
	CollectorCPU   time.Duration // Go's garbage collector's part of CPU
}

func collectorCPU() time.Duration {
	sample := []metrics.Sample{{Name: "/cpu/classes/gc/total:cpu-seconds"}}
	metrics.Read(sample)
	return time.Duration(sample[0].Value.Float64() * float64(time.Second))
}

// eachFile opens every file in a store's directory.
func eachFile(dir string, do func(*os.File) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		return do(f)
	})
}

// SyncFiles leaves no dirty page in dir, whose writeback would disturb later timings.
func SyncFiles(dir string) error { return eachFile(dir, (*os.File).Sync) }

// Clone copies a closed store. Files with the given extensions are linked instead.
func Clone(from, to string, link []string) error {
	if err := os.Mkdir(to, 0o755); err != nil {
		return err
	}
	return eachFile(from, func(source *os.File) error {
		path := filepath.Join(to, filepath.Base(source.Name()))
		if slices.Contains(link, filepath.Ext(path)) {
			return os.Link(source.Name(), path)
		}
		target, err := os.Create(path)
		if err != nil {
			return err
		}
		defer target.Close()
		if _, err := io.Copy(target, source); err != nil {
			return err
		}
		return target.Sync()
	})
}
