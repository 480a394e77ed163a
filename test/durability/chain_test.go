package durability

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// A chain is a sequence, and a row for each of its numbers. Each link reads the one before.
var sequence = []byte("sequence")

func chainOf(n int) state {
	s := state{}
	for i := 1; i <= n; i++ {
		s[fmt.Sprintf("row%03d", i)], s[string(sequence)] = "x", strconv.Itoa(i)
	}
	return s
}

func extend(txn *sift.Txn) (int, error) {
	n, err := txn.Add(sequence, 1)
	return int(n), errors.Join(err, txn.Put(fmt.Appendf(nil, "row%03d", n), []byte("x")))
}

func countRows(txn *sift.Txn) (n int, err error) {
	for _, err = range txn.Scan(sift.Prefix([]byte("row"))) {
		n++
	}
	return n, err
}

// links are ways to rest on the chain. Each returns the length that it has been told of.
var links = []func(t *testing.T, db *sift.DB) (int, error){
	func(t *testing.T, db *sift.DB) (n int, err error) {
		err = db.Update(t.Context(), func(txn *sift.Txn) (err error) { n, err = extend(txn); return err })
		return n, err
	},
	func(t *testing.T, db *sift.DB) (n int, err error) { // It only reads.
		err = db.Update(t.Context(), func(txn *sift.Txn) (err error) { n, err = countRows(txn); return err })
		return n, err
	},
	func(t *testing.T, db *sift.DB) (int, error) { return begun(t, db, extend) },
	func(t *testing.T, db *sift.DB) (n int, err error) { // It fails because of what it read.
		own := errors.New("too many rows")
		if err = db.Update(t.Context(), func(txn *sift.Txn) error { n, _ = countRows(txn); return own }); errors.Is(err, own) {
			err = nil
		}
		return n, err
	},
	func(t *testing.T, db *sift.DB) (int, error) { return begun(t, db, countRows) },
}

func begun(t *testing.T, db *sift.DB, body func(*sift.Txn) (int, error)) (int, error) {
	txn, err := db.Begin(t.Context())
	if err != nil {
		return 0, err
	}
	n, err := body(txn)
	return n, errors.Join(err, txn.Commit())
}

func TestChainOfTransactionsTellsOnlyOfWhatIsDurable(t *testing.T) {
	t.Parallel()
	const callers, writers = 20, 8
	var lengths allowed
	for n := range writers + 1 {
		lengths = append(lengths, chainOf(n))
	}
	for name, c := range map[string]struct {
		at    faultfs.Kind
		fault faultfs.Fault
	}{
		"a slow sync":                {faultfs.Sync, faultfs.Fault{}},
		"a sync that fails":          {faultfs.Sync, injected},
		"a sync that loses bytes":    {faultfs.Sync, faultfs.Fault{Err: faultfs.ErrInjected, Effect: faultfs.PartEffect}},
		"a sync that seems to fail":  {faultfs.Sync, faultfs.Fault{Err: faultfs.ErrInjected, Effect: faultfs.FullEffect}},
		"a write that finds no room": {faultfs.Write, faultfs.Fault{Err: syscall.ENOSPC, Effect: faultfs.PartEffect}},
	} {
		inBubble(t, name, func(t *testing.T) {
			d := newDisk(t)
			db := d.open(roomy)
			hold, release := faultfs.On("*.log", c.at).Nth(0).Block()
			d.Inject(hold)
			var returned, conflicts atomic.Int64
			var all sync.WaitGroup
			for i := range callers {
				all.Go(func() {
					n, err := links[i%len(links)](t, db)
					returned.Add(1)
					switch {
					case c.at == faultfs.Sync && c.fault.Err != nil:
						if !errors.Is(err, sift.ErrFailed) {
							t.Errorf("caller %d was told of %d rows, with %v", i, n, err)
						}
					case c.at == faultfs.Write && errors.Is(err, sift.ErrConflict):
						if i%len(links) == 2 {
							conflicts.Add(1)
						}
					case err != nil:
						t.Errorf("caller %d: %v", i, err)
					default:
						if _, err := d.powerCut(faultfs.Survival{}).recoverTo(lengths[n:], readOnly); err != nil {
							t.Errorf("caller %d was told of %d rows: %v", i, n, err)
						}
					}
				})
				synctest.Wait()
			}
			if wantState(t, db, state{}); returned.Load() > 0 {
				t.Errorf("%d callers returned before the sync", returned.Load())
			}
			release(c.fault)
			all.Wait()
			if db.Err() == nil {
				wantState(t, db, chainOf(writers-int(conflicts.Load())))
			} else {
				wantState(t, db, state{})
			}
			for i, cut := range survivals(6, 0) {
				d.powerCut(cut).holds(fmt.Sprint("power cut ", i), lengths...)
			}
		})
	}
}

// Each round queues transactions behind one sync, and the last round's sync fails.
func TestRandomChainsOfTransactionsAgreeWithAModel(t *testing.T) {
	t.Parallel()
	for seed := range 12 {
		inBubble(t, fmt.Sprint("seed ", seed), func(t *testing.T) {
			d, g, durable := newDisk(t), newGenerator(uint64(seed), 12, 8, 40), state{}
			db := d.open(roomy)
			for rounds := 1 + g.IntN(5); rounds > 0; rounds-- {
				hold, release := faultfs.On("*.log", faultfs.Sync).Nth(0).Block()
				d.Inject(hold)
				chain, results := allowed{durable}, make([]error, 1+g.IntN(8))
				var all sync.WaitGroup
				for i := range results {
					before, edits := chain[i], g.batch()
					chain = append(chain, before.after(edits...))
					all.Go(func() { results[i] = db.Update(t.Context(), link(before, chain[0], edits)) })
					synctest.Wait()
				}
				wantState(t, db, durable)
				if rounds > 1 {
					release(faultfs.Fault{})
					all.Wait()
					must(t, results...)
					durable = chain[len(results)]
					d.powerCut(faultfs.Survival{}).holds("after a chain", durable)
					continue
				}
				release(injected)
				all.Wait()
				for _, err := range results {
					wantError(t, "a link", err, sift.ErrFailed)
				}
				wantState(t, db, durable)
				d.powerCut(randomSurvival(seed)).holds("after a failed chain", chain...)
			}
		})
	}
}

// link returns a transaction that must see one state, and makes some edits to it. Only a failure
// makes it run again, and it must then see none of its chain.
func link(want, durable state, edits []edit) func(*sift.Txn) error {
	return func(txn *sift.Txn) error {
		got, err := scan(txn)
		if err == nil {
			err = allowed{want}.check(got)
		}
		want = durable
		return errors.Join(err, txn.Apply(batchOf(edits)))
	}
}

func TestAddThatRestsOnARefusedWriteIsWorkedOutAgain(t *testing.T) {
	t.Parallel()
	inBubble(t, "no room", func(t *testing.T) {
		d := newDisk(t)
		db := d.open(roomy)
		hold, release := faultfs.On("*.log", faultfs.Write).Nth(0).Block()
		d.Inject(hold)
		var total atomic.Int64
		var all sync.WaitGroup
		for range 10 {
			all.Go(func() {
				sum, err := db.Add(sequence, 1)
				if total.Add(1 << sum); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		release(faultfs.Fault{Err: syscall.ENOSPC})
		if all.Wait(); total.Load() != 1<<11-2 {
			t.Errorf("the sums given, as bits, are %b", total.Load())
		}
		d.powerCut(faultfs.Survival{}).holds("a power cut", state{string(sequence): "10"})
	})
}
