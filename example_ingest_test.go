package sift_test

import (
	"context"
	"fmt"

	"github.com/siftkv/sift"
)

func ExampleDB_Ingest() {
	db, err := sift.Open("", sift.Options{InMemory: true})
	check(err)
	defer db.Close()

	rows := func(yield func(sift.Entry, error) bool) {
		for _, row := range [][2]string{{"pear", "3"}, {"apple", "1"}, {"pear", "2"}} {
			if !yield(sift.Entry{Key: []byte(row[0]), Value: []byte(row[1])}, nil) {
				return
			}
		}
	}
	check(db.Ingest(context.Background(), rows))
	for e, err := range db.Scan(sift.Range{}) {
		check(err)
		fmt.Printf("%s = %s\n", e.Key, e.Value)
	}
	// Output:
	// apple = 1
	// pear = 2
}
