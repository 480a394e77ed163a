package workload

import (
	"bytes"
	"errors"
	"fmt"
	"math"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
)

// ErrWrongAnswer reports that an engine returned something other than what it was given.
var ErrWrongAnswer = errors.New("wrong answer")

// anyVersion accepts every version of a value, for keys that another goroutine writes.
const anyVersion = dataset.Version(dataset.Versions)

// A Worker is one goroutine's client. Its methods check every byte that they read,
// and allocate nothing of their own.
type Worker struct {
	Rand   dataset.Rand
	index  int // among count workers
	count  int
	client engine.Client
	data   *dataset.Set

	keys, rowKeys *dataset.KeyMaker
	value         []byte
	batch         batch

	// What the read in progress should see, and what it has seen.
	id      dataset.ID
	version dataset.Version
	rows    rowCheck
	seen    int
	wrong   error

	// Bound once, as a method value made in a timed loop would allocate.
	onValue   func(value []byte)
	onFetched func(value []byte)
	onIndexed func(i int, value []byte)
	onRow     func(key, value []byte)

	_ [64]byte // keeps the next worker out of this one's last cache line
}

// rowCheck follows a scan through the ranks.
type rowCheck struct {
	next, step int
	rounds     int // of inserted keys that may appear among the loaded ones
	// deleted reports the ranks that must not appear. It may be nil.
	deleted func(rank int) bool
}

// batch holds the keys and values of one call.
type batch struct {
	ids          []dataset.ID
	keys, values [][]byte
	arena        []byte
}

// NewWorker returns a worker whose random choices follow from seed.
func NewWorker(client engine.Client, data *dataset.Set, seed uint64) *Worker {
	w := &Worker{
		Rand: dataset.NewRand(seed), count: 1, client: client, data: data,
		keys: data.NewKeyMaker(), rowKeys: data.NewKeyMaker(),
	}
	w.onValue, w.onFetched, w.onIndexed, w.onRow = w.checkValue, w.keepValue, w.checkIndexed, w.checkRow
	return w
}

func (w *Worker) randomRank() int { return w.Rand.Below(w.data.Keys) }

func (w *Worker) checkValue(value []byte) {
	w.seen++
	if w.version != anyVersion && w.data.IsValue(value, w.id, w.version) {
		return
	}
	for v := dataset.Version(0); w.version == anyVersion && v < dataset.Versions; v++ {
		if w.data.IsValue(value, w.id, v) {
			return
		}
	}
	w.wrong = fmt.Errorf("%w: key %q has the value %.40q", ErrWrongAnswer, w.rowKeys.Key(w.id), value)
}

func (w *Worker) checkIndexed(i int, value []byte) {
	w.id = w.batch.ids[i]
	w.checkValue(value)
}

func (w *Worker) checkRow(key, value []byte) {
	r := &w.rows
	for r.deleted != nil && r.deleted(r.next) {
		r.next += r.step
	}
	if w.id = w.data.Loaded(r.next); bytes.Equal(key, w.rowKeys.Key(w.id)) {
		r.next += r.step
		w.checkValue(value)
		return
	}
	for i := range 2 * r.rounds {
		if w.id = w.data.Inserted(r.next-i%2, i/2); bytes.Equal(key, w.rowKeys.Key(w.id)) {
			w.checkValue(value)
			return
		}
	}
	if w.wrong == nil {
		w.wrong = fmt.Errorf("%w: a scan gave key %q in place of rank %d", ErrWrongAnswer, key, r.next)
	}
}

// verdict ends a read that should have seen want values.
func (w *Worker) verdict(err error, want int) error {
	seen := w.seen
	w.seen = 0
	switch {
	case err != nil:
		return err
	case w.wrong != nil:
		return w.wrong
	case seen != want:
		return fmt.Errorf("%w: %d values, want %d", ErrWrongAnswer, seen, want)
	}
	return nil
}

// Get reads a key, which must have the given version.
func (w *Worker) Get(id dataset.ID, v dataset.Version) error {
	w.id, w.version = id, v
	return w.verdict(w.client.Get(w.keys.Key(id), w.onValue), 1)
}

