package main

import (
	"errors"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
	siftraft "github.com/siftkv/sift/adapters/raft"
)

func main() {
	logs, err := siftraft.OpenLogStore("raft.data", sift.Options{})
	if err != nil {
		panic(err)
	}
	defer logs.Close()
	var entry raft.Log
	if err := errors.Join(logs.StoreLog(&raft.Log{Index: 1, Data: []byte("hello")}), logs.GetLog(1, &entry)); err != nil {
		panic(err)
	}
	fmt.Printf("%s\n", entry.Data)
}
