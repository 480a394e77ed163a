package engine

import (
	"context"
	"errors"
	"time"

	"github.com/siftkv/sift"
)

// No writer adds to a log that an earlier one left.
func init() {
	engines[Sift] = Engine{Open: openSift, Immutable: []string{".sst", ".val", ".log"}, Encrypts: true}
}

// SiftStore is the Store that sift's Open returns.
type SiftStore struct {
	basicStore
	DB *sift.DB
}

func openSift(dir string, c Config) (Store, error) {
	o := sift.Options{
		ReadOnly:      c.ReadOnly,
		NoSync:        !c.Sync,
		MemoryBytes:   c.CacheBytes + 2*c.MemtableBytes,
		MemtableBytes: c.MemtableBytes,
		Filter:        sift.FilterOptions{BitsPerKey: c.FilterBits},
	}
	if c.MemtableBytes == DefaultConfig().MemtableBytes {
		o.MemtableBytes = 0 // sift's own default, which is a quarter of MemoryBytes
	}
	switch {
	case c.FilterBits == 0:
		o.Filter.Kind = sift.NoFilter
	case c.Ribbon:
		o.Filter.Kind = sift.Ribbon
	}
	if c.History {
		o.HistoryBytes = 256 << 20
	}
	if c.Encrypted {
		o.Key = encryptionKey
	}
	if c.Strategy != "" {
		if err := o.Compaction.UnmarshalText([]byte(c.Strategy)); err != nil {
			return nil, err
		}
	}
	if c.SiftEnv != nil {
		o.SetEnv(*c.SiftEnv)
	}
	db, err := sift.Open(dir, o)
	if err != nil {
		return nil, err
	}
	return &SiftStore{DB: db}, nil
}

// NewClient implements Store.
func (s *SiftStore) NewClient(ReadPath) Client {
	return &siftClient{db: s.DB, value: make([]byte, 0, 512)}
}

// Settle implements Store.
func (s *SiftStore) Settle() (time.Duration, error) { return 0, s.DB.WaitIdle(context.Background()) }

// Sync implements Store.
func (s *SiftStore) Sync() error { return s.DB.Sync() }

// Checkpoint implements Store.
func (s *SiftStore) Checkpoint(dir string) error { return s.DB.Checkpoint(context.Background(), dir) }

// Verify implements Store.
func (s *SiftStore) Verify() error { return s.DB.Verify(context.Background()) }

// Compact implements Store.
func (s *SiftStore) Compact() error { return s.DB.Compact(context.Background(), sift.Range{}) }

// Close implements Store.
func (s *SiftStore) Close() error { return s.DB.Close() }

// Filters implements Store.
func (s *SiftStore) Filters() (FilterCounts, error) {
	stats := s.DB.Stats()
	counts := FilterCounts{Probes: stats.Filter.Probes, Passed: stats.Reads.BlocksRead, Bytes: stats.Filter.Bytes}
	for _, run := range stats.Runs {
		counts.Keys += run.Keys
	}
	return counts, nil
}

// FilterPasses implements Store.
func (s *SiftStore) FilterPasses() (int64, error) { return s.DB.Stats().Reads.BlocksRead, nil }

type siftClient struct {
	db    *sift.DB
	value []byte
	batch sift.Batch
	_     [64]byte // keeps the next client out of this one's last cache line
}

// found passes on the result of an AppendValue, and keeps its buffer.
func (c *siftClient) found(value []byte, err error, visit func([]byte)) error {
	if err != nil {
		return unless(err, sift.ErrNotFound)
	}
	c.value = value[:0]
	visit(value)
	return nil
}

func (c *siftClient) Get(key []byte, visit func([]byte)) error {
	value, err := c.db.AppendValue(c.value, key)
	return c.found(value, err, visit)
}

func (c *siftClient) GetMany(keys [][]byte, visit func(int, []byte)) error {
	values, err := c.db.GetMany(keys)
	for i, value := range values {
		if value != nil {
			visit(i, value)
		}
	}
	return err
}

func (c *siftClient) GetFromSnapshot(key []byte, meanwhile func() error, visit func([]byte)) error {
	snapshot, err := c.db.NewSnapshot()
	if err != nil {
		return err
	}
	meanwhileErr := meanwhile()
	value, err := snapshot.AppendValue(c.value, key)
	return errors.Join(meanwhileErr, c.found(value, err, visit), snapshot.Close())
}

func (c *siftClient) Scan(q Query, visit func(key, value []byte)) error {
	var bounds sift.Range
	if q.Prefix != nil {
		bounds = sift.Prefix(q.Prefix)
	}
	cursor, err := c.db.NewCursor(bounds)
	if err != nil {
		return err
	}
	walk(cursor, q, visit)
	return cursor.Close()
}

func (c *siftClient) Put(key, value []byte) error         { return c.db.Put(key, value) }
func (c *siftClient) PutExpiring(key, value []byte) error { return c.db.PutTTL(key, value, Lifetime) }
func (c *siftClient) Delete(key []byte) error             { return c.db.Delete(key) }
func (c *siftClient) DeleteRange(start, end []byte) error {
	return c.db.DeleteRange(sift.Range{Start: start, End: end})
}

func (c *siftClient) PutBatch(keys, values [][]byte) error {
	c.batch.Reset()
	for i, key := range keys {
		c.batch.Put(key, values[i])
	}
	return c.db.Apply(&c.batch)
}

func (c *siftClient) Update(keys, values [][]byte, visit func(int, []byte)) error {
	return c.db.Update(context.Background(), func(txn *sift.Txn) error {
		for i, key := range keys {
			value, err := txn.AppendValue(c.value, key)
			if err := c.found(value, err, func(old []byte) { visit(i, old) }); err != nil {
				return err
			}
		}
		return putEach(keys, values, txn.Put)
	})
}
