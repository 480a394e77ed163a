package workload

import (
	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
)

const (
	mixedWorkers = 2
	// trackedItems is how many of the most popular keys have their versions tracked.
	// A table of them all would cost a cache miss an operation.
	trackedItems = 1 << 16
)

// A mix is a YCSB workload: the percentage of each operation, the rest being gets.
type mix struct {
	updates, readModifyWrites, inserts, scans int
	latest                                    bool // gets favour new keys
}

// A mixer is one worker's part in a mix. Each key has a single writer, so a worker
// knows the exact version of its own keys. Another's may have any.
type mixer struct {
	versions [trackedItems / mixedWorkers]dataset.Version
	inserted int
	_        [64]byte
}

func (m mix) run(s *session, row string) error {
	if err := s.openLoaded(s.defaults(), true); err != nil {
		return err
	}
	mixers, zipf := new([mixedWorkers]mixer), dataset.NewZipf(s.data.Keys/mixedWorkers*mixedWorkers)
	op := func(w *Worker, _ int) error { return m.step(w, &mixers[w.index], zipf.Draw(&w.Rand)) }
	l := loop{workers: mixedWorkers, box: s.Time}
	path, err := s.bestPath(s.store, l, getZipf(s.data), m.scans == 0)
	if err != nil {
		return err
	}
	t, err := s.measure(s.store, path, l, op)
	if err != nil {
		return err
	}
	sample := t.rate(1)
	sample.Path = path
	s.report(row, sample)
	return nil
}

func (m mix) step(w *Worker, state *mixer, item int) error {
	choice := w.Rand.Below(100)
	if choice < m.updates+m.readModifyWrites {
		return state.update(w, item-item%mixedWorkers+w.index, choice >= m.updates)
	}
	choice -= m.updates + m.readModifyWrites
	switch keys := w.data.Keys; {
	case choice < m.inserts:
		state.inserted++
		return w.put(w.insertedID(state.inserted-1), 0)
	case choice < m.inserts+m.scans:
		rows := 1 + w.Rand.Below(100)
		rank := min(scatter(item, keys), keys-rows)
		w.rows.rounds = dataset.InsertRounds
		return w.scan(engine.Query{From: w.keys.Key(w.data.Loaded(rank)), Limit: rows}, rank, rows)
	case m.latest && item < state.inserted:
		return w.Get(w.insertedID(state.inserted-1-item), 0)
	case m.latest:
		return w.Get(w.loadedID(keys-1-(item-state.inserted)), 0)
	default:
		return w.Get(w.data.Loaded(scatter(item, keys)), state.version(w, item))
	}
}

func (m *mixer) version(w *Worker, item int) dataset.Version {
	if item >= trackedItems || item%mixedWorkers != w.index {
		return anyVersion
	}
	return m.versions[item/mixedWorkers]
}

func (m *mixer) update(w *Worker, item int, readFirst bool) error {
	id, old := w.data.Loaded(scatter(item, w.data.Keys)), m.version(w, item)
	if readFirst {
		if err := w.Get(id, old); err != nil {
			return err
		}
	}
	if old != anyVersion {
		m.versions[item/mixedWorkers] = old.Next()
	}
	return w.put(id, old.Next())
}

// insertedID returns the i-th key that this worker inserts.
func (w *Worker) insertedID(i int) dataset.ID {
	n, keys := i*w.count+w.index, w.data.Keys
	return w.data.Inserted(dataset.Shuffle(n%keys, keys, 2), n/keys%dataset.InsertRounds)
}

// visit returns the key of the n-th visit in endless passes over the store, and the
// version that it has if every earlier visit overwrote its key.
func (w *Worker) visit(n int) (dataset.ID, dataset.Version) {
	keys := w.data.Keys &^ 1 // so that a pair of visits never spans two passes
	return w.data.Loaded(scatter(n%keys, keys)), dataset.Version(n / keys % dataset.Versions)
}

// overwrite times an operation that visits the keys of a copy of the loaded store.
func (s *session) overwrite(row string, c engine.Config, op operation) error {
	if err := s.openLoaded(c, true); err != nil {
		return err
	}
	t, err := s.measure(s.store, engine.PlainGet, loop{box: s.Time}, op)
	if err != nil {
		return err
	}
	s.report(row, t.rate(1))
	w := s.worker()
	id, old := w.visit(0)
	if s.data.Keys/2 > t.operations() { // the first key was visited just once
		return w.Get(id, old.Next())
	}
	return nil
}

func transactions(s *session, row string) error {
	c := s.defaults()
	c.Transactions = true
	return s.overwrite(row, c, func(w *Worker, i int) error {
		w.batch.reset()
		for n := 2 * i; n < 2*i+2; n++ {
			id, old := w.visit(n)
			w.addEntry(id, old.Next())
			w.version = old
		}
		return w.verdict(w.client.Update(w.batch.keys, w.batch.values, w.onIndexed), 2)
	})
}

func snapshots(s *session, row string) error {
	var overwrite func() error
	return s.overwrite(row, s.defaults(), func(w *Worker, i int) error {
		if overwrite == nil {
			overwrite = func() error { return w.put(w.id, w.version.Next()) }
		}
		w.id, w.version = w.visit(i)
		return w.verdict(w.client.GetFromSnapshot(w.keys.Key(w.id), overwrite, w.onValue), 1)
	})
}
