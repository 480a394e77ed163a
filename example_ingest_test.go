package sift_test

import (
	"context"
	"fmt"
	"log"

	"github.com/siftkv/sift"
)

func ExampleDB_Ingest() {
	db, err := sift.Open("", sift.Options{InMemory: true})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	// The rows may come in any order, and be far more than fit in memory.
	rows := func(yield func(sift.Entry, error) bool) {
		for _, row := range [][2]string{{"pear", "3"}, {"apple", "1"}, {"pear", "2"}} {
			if !yield(sift.Entry{Key: []byte(row[0]), Value: []byte(row[1])}, nil) {
				return
			}
		}
	}
	if err := db.Ingest(context.Background(), rows); err != nil {
		log.Print(err) // None of the rows was written.
		return
	}
	for e, err := range db.Scan(sift.Range{}) {
		fmt.Println(string(e.Key), string(e.Value), err)
	}
	// Output:
	// apple 1 <nil>
	// pear 2 <nil>
}
