package engine

import (
	"github.com/dgraph-io/badger/v4"

	"github.com/siftkv/sift"
)

// Lister is a Client that walks every key without fetching its value.
type Lister interface {
	List(visit func(key []byte)) error
}

func (c *siftClient) List(visit func([]byte)) error {
	for info, err := range c.db.List(sift.Range{}) {
		if err != nil {
			return err
		}
		visit(info.Key)
	}
	return nil
}

func (c *badgerClient) List(visit func([]byte)) error {
	return c.db.View(func(txn *badger.Txn) error {
		it := txn.NewIterator(badger.IteratorOptions{})
		defer it.Close()
		for it.Rewind(); it.Valid(); it.Next() {
			visit(it.Item().Key())
		}
		return nil
	})
}
