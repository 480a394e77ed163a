package main

import (
	"fmt"

	"github.com/siftkv/sift"
)

func main() {
	db, err := sift.Open("sift.data", sift.Options{})
	if err != nil {
		panic(err)
	}
	defer db.Close()
	if err := db.Put([]byte("greeting"), []byte("hello")); err != nil {
		panic(err)
	}
	value, err := db.Get([]byte("greeting"))
	if err != nil {
		panic(err)
	}
	fmt.Printf("%s\n", value)
}
