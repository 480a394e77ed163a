package siftds_test

import (
	"context"
	"fmt"
	"log"
	"time"

	ds "github.com/ipfs/go-datastore"
	"github.com/ipfs/go-datastore/query"

	"github.com/siftkv/sift"
	siftds "github.com/siftkv/sift/adapters/datastore"
)

func Example() {
	store, err := siftds.Open("", sift.Options{InMemory: true})
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	ctx := context.Background()
	if err := store.PutWithTTL(ctx, ds.NewKey("/peers/a"), []byte("online"), time.Hour); err != nil {
		log.Fatal(err)
	}
	for entry, err := range ds.QueryIter(ctx, store, query.Query{Prefix: "/peers"}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s %s\n", entry.Key, entry.Value)
	}
	// Output: /peers/a online
}
