package sift_test

import (
	"context"
	"fmt"
	"os"

	"github.com/siftkv/sift"
)

func ExampleDB_Changes() {
	db, err := sift.Open("", sift.Options{InMemory: true, HistoryBytes: 64 << 20})
	check(err)
	defer db.Close()
	check(db.Put([]byte("ada"), []byte("London")))
	check(db.Delete([]byte("ada")))

	var after sift.Position // the store's start; save each change's Position to resume from it
	for change, err := range db.Changes(context.Background(), after) {
		check(err) // After ErrHistoryGone, start again from a snapshot.
		for op := range change.Batch.All() {
			if op.Kind == sift.OpDelete {
				fmt.Printf("%s is gone\n", op.Key)
				return // The loop would wait for more.
			}
			fmt.Printf("%s is in %s\n", op.Key, op.Value)
		}
	}
	// Output:
	// ada is in London
	// ada is gone
}

func ExampleDB_Refresh() {
	dir, err := os.MkdirTemp("", "sift")
	check(err)
	defer os.RemoveAll(dir)

	writer, err := sift.Open(dir, sift.Options{})
	check(err)
	defer writer.Close()
	check(writer.Put([]byte("before"), nil))

	reader, err := sift.Open(dir, sift.Options{ReadOnly: true}) // or in another process
	check(err)
	defer reader.Close()

	check(writer.Put([]byte("after"), nil))
	printKeys(reader)
	check(reader.Refresh())
	printKeys(reader)
	// Output:
	// [before]
	// [after before]
}
