package engine

import (
	"bytes"
	"context"
	"errors"
	"math"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable/block"
)

func init() { engines[Pebble] = Engine{Open: openPebble, Immutable: []string{".sst", ".blob"}} }

type pebbleStore struct {
	db      *pebble.DB
	write   *pebble.WriteOptions
	dir     string
	options *pebble.Options
}

// pebbleLogger drops the lines that are not errors.
type pebbleLogger struct{ pebble.Logger }

func (pebbleLogger) Infof(string, ...any) {}

func openPebble(dir string, c Config) (Store, error) {
	const memtables = 4
	o := &pebble.Options{
		// Pebble charges memtables to its cache: the live one and one kept for reuse.
		CacheSize:                   c.CacheBytes + 2*c.MemtableBytes,
		MemTableSize:                uint64(c.MemtableBytes),
		MemTableStopWritesThreshold: memtables,
		FormatMajorVersion:          pebble.FormatNewest,
		L0StopWritesThreshold:       1000,
		LBaseMaxBytes:               4 * c.MemtableBytes,
		MaxOpenFiles:                16384,
		CompactionConcurrencyRange:  func() (int, int) { return 1, runtime.GOMAXPROCS(0) },
		Logger:                      pebbleLogger{pebble.DefaultLogger},
	}
	o.TargetFileSizes[0] = c.MemtableBytes / 4
	for i := range o.Levels {
		o.Levels[i].FilterPolicy = bloom.FilterPolicy(math.Round(c.FilterBits))
		o.Levels[i].Compression = func() *block.CompressionProfile { return block.SnappyCompression }
	}
	if c.Counters {
		o.Merger = pebbleAdder
	}
	if c.LargeValues {
		o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
			return pebble.ValueSeparationPolicy{
				Enabled: true, MinimumSize: LargeValueBytes, MaxBlobReferenceDepth: 10,
				RewriteMinimumAge: 5 * time.Minute, TargetGarbageRatio: 0.2,
			}
		}
	}
	db, err := pebble.Open(dir, o)
	if err != nil {
		return nil, err
	}
	return &pebbleStore{db: db, write: &pebble.WriteOptions{Sync: c.Sync}, dir: dir, options: o}, nil
}

// Get never asks the last level's filter, and SeekPrefixGE can.
func (s *pebbleStore) ReadPaths() []ReadPath { return []ReadPath{PlainGet, SeekPrefix} }

func (s *pebbleStore) NewClient(path ReadPath) Client {
	return &pebbleClient{pebbleStore: s, path: path, filtered: pebble.IterOptions{UseL6Filters: true}}
}

func (s *pebbleStore) Settle() (time.Duration, error) {
	if err := s.db.Flush(); err != nil {
		return 0, err
	}
	return AwaitQuiet(30*time.Millisecond, func() (int64, bool) {
		m := s.db.Metrics()
		return m.Compact.Count, m.Compact.NumInProgress+m.Flush.NumInProgress > 0
	}), nil
}

func (s *pebbleStore) Sync() error { return s.db.LogData(nil, pebble.Sync) }
func (s *pebbleStore) Checkpoint(dir string) error {
	return s.db.Checkpoint(dir, pebble.WithFlushedWAL())
}
func (s *pebbleStore) Verify() error { return s.db.CheckLevels(nil) }
func (s *pebbleStore) Close() error  { return s.db.Close() }

func (s *pebbleStore) Compact() error {
	return s.db.Compact(context.Background(), nil, bytes.Repeat([]byte{0xff}, 100), true)
}

func (s *pebbleStore) Filters() (FilterCounts, error) {
	m := s.db.Metrics().Filter
	counts := FilterCounts{Probes: m.Hits + m.Misses, Passed: m.Misses}
	levels, err := s.db.SSTables(pebble.WithProperties())
	for _, level := range levels {
		for _, table := range level {
			counts.Bytes += int64(table.Properties.FilterSize)
			counts.Keys += int64(table.Properties.NumEntries)
		}
	}
	return counts, err
}

func (s *pebbleStore) FilterPasses() (int64, error) { return s.db.Metrics().Filter.Misses, nil }

type pebbleClient struct {
	basicClient
	*pebbleStore
	path     ReadPath
	filtered pebble.IterOptions
	end      []byte
	operand  pebbleSum
}

func pebbleGet(r pebble.Reader, key []byte, visit func([]byte)) error {
	value, closer, err := r.Get(key)
	if err != nil {
		return unless(err, pebble.ErrNotFound)
	}
	visit(value)
	return closer.Close()
}

func (c *pebbleClient) Get(key []byte, visit func([]byte)) error {
	if c.path == PlainGet {
		return pebbleGet(c.db, key, visit)
	}
	it, err := c.db.NewIterWithContext(context.Background(), &c.filtered)
	if err != nil {
		return err
	}
	if it.SeekPrefixGE(key) {
		visit(it.Value())
	}
	return it.Close()
}

func (c *pebbleClient) GetMany(keys [][]byte, visit func(int, []byte)) error {
	it, err := c.db.NewIter(&pebble.IterOptions{UseL6Filters: c.path == SeekPrefix})
	if err != nil {
		return err
	}
	for i, key := range keys {
		if it.SeekPrefixGE(key) {
			visit(i, it.Value())
		}
	}
	return it.Close()
}

func (c *pebbleClient) GetFromSnapshot(key []byte, meanwhile func() error, visit func([]byte)) error {
	snapshot := c.db.NewSnapshot()
	return errors.Join(meanwhile(), pebbleGet(snapshot, key, visit), snapshot.Close())
}

func (c *pebbleClient) Scan(q Query, visit func(key, value []byte)) error {
	c.end = prefixEnd(c.end[:0], q.Prefix)
	it, err := c.db.NewIter(&pebble.IterOptions{LowerBound: q.Prefix, UpperBound: c.end})
	if err != nil {
		return err
	}
	var ok bool
	switch {
	case q.From != nil && q.Reverse:
		c.end = append(append(c.end, q.From...), 0)
		ok = it.SeekLT(c.end)
	case q.From != nil:
		ok = it.SeekGE(q.From)
	case q.Reverse:
		ok = it.Last()
	default:
		ok = it.First()
	}
	for left := q.Limit; ok; {
		visit(it.Key(), it.Value())
		left--
		ok = left > 0 && (q.Reverse && it.Prev() || !q.Reverse && it.Next())
	}
	return it.Close()
}

func (c *pebbleClient) Put(key, value []byte) error { return c.db.Set(key, value, c.write) }
func (c *pebbleClient) Delete(key []byte) error     { return c.db.Delete(key, c.write) }
func (c *pebbleClient) DeleteRange(start, end []byte) error {
	return c.db.DeleteRange(start, end, c.write)
}

func (c *pebbleClient) PutBatch(keys, values [][]byte) error {
	return c.commit(c.db.NewBatch(), keys, values)
}

func (c *pebbleClient) commit(batch *pebble.Batch, keys, values [][]byte) error {
	defer batch.Close()
	for i, key := range keys {
		if err := batch.Set(key, values[i], nil); err != nil {
			return err
		}
	}
	return batch.Commit(c.write)
}
