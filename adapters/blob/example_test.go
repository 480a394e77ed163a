package siftblob_test

import (
	"context"
	"fmt"
	"log"

	_ "gocloud.dev/blob/memblob" // For S3, import s3blob and open s3://bucket/orders?region=eu-west-1.

	"github.com/siftkv/sift"
	siftblob "github.com/siftkv/sift/adapters/blob"
	"github.com/siftkv/sift/backup"
)

func Example() {
	ctx := context.Background()
	db, err := sift.Open("", sift.Options{InMemory: true})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	storage, err := siftblob.Open(ctx, "mem://bucket/orders")
	if err != nil {
		log.Fatal(err)
	}
	defer storage.Close()
	repo := backup.Repo{Storage: storage}
	if _, err := repo.Save(ctx, db); err != nil {
		log.Fatal(err)
	}
	points, err := repo.Points(ctx)
	fmt.Println(len(points), err)
	// Output: 1 <nil>
}
