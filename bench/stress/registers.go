package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/siftkv/sift"
)

// The registers are a few keys that several workers read and write in every way that there is.
const (
	registers      = 3
	allRegisters   = 1<<registers - 1
	registerPrefix = "register/"
	maxDelta       = 1000
	checkTimeout   = 2 * time.Minute
)

// registerValues has 0 for an absent key.
type registerValues [registers]int

// An access reads or writes some registers at one instant between Call and Return.
type access struct {
	ID           int64 // a tick no later than Call
	Write        bool
	Mask         int // bit i is set if it touches register i
	Values       registerValues
	Adds         bool           // the write adds its values to the registers
	Sums         registerValues // the results, once it has returned
	Call, Return int64          // ticks; zero in the announcement that precedes a write
}

// ticks orders the calls and returns within a child.
var ticks atomic.Int64

func registerKey(i int) []byte { return strconv.AppendInt([]byte(registerPrefix), int64(i), 10) }

func (w *worker) accessRegisters() error {
	a := access{ID: ticks.Add(1), Write: w.rand.IntN(2) == 0}
	prepare := w.prepareRead
	if a.Write {
		prepare = w.prepareWrite
	}
	perform := prepare(&a)
	// A write that the kill interrupts may still take effect, so the checker must know of it.
	if a.Write {
		if err := w.events.Encode(event{Access: &a}); err != nil {
			return err
		}
	}
	a.Call = ticks.Add(1)
	err := perform()
	a.Return = ticks.Add(1)
	if err != nil {
		return err
	}
	return w.events.Encode(event{Access: &a})
}

func (w *worker) prepareWrite(a *access) (perform func() error) {
	i, value := w.rand.IntN(registers), 1+w.rand.IntN(math.MaxInt32/2)
	key, encoded := registerKey(i), []byte(strconv.Itoa(value))
	a.Mask = 1 << i
	switch w.rand.IntN(9) {
	case 0:
		return func() error { return w.db.Delete(key) }
	case 3:
		a.Adds, a.Values[i] = true, 1+w.rand.IntN(maxDelta)
		return func() error {
			sum, err := w.db.Add(key, int64(a.Values[i]))
			a.Sums[i] = int(sum)
			return err
		}
	case 4, 5:
		return w.prepareTransaction(a)
	case 1, 2:
		a.Values[i] = value
		return func() error { return w.db.Put(key, encoded) }
	}
	batch := sift.Batch{NoSync: w.rand.IntN(2) == 0}
	written := 1 + w.rand.IntN(allRegisters)
	a.Mask = written
	if w.rand.IntN(4) == 0 {
		batch.DeleteRange(sift.Prefix([]byte(registerPrefix)))
		a.Mask = allRegisters
	}
	for i := range registers {
		if written&(1<<i) != 0 {
			a.Values[i] = value
			batch.Put(registerKey(i), encoded)
		}
	}
	return func() error { return w.db.Apply(&batch) }
}

// prepareTransaction adds to every register, from a scan. Such transactions form chains, in which
// each reads what the last has not yet synced.
func (w *worker) prepareTransaction(a *access) (perform func() error) {
	a.Adds, a.Mask = true, allRegisters
	for i := range a.Values {
		a.Values[i] = 1 + w.rand.IntN(maxDelta)
	}
	noSync := w.rand.IntN(4) == 0
	return w.transact(func(txn *sift.Txn) (err error) {
		txn.NoSync = noSync
		a.Sums, err = scanRegisters(txn)
		for i := 0; i < registers && err == nil; i++ {
			a.Sums[i] += a.Values[i]
			err = txn.Put(registerKey(i), []byte(strconv.Itoa(a.Sums[i])))
		}
		return err
	})
}

// transact runs body through either Update or Begin.
func (w *worker) transact(body func(*sift.Txn) error) (perform func() error) {
	if w.rand.IntN(2) == 0 {
		return func() error { return w.db.Update(context.Background(), body) }
	}
	return func() error {
		for {
			txn, err := w.db.Begin(context.Background())
			if err == nil {
				err = body(txn)
			}
			if err != nil {
				return err
			}
			if err = txn.Commit(); !errors.Is(err, sift.ErrConflict) {
				return err
			}
		}
	}
}

func (w *worker) prepareRead(a *access) (perform func() error) {
	a.Mask = allRegisters
	switch w.rand.IntN(7) {
	case 2:
		return w.transact(func(txn *sift.Txn) (err error) { a.Values, err = scanRegisters(txn); return err })
	case 0:
		return func() (err error) { a.Values, err = scanRegisters(w.db); return err }
	case 1:
		return func() (err error) { a.Values, err = getRegisters(w.db); return err }
	}
	i := w.rand.IntN(registers)
	a.Mask = 1 << i
	return func() (err error) { a.Values[i], err = number(w.db, registerKey(i), 0); return err }
}

func getRegisters(db *sift.DB) (values registerValues, err error) {
	var keys [][]byte
	for i := range registers {
		keys = append(keys, registerKey(i))
	}
	encoded, err := db.GetMany(keys)
	for i := 0; i < len(encoded) && err == nil; i++ {
		if encoded[i] != nil {
			values[i], err = strconv.Atoi(string(encoded[i]))
		}
	}
	return values, err
}

func scanRegisters(v view) (values registerValues, err error) {
	for e, err := range v.Scan(sift.Prefix([]byte(registerPrefix))) {
		if err == nil {
			values[e.Key[len(registerPrefix)]-'0'], err = strconv.Atoi(string(e.Value))
		}
		if err != nil {
			return values, err
		}
	}
	return values, nil
}

// apply returns the state after a, and whether a is possible in the given state.
func (a access) apply(state registerValues) (after registerValues, possible bool) {
	after = state
	for i := range registers {
		switch {
		case a.Mask&(1<<i) == 0:
		case !a.Adds:
			after[i] = a.Values[i]
		default:
			if after[i] += a.Values[i]; a.Return != 0 && after[i] != a.Sums[i] {
				return state, false
			}
		}
	}
	return after, a.Write || after == state
}

var errNotLinearizable = errors.New("the registers' history is not linearizable")

// checkLinearizable checks a child's accesses, from the registers that it started with to
// those that it left. It returns how many there were.
func checkLinearizable(initial registerValues, reported []access, final registerValues) (int, error) {
	const afterTheKill = math.MaxInt64 - 2
	history := []porcupine.Operation{
		{Input: access{Mask: allRegisters, Values: final}, Call: afterTheKill, Return: afterTheKill + 1},
	}
	unfinished := map[int64]access{}
	for _, a := range reported {
		if a.Return == 0 {
			unfinished[a.ID] = a
			continue
		}
		delete(unfinished, a.ID)
		history = append(history, porcupine.Operation{Input: a, Call: a.Call, Return: a.Return})
	}
	for _, a := range unfinished { // placed after the last read, it never happened
		history = append(history, porcupine.Operation{Input: a, Call: a.ID, Return: afterTheKill + 2})
	}
	model := porcupine.Model{
		Init: func() any { return initial },
		Step: func(state, input, _ any) (bool, any) {
			after, possible := input.(access).apply(state.(registerValues))
			return possible, after
		},
	}
	switch porcupine.CheckOperationsTimeout(model, history, checkTimeout) {
	case porcupine.Illegal:
		return 0, fmt.Errorf("%w: %d operations from %v to %v", errNotLinearizable, len(history), initial, final)
	case porcupine.Unknown:
		return 0, fmt.Errorf("the checker gave up on %d operations", len(history))
	}
	return len(history), nil
}
