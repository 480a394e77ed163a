package main

import (
	"context"
	"fmt"
	"strings"

	_ "gocloud.dev/blob/memblob"

	siftblob "github.com/siftkv/sift/adapters/blob"
)

func main() {
	ctx := context.Background()
	storage, err := siftblob.Open(ctx, "mem://bucket/folder")
	if err != nil {
		panic(err)
	}
	defer storage.Close()
	if err := storage.Put(ctx, "hello", strings.NewReader("")); err != nil {
		panic(err)
	}
	for name, err := range storage.List(ctx, "") {
		if err != nil {
			panic(err)
		}
		fmt.Println(name)
	}
}
