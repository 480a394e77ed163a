// Package engine puts sift and its peers behind one interface, each tuned as its
// own documentation advises and read through its fastest API that sees the latest
// writes.
package engine

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	siftengine "github.com/siftkv/sift/internal/engine"
)

// The engines' names.
const (
	Sift    = "sift"
	Pebble  = "pebble"
	RocksDB = "rocksdb"
	Badger  = "badger"
	LevelDB = "goleveldb"
	Bolt    = "bbolt"
	LMDB    = "lmdb"
)

// Order lists every engine, built in or not, as reports show them.
var Order = []string{Sift, Pebble, RocksDB, Badger, LevelDB, Bolt, LMDB}

// InService lists the engines that the long workloads compare, unless told otherwise.
var InService = []string{Sift, Pebble, RocksDB}

// Engine is a kind of store.
type Engine struct {
	Open func(dir string, c Config) (Store, error)
	// Immutable lists the extensions of files that are never changed once written,
	// which a copy of a store may therefore share.
	Immutable []string
	// BTree engines change their files in place, and load fastest in key order.
	BTree    bool
	Encrypts bool // it heeds Config.Encrypted
}

var engines = map[string]Engine{}

// Available lists the engines in this build.
func Available() []string {
	return slices.DeleteFunc(slices.Clone(Order), func(name string) bool { return engines[name].Open == nil })
}

// Named returns an engine.
func Named(name string) (Engine, error) {
	e, ok := engines[name]
	if !ok {
		return e, fmt.Errorf("no engine %q in this build, which has %v (RocksDB and LMDB need -tags rocksdb)", name, Available())
	}
	return e, nil
}

// Config is what all engines are given alike.
type Config struct {
	MemtableBytes int64
	CacheBytes    int64
	FilterBits    float64 // stored bits a key; 0 turns sift's filters off
	Strategy      string  // sift's compaction strategy, if not its default
	Ribbon        bool    // for sift and RocksDB
	Sync          bool
	Writers       int  // goroutines that will write at once
	LargeValues   bool // peers that can keep values apart from keys do so
	Cold          bool // the files are not in the page cache
	Transactions  bool // Client.Update will be used
	Expiry        bool // Client.PutExpiring will be used
	CountFilters  bool // Store.Filters will be used
	Counters      bool // clients will be used as a Counter
	Encrypted     bool
	History       bool // sift keeps its logs for Changes
	ReadOnly      bool // sift opens beside a writer
	// SiftEnv replaces what lies under a sift store.
	SiftEnv *siftengine.Env `json:"-"`
}

// LargeValueBytes is the size from which values are kept apart from keys.
const LargeValueBytes = 4 << 10

// encryptionKey protects nothing: the benchmarks' data is made up.
var encryptionKey = bytes.Repeat([]byte{1}, 32)

// Lifetime is how long the entries of Client.PutExpiring last.
const Lifetime = time.Hour

// DefaultConfig returns the settings of most workloads.
func DefaultConfig() Config {
	return Config{MemtableBytes: 64 << 20, CacheBytes: 64 << 20, FilterBits: 10}
}

// Store is an open store. What an engine lacks returns errors.ErrUnsupported.
type Store interface {
	// NewClient returns a client for one goroutine, valid until Close.
	NewClient(path ReadPath) Client
	// ReadPaths lists the engine's ways to read a key. Workloads take the best. The
	// last one asks every filter.
	ReadPaths() []ReadPath
	// Settle waits until flushes and merges have caught up. It returns how much of
	// the wait only confirmed that they had, which is not charged to the engine.
	Settle() (confirming time.Duration, err error)
	Sync() error
	Checkpoint(dir string) error
	Verify() error
	Compact() error // to one run
	Filters() (FilterCounts, error)
	// FilterPasses returns FilterCounts.Passed alone, cheaply enough to be called often.
	FilterPasses() (int64, error)
	Close() error
}

// ReadPath is a way to read one key.
type ReadPath string

// The read paths.
const (
	PlainGet   ReadPath = ""
	SeekPrefix ReadPath = "SeekPrefixGE"
)

