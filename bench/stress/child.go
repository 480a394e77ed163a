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
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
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
	// FailingSync, unless it is 0, counts which sync of a log fails once the store is open.
	FailingSync int64
}

var errSync = errors.New("the planned failure of a sync")

// failingDisk returns the real file system, on which the sync of a log that takes left to 0 fails.
func failingDisk(left *atomic.Int64) vfs.FS {
	return faultfs.Watch(vfs.OS, func(op faultfs.Op) error {
		if op.Kind != faultfs.Sync || filepath.Ext(op.Path) != ".log" || left.Add(-1) != 0 {
			return nil
		}
		time.Sleep(5 * time.Millisecond) // so that chains of transactions come to rest on it
		return errSync
	})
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
	env, syncsLeft := engine.Env{TableBytes: p.TableBytes}, new(atomic.Int64)
	if p.FailingSync > 0 {
		env.FS = failingDisk(syncsLeft)
	}
	p.Options.SetEnv(env)
	db, err := sift.Open(p.Dir, p.Options)
	if err != nil {
		return err
	}
	syncsLeft.Store(p.FailingSync)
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
				if err := task(w); errors.Is(err, sift.ErrClosed) || errors.Is(err, errSync) {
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
	if closeErr := db.Close(); !errors.Is(closeErr, errSync) {
		err = errors.Join(err, closeErr)
	}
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
