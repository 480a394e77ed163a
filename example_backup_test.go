package sift_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/siftkv/sift"
)

func ExampleDB_Verify() {
	db := fruitStore()
	defer db.Close()

	err := db.Verify(context.Background())
	if damage, ok := errors.AsType[*sift.CorruptError](err); ok {
		fmt.Println("damage in", damage.File, "at", damage.Offset)
		return
	}
	check(err)
	fmt.Println("sound")
	// Output: sound
}

// A backup in one compressed file.
func ExampleSnapshot_WriteTo() {
	db := fruitStore()
	defer db.Close()
	dir, remove := scratchDir()
	defer remove()

	snapshot, err := db.NewSnapshot()
	check(err)
	defer snapshot.Close()
	file, err := os.Create(filepath.Join(dir, "backup.gz"))
	check(err)
	compressed := gzip.NewWriter(file)
	n, err := snapshot.WriteTo(compressed)
	check(errors.Join(err, compressed.Close(), file.Sync(), file.Close()))
	fmt.Println(n, "bytes before compression")
	// Output: 174 bytes before compression
}
