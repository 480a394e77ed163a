package workload

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/siftkv/sift/bench/internal/engine"
)

const (
	contenders      = 64
	largeBatchBytes = 64 << 20
)

// openFor opens an empty store, and returns a worker and its client, which must be a T.
func openFor[T any](s *session, c engine.Config) (w *Worker, client T, err error) {
	if err := s.openEmpty(c); err != nil {
		return nil, client, err
	}
	w = s.worker()
	client, ok := w.client.(T)
	if !ok {
		err = errors.ErrUnsupported
	}
	return w, client, err
}

func (s *session) contendedConfig() engine.Config {
	c := s.defaults()
	c.Sync, c.Writers = true, contenders
	return c
}

func wantSum(counter engine.Counter, key []byte, want int64) error {
	sum, err := counter.Sum(key)
	if err == nil && sum != want {
		err = fmt.Errorf("%w: key %q counts %d, want %d", ErrWrongAnswer, key, sum, want)
	}
	return err
}

func addToOneKey(s *session, row string) error {
	c := s.contendedConfig()
	c.Counters = true
	_, counter, err := openFor[engine.Counter](s, c)
	if err != nil {
		return err
	}
	key := []byte("counter")
	var sums [contenders]int64 // the last that each worker saw
	t, err := s.measure(s.store, engine.PlainGet, loop{workers: contenders, box: s.Time, slow: true}, func(w *Worker, _ int) error {
		sum, err := w.client.(engine.Counter).Add(key, 1)
		if sum != 0 && sum <= sums[w.index] {
			return fmt.Errorf("%w: the sum went from %d to %d", ErrWrongAnswer, sums[w.index], sum)
		}
		sums[w.index] = sum
		return err
	})
	if err != nil {
		return err
	}
	s.report(row, t.rate(1))
	return wantSum(counter, key, int64(t.operations()))
}

// addToManyKeys reads the key back after one add in ten.
func addToManyKeys(s *session, row string) error {
	c := s.defaults()
	c.Counters = true
	_, counter, err := openFor[engine.Counter](s, c)
	if err != nil {
		return err
	}
	sums := make([]int32, s.data.Keys)
	t, err := s.measure(s.store, engine.PlainGet, loop{box: 2 * s.Time}, func(w *Worker, i int) error {
		rank := w.randomRank()
		key := w.keys.Key(w.data.Loaded(rank))
		sums[rank]++
		sum, err := counter.Add(key, 1)
		switch want := int64(sums[rank]); {
		case sum != 0 && sum != want:
			return fmt.Errorf("%w: key %q has the sum %d, want %d", ErrWrongAnswer, key, sum, want)
		case err == nil && i%10 == 0:
			return wantSum(counter, key, want)
		}
		return err
	})
	if err == nil {
		s.report(row, t.rate(1))
	}
	return err
}

// sequencedRows runs transactions that each take a number from one sequence, and write
// the rows of that number.
func sequencedRows(s *session, row string) error {
	const rowsEach = 3
	w, transactor, err := openFor[engine.Transactor](s, s.contendedConfig())
	if err != nil {
		return err
	}
	key := []byte("sequence")
	taken := func(tx engine.Tx) (int, error) {
		value, err := tx.Get(key)
		if value == nil {
			return 0, err
		}
		return int(binary.BigEndian.Uint64(value)), err
	}
	l := loop{workers: contenders, limit: max(1, s.data.Keys/rowsEach/contenders), box: s.Time, slow: true}
	t, err := s.measure(s.store, engine.PlainGet, l, func(w *Worker, _ int) error {
		return w.client.(engine.Transactor).Transact(func(tx engine.Tx) error {
			n, err := taken(tx)
			w.value = binary.BigEndian.AppendUint64(w.value[:0], uint64(n+1))
			err = errors.Join(err, tx.Put(key, w.value))
			w.batch.reset()
			for i := range rowsEach {
				w.addEntry(w.data.Loaded(n*rowsEach+i), 0)
				err = errors.Join(err, tx.Put(w.batch.keys[i], w.batch.values[i]))
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	s.report(row, t.rate(1))
	err = transactor.Transact(func(tx engine.Tx) error {
		n, err := taken(tx)
		if err == nil && n != t.operations() {
			err = fmt.Errorf("%w: the sequence is at %d after %d transactions", ErrWrongAnswer, n, t.operations())
		}
		return err
	})
	for rank := 0; rank < rowsEach*t.operations() && err == nil; rank++ {
		err = w.Get(s.data.Loaded(rank), 0)
	}
	return err
}

// largeBatch times one get too, as an engine may leave work for the first reader.
func largeBatch(sorted bool) runner {
	return func(s *session, row string) error {
		_, batcher, err := openFor[engine.LargeBatcher](s, s.defaults())
		if err != nil {
			return err
		}
		data := *s.data
		data.Sequential = sorted
		w := NewWorker(s.store.NewClient(engine.PlainGet), &data, 0)
		n := min(data.Keys, max(1, int(largeBatchBytes/w.entryBytes())))
		for i := range n {
			w.addEntry(w.loadedID(i), 0)
		}
		t, err := timed(func() (timing, error) {
			return timing{done: []int{n}}, errors.Join(batcher.PutLargeBatch(w.batch.keys, w.batch.values), w.GetLoaded(n))
		})
		if err != nil {
			return err
		}
		s.report(row, t.rate(1))
		return w.readBack(n)
	}
}

// encrypted reports a fill, gets and a scan, and for sift their share of a plain store's speed.
func encrypted(s *session, name string) error {
	if !s.engine.Encrypts {
		return errors.ErrUnsupported
	}
	sealed, err := s.fillGetAndScan(true)
	if err != nil {
		return err
	}
	rows := []string{"fill", "get", "scan"}
	for _, row := range rows {
		s.report(name+"/"+row, sealed[row])
	}
	if s.Engine != engine.Sift {
		return nil
	}
	plain, err := s.fillGetAndScan(false)
	if err != nil {
		return err
	}
	for _, row := range rows {
		s.report(name+"/"+row+"-share", Sample{Value: sealed[row].Value / plain[row].Value})
	}
	return nil
}

// fillGetAndScan uses stores of its own, as the loaded one is plain, and returns samples by row.
func (s *session) fillGetAndScan(encrypt bool) (map[string]Sample, error) {
	samples := map[string]Sample{}
	own := &session{Job: s.Job, engine: s.engine, data: s.data, encrypt: encrypt, emit: func(s Sample) { samples[s.Row] = s }}
	own.Dir = filepath.Join(s.Dir, "own")
	err := steps(
		s.discard,
		func() error { return os.RemoveAll(own.Dir) },
		func() error { return os.Mkdir(own.Dir, 0o755) },
		func() error { return fill(own, "fill") },
		func() error { return reading{op: getUniform, point: true}.run(own, "get") },
		func() error { return fullScan(false)(own, "scan") },
	)
	return samples, errors.Join(err, own.close(), os.RemoveAll(own.Dir))
}
