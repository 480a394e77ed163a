package sift_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/siftkv/sift"
)

func ExampleDB_Changes() {
	db, err := sift.Open("", sift.Options{InMemory: true, HistoryBytes: 64 << 20})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	_ = db.Put([]byte("ada"), []byte("London"))
	_ = db.Delete([]byte("ada"))

	var after sift.Position // the store's start; a program saves each change's Position, to resume
	for change, err := range db.Changes(context.Background(), after) {
		if err != nil {
			log.Fatal(err) // After ErrHistoryGone, start again from a snapshot.
		}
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
	dir, _ := os.MkdirTemp("", "sift")
	defer os.RemoveAll(dir)
	writer, err := sift.Open(dir, sift.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer writer.Close()
	reader, err := sift.Open(dir, sift.Options{ReadOnly: true}) // usually in another process
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()

	_ = writer.Put([]byte("ada"), []byte("London"))
	fmt.Println(reader.Has([]byte("ada")))
	if err := reader.Refresh(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(reader.Has([]byte("ada")))
	// Output:
	// false <nil>
	// true <nil>
}
