// Replica follows a primary over HTTP. It resumes from its position after each break, and starts
// again from a snapshot when the primary's history no longer reaches that far.
// Both ends run here, and talk over loopback.
//
//	go run ./examples/replica
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"

	"github.com/siftkv/sift"
)

func main() {
	if err := run(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer) (err error) {
	// A real primary would name a directory, and keep hours of history.
	primary, err := sift.Open("", sift.Options{InMemory: true, HistoryBytes: 64 << 10, MemtableBytes: 64 << 10})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, primary.Close()) }()
	server := httptest.NewServer(newPrimary(primary))
	defer server.Close()

	// A power cut takes a replica's position back together with its data, so it needs no syncs.
	local, err := sift.Open("", sift.Options{InMemory: true, NoSync: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, local.Close()) }()
	r := &replica{db: local, primary: server.URL}

	for round, writes := range []int{100, 200, 20_000, 300} {
		for i := range writes {
			if err := primary.Put(fmt.Appendf(nil, "order:%d:%d", round, i), []byte("paid")); err != nil {
				return err
			}
		}
		s, err := catchUp(r, primary)
		if err != nil {
			return err
		}
		entries, err := r.entries()
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%5d writes behind: %5d keys, snapshots so far: %d\n", writes, len(entries), s.Snapshots)
	}
	return nil
}

// catchUp lets the replica follow until it has all that the primary now does. A service would let
// it follow for good.
func catchUp(r *replica, primary *sift.DB) (reached state, err error) {
	snapshot, err := primary.NewSnapshot()
	if err != nil {
		return reached, err
	}
	defer snapshot.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	r.advanced = func(s state) {
		if reached = s; s.Position == snapshot.Position() {
			stop()
		}
	}
	r.follow(ctx)
	return reached, nil
}

func (r *replica) entries() (all []sift.Entry, err error) {
	err = r.view(func(view sift.Reader) error {
		all, err = entries(view)
		return err
	})
	return all, err
}

func entries(r sift.Reader) (all []sift.Entry, err error) {
	for entry, err := range r.Scan(sift.Range{}) {
		if err != nil {
			return nil, err
		}
		all = append(all, entry)
	}
	return all, nil
}
