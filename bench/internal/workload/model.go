package workload

import (
	"bytes"
	"fmt"
	"sync/atomic"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
)

const (
	modelScanRows = 20
	// modelScanRanks is how many ranks are sure to hold that many live keys.
	modelScanRanks = 64
)

// A model lets one goroutine put and delete any key while another checks what it reads.
// It counts each key's writes, and the count decides what the key holds.
type model struct {
	data *dataset.Set
	// marks has, for each rank, the number of writes begun plus the number acknowledged.
	marks []atomic.Uint32
}

func newModel(data *dataset.Set) *model { return &model{data, make([]atomic.Uint32, data.Keys)} }

// isDeleted makes one write in ten a delete, so that the live size is steady.
func isDeleted(rank int, writes uint32) bool {
	r := dataset.NewRand(uint64(rank)<<32 | uint64(writes))
	return r.Below(10) == 0
}

// prepare turns the loaded store into the state after no writes.
func (m *model) prepare(w *Worker) (err error) {
	for rank := 0; rank < m.data.Keys && err == nil; rank++ {
		if isDeleted(rank, 0) {
			err = w.client.Delete(w.keys.Key(m.data.Loaded(rank)))
		}
	}
	return err
}

// write makes a key's next write.
func (m *model) write(w *Worker, rank int) error {
	writes := (m.marks[rank].Add(1) + 1) / 2
	defer m.marks[rank].Add(1)
	if isDeleted(rank, writes) {
		return w.client.Delete(w.keys.Key(m.data.Loaded(rank)))
	}
	return w.put(m.data.Loaded(rank), versionOf(int(writes)))
}

// writeBatch makes the next writes of neighbouring keys: the puts in a batch, after the deletes.
func (m *model) writeBatch(w *Worker, from, to int) error {
	w.batch.reset()
	for rank := from; rank < to; rank++ {
		writes := m.marks[rank].Load()/2 + 1
		if !isDeleted(rank, writes) {
			m.marks[rank].Add(1)
			defer m.marks[rank].Add(1)
			w.addEntry(m.data.Loaded(rank), versionOf(int(writes)))
		} else if err := m.write(w, rank); err != nil {
			return err
		}
	}
	return w.client.PutBatch(w.batch.keys, w.batch.values)
}

// check accepts what a key has held at any time since it had the given mark.
func (m *model) check(rank int, mark uint32, value []byte, found bool) error {
	for writes := mark / 2; writes <= (m.marks[rank].Load()+1)/2; writes++ {
		if isDeleted(rank, writes) != found && (!found || m.data.IsValue(value, m.data.Loaded(rank), versionOf(int(writes)))) {
			return nil
		}
	}
	return fmt.Errorf("%w: after %d writes, rank %d has the value %.40q (found: %t)", ErrWrongAnswer, mark/2, rank, value, found)
}

func (m *model) get(w *Worker, rank int) error {
	mark := m.marks[rank].Load()
	value, found, err := w.fetch(m.data.Loaded(rank))
	if err != nil {
		return err
	}
	return m.check(rank, mark, value, found)
}

// scan reads rows from about a rank, and checks the keys that it passes over too.
func (m *model) scan(w *Worker, from int) error {
	from = min(from, m.data.Keys-modelScanRanks)
	var marks [modelScanRanks]uint32
	for i := range marks {
		marks[i] = m.marks[from+i].Load()
	}
	next := 0
	err := w.client.Scan(engine.Query{From: w.keys.Key(m.data.Loaded(from)), Limit: modelScanRows}, func(key, value []byte) {
		w.seen++
		for found := false; !found && w.wrong == nil; next++ {
			if next == len(marks) {
				w.wrong = fmt.Errorf("%w: a scan from rank %d gave key %q", ErrWrongAnswer, from, key)
				return
			}
			found = bytes.Equal(key, w.rowKeys.Key(m.data.Loaded(from+next)))
			w.wrong = m.check(from+next, marks[next], value, found)
		}
	})
	return w.verdict(err, modelScanRows)
}
