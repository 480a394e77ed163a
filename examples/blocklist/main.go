// Blocklist checks URLs against a server's list of 100,000 bad ones. The client downloads a filter of
// the list and asks the server only on a match, so the server learns of hardly any good URL.
// Both ends run here, and talk over loopback.
//
//	go run ./examples/blocklist
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"

	"github.com/siftkv/sift"
)

const (
	listedURLs  = 100_000
	visitedURLs = 100_000
	badEvery    = 1000 // one visit in this many is to a listed URL
)

func badURL(i int) string  { return fmt.Sprintf("https://bad-%d.example/login", i) }
func goodURL(i int) string { return fmt.Sprintf("https://good-%d.example/login", i) }

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) (err error) {
	db, err := sift.Open("", sift.Options{InMemory: true}) // a real server would name a directory
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	var batch sift.Batch
	for i := range listedURLs {
		batch.Put([]byte(badURL(i)), nil)
	}
	if err := db.Apply(&batch); err != nil {
		return err
	}
	server := httptest.NewServer(newServer(db))
	defer server.Close()

	c, err := newClient(server.URL)
	if err != nil {
		return err
	}
	stopped := 0
	for i := range visitedURLs {
		visit := goodURL(i)
		if i%badEvery == 0 {
			visit = badURL(i)
		}
		blocked, err := c.blocked(visit)
		if err != nil {
			return err
		}
		if blocked {
			stopped++
		}
	}
	_, err = fmt.Fprintf(out, "%d KB of filter for %d KB of URLs\n%d visits, %d blocked, %d questions to the server\n",
		c.filterBytes/1000, db.Stats().Writes.UserBytes/1000, visitedURLs, stopped, db.Stats().Reads.Gets)
	return err
}