// FilterCounts describes a store's filters, and their work since Open.
type FilterCounts struct {
	Probes int64
	Passed int64 // probes that led to a block read
	Bytes  int64
	Keys   int64 // in tables
}

// Client reads and writes. The slices passed to a callback are only lent, so that
// no engine has to copy; a callback is not called for an absent key.
type Client interface {
	Get(key []byte, visit func(value []byte)) error
	// GetMany reads from one view.
	GetMany(keys [][]byte, visit func(i int, value []byte)) error
	// GetFromSnapshot takes a snapshot, calls meanwhile, and reads from the snapshot.
	GetFromSnapshot(key []byte, meanwhile func() error, visit func(value []byte)) error
	// Scan opens a new cursor.
	Scan(q Query, visit func(key, value []byte)) error

	Put(key, value []byte) error
	PutBatch(keys, values [][]byte) error
	PutExpiring(key, value []byte) error
	Delete(key []byte) error
	DeleteRange(start, end []byte) error
	// Update reads keys and replaces their values, in one serializable transaction.
	Update(keys, values [][]byte, visit func(i int, old []byte)) error
}

// Query describes a scan.
type Query struct {
	From    []byte // a stored key to seek, or nil for the first in the scan's direction
	Prefix  []byte // if set, a forward scan of the keys that have it
	Limit   int
	Reverse bool
}

// prefixEnd appends to dst the first key after all that start with prefix. It
// returns nil if there is none.
func prefixEnd(dst, prefix []byte) []byte {
	for n := len(prefix); n > 0; n-- {
		if last := prefix[n-1]; last != 0xff {
			return append(append(dst, prefix[:n-1]...), last+1)
		}
	}
	return nil
}

// basicStore and basicClient stand for the features that an engine lacks.
type (
	basicStore  struct{}
	basicClient struct{}
)

func (basicStore) ReadPaths() []ReadPath          { return []ReadPath{PlainGet} }
func (basicStore) Checkpoint(string) error        { return errors.ErrUnsupported }
func (basicStore) Compact() error                 { return errors.ErrUnsupported }
func (basicStore) FilterPasses() (int64, error)   { return 0, errors.ErrUnsupported }
func (basicStore) Verify() error                  { return errors.ErrUnsupported }
func (basicStore) Filters() (FilterCounts, error) { return FilterCounts{}, errors.ErrUnsupported }

func (basicClient) PutExpiring(_, _ []byte) error { return errors.ErrUnsupported }
func (basicClient) DeleteRange(_, _ []byte) error { return errors.ErrUnsupported }
func (basicClient) Update(_, _ [][]byte, _ func(int, []byte)) error {
	return errors.ErrUnsupported
}

// AwaitQuiet serves engines that have no call to wait for their merges. It polls
// until the engine has been idle, with its progress unchanged, for all of window.
func AwaitQuiet(window time.Duration, poll func() (progress int64, busy bool)) time.Duration {
	last, since := int64(-1), time.Now()
	for time.Since(since) < window {
		if progress, busy := poll(); busy || progress != last {
			last, since = progress, time.Now()
		}
		time.Sleep(5 * time.Millisecond)
	}
	return time.Since(since)
}

func putEach(keys, values [][]byte, put func(key, value []byte) error) error {
	for i, key := range keys {
		if err := put(key, values[i]); err != nil {
			return err
		}
	}
	return nil
}

// unless returns err, or nil if it is the engine's way to say "not found".
func unless(err, notFound error) error {
	if err == notFound || errors.Is(err, notFound) { //nolint:errorlint // the comparison is the fast path
		return nil
	}
	return err
}

// cursor is what sift's and goleveldb's cursors have in common.
type cursor interface {
	First() bool
	Last() bool
	Seek(key []byte) bool
	Next() bool
	Prev() bool
	Key() []byte
	Value() []byte
}

func walk(c cursor, q Query, visit func(key, value []byte)) {
	var ok bool
	switch {
	case q.From != nil:
		ok = c.Seek(q.From)
	case q.Reverse:
		ok = c.Last()
	default:
		ok = c.First()
	}
	for left := q.Limit; ok; {
		visit(c.Key(), c.Value())
		left--
		ok = left > 0 && (q.Reverse && c.Prev() || !q.Reverse && c.Next())
	}
}
