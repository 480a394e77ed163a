package engine

import (
	"errors"
	"math"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// Badger truncates a table before it deletes it, so copies share no file.
func init() { engines[Badger] = Engine{Open: openBadger, Encrypts: true} }

type badgerStore struct {
	basicStore
	db *badger.DB
}

func openBadger(dir string, c Config) (Store, error) {
	// Badger stores ceil(-ln(rate) / ln 2) bits a key.
	rate := math.Exp2(0.01 - c.FilterBits)
	o := badger.DefaultOptions(dir).
		WithMemTableSize(c.MemtableBytes).
		WithBaseLevelSize(4 * c.MemtableBytes).
		WithBaseTableSize(c.MemtableBytes / 4).
		WithBlockCacheSize(c.CacheBytes).
		WithBloomFalsePositive(rate).
		WithValueThreshold(LargeValueBytes).
		WithSyncWrites(c.Sync).
		WithDetectConflicts(c.Transactions).
		WithMetricsEnabled(false).
		WithLoggingLevel(badger.ERROR)
	if c.Encrypted {
		// Badger needs a cache for the indexes that it decrypts. This one holds them all.
		o = o.WithEncryptionKey(encryptionKey).WithIndexCacheSize(2 * c.CacheBytes)
	}
	db, err := badger.Open(o)
	if err != nil {
		return nil, err
	}
	return &badgerStore{db: db}, nil
}

func (s *badgerStore) NewClient(ReadPath) Client { return &badgerClient{db: s.db} }

// Badger cannot be told to flush, so its last memtable goes free.
func (s *badgerStore) Settle() (time.Duration, error) {
	return AwaitQuiet(150*time.Millisecond, func() (size int64, owed bool) {
		levels := s.db.Levels()
		for _, l := range levels {
			size += l.Size
			owed = owed || l.Level < len(levels)-1 && l.Score >= 1 && l.Adjusted >= 1
		}
		return size, owed
	}), nil
}

func (s *badgerStore) Sync() error   { return s.db.Sync() }
func (s *badgerStore) Verify() error { return s.db.VerifyChecksum() }
func (s *badgerStore) Close() error  { return s.db.Close() }

type badgerClient struct {
	basicClient
	db *badger.DB
}

func badgerGet(txn *badger.Txn, key []byte, visit func([]byte)) error {
	item, err := txn.Get(key)
	if err != nil {
		return unless(err, badger.ErrKeyNotFound)
	}
	return item.Value(func(value []byte) error { visit(value); return nil })
}

func badgerGetMany(txn *badger.Txn, keys [][]byte, visit func(int, []byte)) error {
	for i, key := range keys {
		if err := badgerGet(txn, key, func(value []byte) { visit(i, value) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *badgerClient) Get(key []byte, visit func([]byte)) error {
	return c.db.View(func(txn *badger.Txn) error { return badgerGet(txn, key, visit) })
}

func (c *badgerClient) GetMany(keys [][]byte, visit func(int, []byte)) error {
	return c.db.View(func(txn *badger.Txn) error { return badgerGetMany(txn, keys, visit) })
}

func (c *badgerClient) GetFromSnapshot(key []byte, meanwhile func() error, visit func([]byte)) error {
	return c.db.View(func(txn *badger.Txn) error { return errors.Join(meanwhile(), badgerGet(txn, key, visit)) })
}

func (c *badgerClient) Scan(q Query, visit func(key, value []byte)) error {
	return c.db.View(func(txn *badger.Txn) error {
		// Prefetching starts a goroutine for each value, which costs more than it saves.
		it := txn.NewIterator(badger.IteratorOptions{Reverse: q.Reverse, Prefix: q.Prefix})
		defer it.Close()
		left := q.Limit
		for it.Seek(q.From); it.Valid(); it.Next() {
			item := it.Item()
			err := item.Value(func(value []byte) error { visit(item.Key(), value); return nil })
			if left--; err != nil || left == 0 {
				return err
			}
		}
		return nil
	})
}

func (c *badgerClient) Put(key, value []byte) error {
	return c.db.Update(func(txn *badger.Txn) error { return txn.Set(key, value) })
}

func (c *badgerClient) PutExpiring(key, value []byte) error {
	return c.db.Update(func(txn *badger.Txn) error {
		return txn.SetEntry(badger.NewEntry(key, value).WithTTL(Lifetime))
	})
}

func (c *badgerClient) Delete(key []byte) error {
	return c.db.Update(func(txn *badger.Txn) error { return txn.Delete(key) })
}

func (c *badgerClient) PutBatch(keys, values [][]byte) error {
	return c.db.Update(func(txn *badger.Txn) error { return putEach(keys, values, txn.Set) })
}

func (c *badgerClient) Update(keys, values [][]byte, visit func(int, []byte)) error {
	return c.db.Update(func(txn *badger.Txn) error {
		return errors.Join(badgerGetMany(txn, keys, visit), putEach(keys, values, txn.Set))
	})
}
