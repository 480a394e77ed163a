package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/engine"
)

const (
	planVariable = "SIFT_STRESS_PLAN"
	dutyPeriod   = 100 * time.Millisecond
	ballastKeys  = 50_000
)

// A plan tells a child what to do.
type plan struct {
	Dir        string
	Seed       uint64
	Duty       float64
	Options    sift.Options
	TableBytes int64
}

// An event is a line of a child's output, with one field set.
type event struct {
	Access   *access      `json:",omitempty"`
	Batch    *ledgerBatch `json:",omitempty"`
	Transfer bool         `json:",omitempty"`
}

// A worker is one goroutine of a child.
type worker struct {
	db     *sift.DB
	rand   *rand.Rand
	events *json.Encoder // unbuffered, so that a kill loses no event
}

// becomeChildIfAsked does not return in a child process.
func becomeChildIfAsked() {
	encoded := os.Getenv(planVariable)
	if encoded == "" {
		return
	}
	var p plan
	err := json.Unmarshal([]byte(encoded), &p)
	if err == nil {
		err = work(p)
	}
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

// work keeps every worker busy until standard input ends, and closes the store under them.
func work(p plan) error {
	p.Options.SetEnv(engine.Env{TableBytes: p.TableBytes})
	db, err := sift.Open(p.Dir, p.Options)
	if err != nil {
		return err
	}
	tasks := []func(*worker) error{
		(*worker).transfer, (*worker).transfer, (*worker).transfer,
		(*worker).accessRegisters, (*worker).accessRegisters, (*worker).accessRegisters, (*worker).accessRegisters,
		(*worker).audit, (*worker).churn, (*worker).maintain,
	}
	for ledger := range ledgers {
		tasks = append(tasks, func(w *worker) error { return w.extendLedger(ledger) })
	}
	start := time.Now()
	var workers sync.WaitGroup
	for i, task := range tasks {
		w := &worker{db, rand.New(rand.NewPCG(p.Seed, uint64(i))), json.NewEncoder(os.Stdout)}
		workers.Go(func() {
			for {
				if err := task(w); errors.Is(err, sift.ErrClosed) {
					return
				} else if err != nil {
					log.Fatal(err)
				}
				// All workers rest together, so that they still meet when they work.
				if phase := time.Since(start) % dutyPeriod; float64(phase) > p.Duty*float64(dutyPeriod) {
					time.Sleep(dutyPeriod - phase)
				}
			}
		})
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	err = errors.Join(err, db.Close())
	workers.Wait()
	return err
}

// A view is a DB, a Snapshot or a Txn.
type view interface {
	Get(key []byte) ([]byte, error)
	Scan(r sift.Range) iter.Seq2[sift.Entry, error]
}

// contents is what must carry over from one child to the next.
type contents struct {
	heads     ledgerHeads
	registers registerValues
}

// readContents checks all that holds in any one state of the store.
func readContents(v view) (c contents, err error) {
	if err := checkBank(v); err != nil {
		return c, err
	}
	for ledger := range ledgers {
		if c.heads[ledger], err = checkLedger(v, ledger); err != nil {
			return c, err
		}
	}
	c.registers, err = scanRegisters(v)
	return c, err
}

func (w *worker) audit() error {
	snapshot, err := w.db.NewSnapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	before, err := readContents(snapshot)
	if err != nil {
		return err
	}
	time.Sleep(time.Duration(w.rand.IntN(5)) * time.Millisecond)
	after, err := readContents(snapshot)
	if err == nil && after != before {
		return fmt.Errorf("a snapshot changed from %v to %v", before, after)
	}
	return err
}

// churn gives merges bulk to move and expired entries to drop, between the other keys.
func (w *worker) churn() error {
	n := w.rand.IntN(ballastKeys)
	key := fmt.Appendf(nil, "%c/ballast/%06d", "acmz"[n%4], n)
	value, err := w.db.Get(key)
	switch {
	case errors.Is(err, sift.ErrNotFound) && n%3 == 0:
		return w.db.PutTTL(key, valueFor(key), time.Duration(1+w.rand.IntN(2000))*time.Millisecond)
	case errors.Is(err, sift.ErrNotFound):
		return w.db.Put(key, valueFor(key))
	case err != nil:
		return err
	case string(value) != string(valueFor(key)):
		return fmt.Errorf("%s holds %q", key, value)
	}
	return w.db.Delete(key)
}

func (w *worker) maintain() error {
	time.Sleep(time.Duration(w.rand.IntN(40)) * time.Millisecond)
	switch w.rand.IntN(8) {
	case 0:
		return w.db.Compact(context.Background(), sift.Prefix([]byte{"blr"[w.rand.IntN(3)]}))
	case 1, 2:
		return w.db.Flush()
	case 3:
		return w.db.Sync()
	}
	w.db.Stats()
	return w.db.Err()
}
