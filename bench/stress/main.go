// Stress runs concurrent writers, readers and transactions on a store in a child process,
// kills the child at a random moment, checks what is left, and goes round again.
//
//	go run ./stress -for 20m
//	go run -race ./stress -for 5m
//
// In the child, beside it through a read-only Open, and after each kill it checks that:
//
//   - transfers between bank accounts keep their total;
//   - each ledger holds a prefix of whole batches, with every acknowledged one;
//   - Put, Delete, Apply, Add, Get, GetMany, Scan and transactions on a few keys are linearizable,
//     the read that follows the kill included.
//
// In about one round of four, a sync of the log fails under them.
//
// The seed fixes options, operations and kill times, but not the scheduler. After a
// failure the store is kept and its directory is printed.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"time"
)

func main() {
	becomeChildIfAsked()
	log.SetFlags(0)
	duration := flag.Duration("for", 10*time.Second, "how long to run")
	seed := flag.Uint64("seed", 1, "the random seed")
	duty := flag.Float64("duty", 1, "the share of the time to work, above 0 and up to 1")
	flag.Parse()
	if !(*duty > 0 && *duty <= 1) || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	root, err := os.MkdirTemp("", "sift-stress-")
	if err != nil {
		log.Fatal(err)
	}
	s := newSupervisor(root, *seed, *duty)
	for start := time.Now(); time.Since(start) < *duration; {
		if err := s.round(); err != nil {
			log.Fatalf("FAIL: %v\nseed %d, after %v\nthe store is in %s", err, *seed, s.totals, root)
		}
	}
	fmt.Println("ok:", s.totals)
	if err := os.RemoveAll(root); err != nil {
		log.Fatal(err)
	}
}
