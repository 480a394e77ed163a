package engine

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
)

func init() { engines[Bolt] = Engine{Open: openBolt, BTree: true} }

const boltFile = "bolt.db"

var boltBucket = []byte("b")

type boltStore struct {
	basicStore
	db *bbolt.DB
	// commit is Batch for concurrent synced writers, who then share a sync.
	commit func(func(*bbolt.Tx) error) error
}

func openBolt(dir string, c Config) (Store, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	path := filepath.Join(dir, boltFile)
	_, missing := os.Stat(path)
	db, err := bbolt.Open(path, 0o644, &bbolt.Options{
		NoSync:       !c.Sync,
		FreelistType: bbolt.FreelistMapType,
		// A mapping that never has to grow never makes a writer wait for readers.
		InitialMmapSize: min(32<<30, math.MaxInt/8),
	})
	if err != nil {
		return nil, err
	}
	s := &boltStore{db: db, commit: db.Update}
	if c.Sync && c.Writers > 1 {
		db.MaxBatchSize, s.commit = c.Writers, db.Batch
	}
	if missing != nil {
		err = db.Update(func(tx *bbolt.Tx) error {
			_, err := tx.CreateBucket(boltBucket)
			return err
		})
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *boltStore) NewClient(ReadPath) Client      { return &boltClient{boltStore: s} }
func (s *boltStore) Settle() (time.Duration, error) { return 0, nil }
func (s *boltStore) Sync() error                    { return s.db.Sync() }
func (s *boltStore) Close() error                   { return s.db.Close() }

func (s *boltStore) Checkpoint(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return s.db.View(func(tx *bbolt.Tx) error { return tx.CopyFile(filepath.Join(dir, boltFile), 0o644) })
}

func (s *boltStore) Verify() error {
	return s.db.View(func(tx *bbolt.Tx) (err error) {
		for fault := range tx.Check() {
			err = errors.Join(err, fault)
		}
		return err
	})
}

type boltClient struct {
	basicClient
	*boltStore
}

func (c *boltClient) view(read func(*bbolt.Bucket)) error {
	tx, err := c.db.Begin(false)
	if err != nil {
		return err
	}
	read(tx.Bucket(boltBucket))
	return tx.Rollback()
}

func (c *boltClient) change(write func(*bbolt.Bucket) error) error {
	return c.commit(func(tx *bbolt.Tx) error { return write(tx.Bucket(boltBucket)) })
}

func boltGet(b *bbolt.Bucket, key []byte, visit func([]byte)) {
	if value := b.Get(key); value != nil {
		visit(value)
	}
}

func boltGetMany(b *bbolt.Bucket, keys [][]byte, visit func(int, []byte)) {
	for i, key := range keys {
		boltGet(b, key, func(value []byte) { visit(i, value) })
	}
}

func (c *boltClient) Get(key []byte, visit func([]byte)) error {
	return c.view(func(b *bbolt.Bucket) { boltGet(b, key, visit) })
}

func (c *boltClient) GetMany(keys [][]byte, visit func(int, []byte)) error {
	return c.view(func(b *bbolt.Bucket) { boltGetMany(b, keys, visit) })
}

func (c *boltClient) GetFromSnapshot(key []byte, meanwhile func() error, visit func([]byte)) error {
	return c.db.View(func(tx *bbolt.Tx) error {
		err := meanwhile()
		boltGet(tx.Bucket(boltBucket), key, visit)
		return err
	})
}

func (c *boltClient) Scan(q Query, visit func(key, value []byte)) error {
	return c.view(func(b *bbolt.Bucket) {
		cursor := b.Cursor()
		var key, value []byte
		switch {
		case q.From != nil:
			key, value = cursor.Seek(q.From)
		case q.Prefix != nil:
			key, value = cursor.Seek(q.Prefix)
		case q.Reverse:
			key, value = cursor.Last()
		default:
			key, value = cursor.First()
		}
		for left := q.Limit; key != nil && (q.Prefix == nil || bytes.HasPrefix(key, q.Prefix)); {
			visit(key, value)
			if left--; left == 0 {
				return
			}
			if q.Reverse {
				key, value = cursor.Prev()
			} else {
				key, value = cursor.Next()
			}
		}
	})
}

func (c *boltClient) Put(key, value []byte) error {
	return c.change(func(b *bbolt.Bucket) error { return b.Put(key, value) })
}

func (c *boltClient) Delete(key []byte) error {
	return c.change(func(b *bbolt.Bucket) error { return b.Delete(key) })
}

func (c *boltClient) PutBatch(keys, values [][]byte) error {
	return c.change(func(b *bbolt.Bucket) error {
		if last, _ := b.Cursor().Last(); bytes.Compare(keys[0], last) > 0 {
			b.FillPercent = 0.9 // as bbolt advises for appends
		}
		return putEach(keys, values, b.Put)
	})
}

func (c *boltClient) Update(keys, values [][]byte, visit func(int, []byte)) error {
	return c.change(func(b *bbolt.Bucket) error {
		boltGetMany(b, keys, visit)
		return putEach(keys, values, b.Put)
	})
}
