package main

import (
	"context"
	"fmt"

	ds "github.com/ipfs/go-datastore"

	"github.com/siftkv/sift"
	siftds "github.com/siftkv/sift/adapters/datastore"
)

func main() {
	store, err := siftds.Open("datastore.data", sift.Options{})
	if err != nil {
		panic(err)
	}
	defer store.Close()
	ctx, key := context.Background(), ds.NewKey("hello")
	if err := store.Put(ctx, key, nil); err != nil {
		panic(err)
	}
	if found, err := store.Has(ctx, key); found && err == nil {
		fmt.Println(key.Name())
	}
}