// fetch reads a key for a caller that checks the value itself, before the next call.
func (w *Worker) fetch(id dataset.ID) (value []byte, found bool, err error) {
	w.value = w.value[:0]
	err = w.client.Get(w.keys.Key(id), w.onFetched)
	found, w.seen = w.seen > 0, 0
	return w.value, found, err
}

func (w *Worker) keepValue(value []byte) {
	w.seen++
	w.value = append(w.value, value...)
}

// GetAbsent reads a random key that was never written.
func (w *Worker) GetAbsent() error {
	w.id = w.data.Absent(&w.Rand)
	return w.verdict(w.client.Get(w.keys.Key(w.id), w.onValue), 0)
}

// scan runs q, which must give want rows, starting at a rank.
func (w *Worker) scan(q engine.Query, rank, want int) error {
	w.rows.next, w.rows.step, w.version = rank, 1, 0
	if q.Reverse {
		w.rows.step = -1
	}
	return w.verdict(w.client.Scan(q, w.onRow), want)
}

// seek scans rows from a random key that has at least that many on either side.
func (w *Worker) seek(rows int, reverse bool) error {
	rows = min(rows, w.data.Keys)
	rank := w.Rand.Below(w.data.Keys - rows + 1)
	if reverse {
		rank += rows - 1
	}
	return w.scan(engine.Query{From: w.keys.Key(w.data.Loaded(rank)), Limit: rows, Reverse: reverse}, rank, rows)
}

func (w *Worker) scanAll(reverse bool) error {
	first := 0
	if reverse {
		first = w.data.Keys - 1
	}
	return w.scan(engine.Query{Limit: math.MaxInt, Reverse: reverse}, first, w.data.Keys)
}

// entry returns a key and its value, which the next call overwrites.
func (w *Worker) entry(id dataset.ID, v dataset.Version) (key, value []byte) {
	w.value = w.data.AppendValue(w.value[:0], id, v)
	return w.keys.Key(id), w.value
}

func (w *Worker) put(id dataset.ID, v dataset.Version) error {
	return w.client.Put(w.entry(id, v))
}

// loadedID returns the i-th key in the order of loading.
func (w *Worker) loadedID(i int) dataset.ID { return w.data.Loaded(w.data.LoadOrder(i)) }

func (b *batch) reset() {
	b.ids, b.keys, b.values, b.arena = b.ids[:0], b.keys[:0], b.values[:0], b.arena[:0]
}

func (w *Worker) addKey(id dataset.ID) {
	b, start := &w.batch, len(w.batch.arena)
	b.arena = append(b.arena, w.keys.Key(id)...)
	b.ids, b.keys = append(b.ids, id), append(b.keys, b.arena[start:])
}

func (w *Worker) addEntry(id dataset.ID, v dataset.Version) {
	w.addKey(id)
	b, start := &w.batch, len(w.batch.arena)
	b.arena = w.data.AppendValue(b.arena, id, v)
	b.values = append(b.values, b.arena[start:])
}

// batchSize is 1,000 entries, or fewer if they would pass 4 MiB.
func (w *Worker) batchSize() int { return max(1, min(1000, (4<<20)/max(1, w.data.ValueBytes))) }

// Load writes in batches the keys from one place to another in the order of loading.
func (w *Worker) Load(from, to int) error {
	for from < to {
		w.batch.reset()
		for end := min(to, from+w.batchSize()); from < end; from++ {
			w.addEntry(w.loadedID(from), 0)
		}
		if err := w.client.PutBatch(w.batch.keys, w.batch.values); err != nil {
			return err
		}
	}
	return nil
}

// GetLoaded reads a random one of the first n keys in the order of loading.
func (w *Worker) GetLoaded(n int) error { return w.Get(w.loadedID(w.Rand.Below(n)), 0) }

// readBack checks an even sample of the first n keys in the order of loading.
func (w *Worker) readBack(n int) error {
	for i := n - 1; i >= 0; i -= 1 + n/2000 {
		if err := w.Get(w.loadedID(i), 0); err != nil {
			return err
		}
	}
	return nil
}
