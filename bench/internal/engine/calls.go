package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"strconv"

	"github.com/cockroachdb/pebble/v2"
	"go.etcd.io/bbolt"

	"github.com/siftkv/sift"
)

// Counter is a Client that adds to numbers without a transaction. It needs Config.Counters.
type Counter interface {
	// Add returns the sum, or 0 if the engine leaves that for a read to work out.
	Add(key []byte, delta int64) (int64, error)
	Sum(key []byte) (int64, error)
}

// Transactor is a Client whose transactions may write what follows from their reads.
type Transactor interface {
	// Transact may call fn more than once. What is put must stay unchanged until it returns.
	Transact(fn func(Tx) error) error
}

// Tx is a transaction.
type Tx interface {
	// Get returns nil for an absent key. The value lasts as long as the transaction.
	Get(key []byte) ([]byte, error)
	Put(key, value []byte) error
}

// LargeBatcher is a Client that commits a batch of any size, having made room for it first.
type LargeBatcher interface {
	PutLargeBatch(keys, values [][]byte) error
}

// batchBytes is a little more than any engine needs for a batch.
func batchBytes(keys, values [][]byte) (total int) {
	const overheadBytes = 8
	for i, key := range keys {
		total += len(key) + len(values[i]) + overheadBytes
	}
	return total
}

func (c *siftClient) Add(key []byte, delta int64) (int64, error) { return c.db.Add(key, delta) }

func (c *siftClient) Sum(key []byte) (int64, error) {
	text, err := c.db.AppendValue(c.value, key)
	if err != nil {
		return 0, unless(err, sift.ErrNotFound)
	}
	return strconv.ParseInt(string(text), 10, 64)
}

func (c *siftClient) PutLargeBatch(keys, values [][]byte) error {
	c.batch.Reset()
	c.batch.Grow(batchBytes(keys, values))
	return c.PutBatch(keys, values)
}

type siftTx struct{ *sift.Txn }

func (t siftTx) Get(key []byte) ([]byte, error) {
	value, err := t.Txn.Get(key)
	return value, unless(err, sift.ErrNotFound)
}

func (c *siftClient) Transact(fn func(Tx) error) error {
	return c.db.Update(context.Background(), func(txn *sift.Txn) error { return fn(siftTx{txn}) })
}

type boltTx struct{ *bbolt.Bucket }

func (t boltTx) Get(key []byte) ([]byte, error) { return t.Bucket.Get(key), nil }

func (c *boltClient) Transact(fn func(Tx) error) error {
	return c.change(func(b *bbolt.Bucket) error { return fn(boltTx{b}) })
}

// A pebbleSum merges little-endian numbers.
type pebbleSum [8]byte

var pebbleAdder = &pebble.Merger{Name: "sum", Merge: func(_, value []byte) (pebble.ValueMerger, error) {
	sum := new(pebbleSum)
	return sum, sum.MergeNewer(value)
}}

func (s *pebbleSum) MergeNewer(value []byte) error {
	if len(value) != len(s) {
		return errors.New("pebble: a counter is not 8 bytes long")
	}
	binary.LittleEndian.PutUint64(s[:], binary.LittleEndian.Uint64(s[:])+binary.LittleEndian.Uint64(value))
	return nil
}

func (s *pebbleSum) MergeOlder(value []byte) error          { return s.MergeNewer(value) }
func (s *pebbleSum) Finish(bool) ([]byte, io.Closer, error) { return s[:], nil, nil }

func (c *pebbleClient) Add(key []byte, delta int64) (int64, error) {
	binary.LittleEndian.PutUint64(c.operand[:], uint64(delta))
	return 0, c.db.Merge(key, c.operand[:], c.write)
}

func (c *pebbleClient) Sum(key []byte) (sum int64, err error) {
	err = pebbleGet(c.db, key, func(value []byte) { sum = int64(binary.LittleEndian.Uint64(value)) })
	return sum, err
}

func (c *pebbleClient) PutLargeBatch(keys, values [][]byte) error {
	return c.commit(c.db.NewBatchWithSize(batchBytes(keys, values)), keys, values)
}
