package engine

import (
	"errors"
	"math"
	"time"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/filter"
	"github.com/syndtr/goleveldb/leveldb/opt"
	"github.com/syndtr/goleveldb/leveldb/util"
)

func init() { engines[LevelDB] = Engine{Open: openLevelDB, Immutable: []string{".ldb"}} }

type levelStore struct {
	basicStore
	db    *leveldb.DB
	write *opt.WriteOptions
}

func openLevelDB(dir string, c Config) (Store, error) {
	db, err := leveldb.OpenFile(dir, &opt.Options{
		WriteBuffer:            int(c.MemtableBytes),
		BlockCacheCapacity:     int(min(c.CacheBytes, math.MaxInt)),
		Filter:                 filter.NewBloomFilter(int(math.Round(c.FilterBits))),
		CompactionTableSize:    int(c.MemtableBytes / 8),
		CompactionTotalSize:    int(c.MemtableBytes / 2), // level 1 holds ten times this
		WriteL0SlowdownTrigger: 20,
		WriteL0PauseTrigger:    36,
		OpenFilesCacheCapacity: 16384,
	})
	if err != nil {
		return nil, err
	}
	return &levelStore{db: db, write: &opt.WriteOptions{Sync: c.Sync}}, nil
}

func (s *levelStore) NewClient(ReadPath) Client { return &levelClient{levelStore: s} }

// goleveldb syncs only with a write, so this deletes a key that is never stored.
func (s *levelStore) Sync() error { return s.db.Delete([]byte{0}, &opt.WriteOptions{Sync: true}) }

func (s *levelStore) Settle() (time.Duration, error) {
	// Opening a transaction is the only way to flush without forcing a merge.
	txn, err := s.db.OpenTransaction()
	if err != nil {
		return 0, err
	}
	txn.Discard()
	confirming := AwaitQuiet(150*time.Millisecond, func() (int64, bool) {
		var stats leveldb.DBStats
		err = errors.Join(err, s.db.Stats(&stats))
		return int64(stats.IOWrite), false
	})
	return confirming, err
}

func (s *levelStore) Close() error { return s.db.Close() }

type levelClient struct {
	basicClient
	*levelStore
	batch leveldb.Batch
}

func levelGet(r leveldb.Reader, key []byte, visit func([]byte)) error {
	value, err := r.Get(key, nil)
	if err != nil {
		return unless(err, leveldb.ErrNotFound)
	}
	visit(value)
	return nil
}

func levelGetMany(r leveldb.Reader, keys [][]byte, visit func(int, []byte)) error {
	for i, key := range keys {
		if err := levelGet(r, key, func(value []byte) { visit(i, value) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *levelClient) Get(key []byte, visit func([]byte)) error { return levelGet(c.db, key, visit) }

func (c *levelClient) GetMany(keys [][]byte, visit func(int, []byte)) error {
	return c.view(func(r leveldb.Reader) error { return levelGetMany(r, keys, visit) })
}

func (c *levelClient) GetFromSnapshot(key []byte, meanwhile func() error, visit func([]byte)) error {
	return c.view(func(r leveldb.Reader) error { return errors.Join(meanwhile(), levelGet(r, key, visit)) })
}

func (c *levelClient) view(read func(leveldb.Reader) error) error {
	snapshot, err := c.db.GetSnapshot()
	if err != nil {
		return err
	}
	defer snapshot.Release()
	return read(snapshot)
}

func (c *levelClient) Scan(q Query, visit func(key, value []byte)) error {
	var bounds *util.Range
	if q.Prefix != nil {
		bounds = util.BytesPrefix(q.Prefix)
	}
	it := c.db.NewIterator(bounds, nil)
	defer it.Release()
	walk(it, q, visit)
	return it.Error()
}

func (c *levelClient) Put(key, value []byte) error { return c.db.Put(key, value, c.write) }
func (c *levelClient) Delete(key []byte) error     { return c.db.Delete(key, c.write) }

func (c *levelClient) fillBatch(keys, values [][]byte) *leveldb.Batch {
	c.batch.Reset()
	for i, key := range keys {
		c.batch.Put(key, values[i])
	}
	return &c.batch
}

func (c *levelClient) PutBatch(keys, values [][]byte) error {
	return c.db.Write(c.fillBatch(keys, values), c.write)
}

func (c *levelClient) Update(keys, values [][]byte, visit func(int, []byte)) error {
	txn, err := c.db.OpenTransaction()
	if err != nil {
		return err
	}
	defer txn.Discard()
	return errors.Join(levelGetMany(txn, keys, visit), txn.Write(c.fillBatch(keys, values), c.write), txn.Commit())
}
