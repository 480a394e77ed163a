package sift_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/siftkv/sift"
)

// An encrypted store, and a change of its key.
func ExampleDB_Rekey() {
	dir, remove := scratchDir()
	defer remove()
	key, newKey := make([]byte, 32), make([]byte, 32)
	rand.Read(key) // A real program gets these from where it keeps its secrets.
	rand.Read(newKey)

	db, err := sift.Open(dir, sift.Options{Key: key})
	check(err)
	check(db.Put([]byte("patient/7"), []byte("healthy")))
	check(db.Rekey(context.Background(), newKey))
	check(db.Close())

	_, err = sift.Open(dir, sift.Options{Key: key})
	fmt.Println("the old key is refused:", errors.Is(err, sift.ErrKey))
	db, err = sift.Open(dir, sift.Options{Key: newKey})
	check(err)
	defer db.Close()
	value, err := db.Get([]byte("patient/7"))
	check(err)
	fmt.Println(string(value))
	// Output:
	// the old key is refused: true
	// healthy
}
