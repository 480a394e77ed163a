package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/siftkv/sift"
)

var pebbleEngine = engine{"Pebble", openPebble}

// bytewise is the name of the default comparer, in Pebble and in goleveldb.
const bytewise = "leveldb.BytewiseComparator"

func openPebble(_ context.Context, s *Store, shadow string) (Walk, io.Closer, error) {
	options, err := s.pebbleOptions()
	if err != nil {
		return nil, nil, err
	}
	if name := cmp.Or(options["comparer"], bytewise); name != bytewise {
		return nil, nil, errComparer(name)
	}
	// The first format has no marker.
	format, _ := strconv.Atoi(strings.TrimPrefix(filepath.Ext(s.last("marker.format-version.*")), "."))
	old := format < int(pebble.FormatMinSupported)
	// Given its options, Pebble 2 would want the logs where they were.
	linked, err := s.shade(shadow, "*.log", func(file fs.FileInfo) bool { return old || !matches("OPTIONS-*", file.Name()) })
	if err != nil {
		return nil, nil, err
	}
	// Without the logs, the store would open and lack its latest writes.
	elsewhere := slices.DeleteFunc([]string{options["wal_dir"], options["secondary_dir"]}, func(dir string) bool { return dir == "" })
	hasLog := slices.ContainsFunc(linked, func(file fs.FileInfo) bool { return matches("*.log", file.Name()) })
	if len(s.LogDirs) < len(elsewhere) || len(elsewhere) > 0 && !hasLog {
		return nil, nil, fmt.Errorf("it kept logs in %q; say where each such directory is now with --log-dir", elsewhere)
	}
	merger := cmp.Or(options["merger"], pebble.DefaultMerger.Name)
	if old {
		return openPebble1(shadow, merger)
	}
	return openPebble2(shadow, merger)
}

// pebbleOptions returns the settings with which the store was last opened.
func (s *Store) pebbleOptions() (map[string]string, error) {
	options, name := map[string]string{}, s.last("OPTIONS-*")
	if name == "" {
		return options, nil
	}
	text, err := os.ReadFile(s.path(name))
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		options[key] = value
	}
	return options, err
}

func openPebble2(dir, merger string) (Walk, io.Closer, error) {
	options := &pebble.Options{ReadOnly: true, Logger: pebbleLogger{}}
	options.EventListener = &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}} // The iterator tells.
	if merger != pebble.DefaultMerger.Name {
		options.Merger = &pebble.Merger{Name: merger, Merge: refuseMerge[pebble.ValueMerger](merger)}
	}
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, nil, err
	}
	return walkPebble(func() (pebbleIterator, error) {
		return db.NewIter(&pebble.IterOptions{KeyTypes: pebble.IterKeyTypePointsAndRanges})
	}), db, nil
}

// refuseMerge stands in for a program's merge operator, so that a store with no operands still opens.
func refuseMerge[Merger any](name string) func(key, value []byte) (Merger, error) {
	return func(key, _ []byte) (none Merger, _ error) {
		return none, fmt.Errorf("the value of %.100q needs the merge operator %q; have your program Set each merged key to its value", key, name)
	}
}

// pebbleIterator is an iterator of either major version.
type pebbleIterator interface {
	First() bool
	Next() bool
	HasPointAndRange() (hasPoint, hasRange bool)
	Key() []byte
	ValueAndErr() ([]byte, error)
	Close() error
}

func walkPebble(newIterator func() (pebbleIterator, error)) Walk {
	return func(visit func(sift.Entry) error) (_ []string, err error) {
		it, err := newIterator()
		if err != nil {
			return nil, err
		}
		defer func() { err = explainPebble(cmp.Or(err, it.Close())) }()
		for more := it.First(); more; more = it.Next() {
			if _, hasRange := it.HasPointAndRange(); hasRange {
				return nil, fmt.Errorf("a range key starts at %.100q, and sift has none; remove them with RangeKeyDelete", it.Key())
			}
			value, err := it.ValueAndErr()
			if err == nil {
				err = visit(sift.Entry{Key: it.Key(), Value: value})
			}
			if err != nil {
				return nil, err
			}
		}
		return nil, nil
	}
}

func explainPebble(err error) error {
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return info.Details
	} else if err != nil && strings.Contains(err.Error(), "decompressed into unexpected buffer") {
		// With cgo, Pebble 1 does not work with the zstd library that Pebble 2 requires.
		return errors.New("Pebble 1 compressed it with zstd; to read that, install sift-migrate with CGO_ENABLED=0") //nolint:staticcheck // a name
	}
	return err
}

// pebbleLogger is silent, and does not end the process.
type pebbleLogger struct{}

func (pebbleLogger) Infof(string, ...any)              {}
func (pebbleLogger) Errorf(string, ...any)             {}
func (pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
