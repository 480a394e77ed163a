package sift_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/siftkv/sift"
)

func ExampleBatch_All() {
	var batch sift.Batch
	batch.Grow(1 << 10)
	batch.Put([]byte("fruit/fig"), []byte("brown"))
	batch.Delete([]byte("fruit/plum"))
	batch.DeleteRange(sift.Prefix([]byte("veg/")))
	for op := range batch.All() {
		switch op.Kind {
		case sift.OpPut:
			fmt.Printf("put %s = %s\n", op.Key, op.Value)
		case sift.OpDelete:
			fmt.Printf("delete %s\n", op.Key)
		case sift.OpDeleteRange:
			fmt.Printf("delete from %s to %s\n", op.Key, op.End)
		}
	}
	// Output:
	// put fruit/fig = brown
	// delete fruit/plum
	// delete from veg/ to veg0
}

func ExampleDB_Add() {
	db := fruitStore()
	defer db.Close()

	for range 3 {
		visits, err := db.Add([]byte("visits"), 10)
		check(err)
		fmt.Println(visits)
	}
	// Output:
	// 10
	// 20
	// 30
}

func ExampleDB_Begin() {
	db := fruitStore()
	defer db.Close()

	txn, err := db.Begin(context.Background())
	check(err)
	defer txn.Rollback() // does nothing after Commit

	id, err := txn.Add([]byte("orders"), 1)
	check(err)
	var rows sift.Batch
	rows.Put(fmt.Appendf(nil, "order/%d", id), []byte("a dozen plums"))
	check(txn.Apply(&rows))

	_, err = db.Add([]byte("orders"), 1) // another writer gets there first
	check(err)
	fmt.Println(errors.Is(txn.Commit(), sift.ErrConflict))
	// Output: true
}

func ExampleDB_DeleteFrom() {
	db := fruitStore()
	defer db.Close()

	check(db.DeleteFrom([]byte("fruit/p")))
	printKeys(db)
	// Output: [fruit/apple fruit/lemon]
}

func ExampleTxn_noSync() {
	db := fruitStore()
	defer db.Close()

	check(db.Update(context.Background(), func(txn *sift.Txn) error {
		txn.NoSync = true
		return txn.Put([]byte("last seen"), []byte("today"))
	}))
	fmt.Println(db.Stats().Writes.Syncs) // one for each of the four entries before
	// Output: 4
}
