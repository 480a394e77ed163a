package workload

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
)

func tinyData(t *testing.T) *dataset.Set {
	t.Helper()
	data, err := dataset.New(dataset.Spec{Keys: 100, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half})
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// siftWorker returns a worker on an empty store.
func siftWorker(t *testing.T, data *dataset.Set) *Worker {
	t.Helper()
	sift, err := engine.Named(engine.Sift)
	if err != nil {
		t.Fatal(err)
	}
	store, err := sift.Open(t.TempDir(), engine.DefaultConfig())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return NewWorker(store.NewClient(engine.PlainGet), data, 1)
}

// A benchmark that accepted any of these stores could be won by being wrong.
func TestWrongAnswersAreCaught(t *testing.T) {
	data := tinyData(t)
	id := data.Loaded(99)
	get := func(w *Worker) error { return w.Get(id, 0) }
	scan := func(w *Worker) error { return w.scanAll(false) }
	remove := func(id dataset.ID) func(*Worker) error {
		return func(w *Worker) error { return w.client.Delete(w.keys.Key(id)) }
	}
	otherVersion := func(w *Worker) error { return w.put(id, 1) }
	for name, test := range map[string]struct{ spoil, read func(*Worker) error }{
		"get of a lost key":       {remove(id), get},
		"get of another version":  {otherVersion, get},
		"scan that ends early":    {remove(id), scan},
		"scan that skips a key":   {remove(data.Loaded(50)), func(w *Worker) error { return w.seek(99, true) }},
		"scan of another version": {otherVersion, scan},
		"scan with an extra key":  {func(w *Worker) error { return w.put(data.Inserted(5, 0), 0) }, scan},
		"any version of no value": {
			func(w *Worker) error { return w.client.Put(w.keys.Key(id), bytes.Repeat([]byte{1}, 100)) },
			func(w *Worker) error { return w.Get(id, anyVersion) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := siftWorker(t, data)
			if err := errors.Join(w.Load(0, data.Keys), test.read(w), test.spoil(w)); err != nil {
				t.Fatal(err)
			}
			if err := test.read(w); !errors.Is(err, ErrWrongAnswer) {
				t.Errorf("got %v, want a wrong answer", err)
			}
		})
	}
}

func TestReaderKnowsTheVersionFromTheCountOfPuts(t *testing.T) {
	data := tinyData(t)
	w, p := siftWorker(t, data), newPasses(data, 0)
	for i := range 5 * data.Keys {
		if err := errors.Join(p.get(w, i), p.put(w, i)); err != nil {
			t.Fatalf("after %d puts: %v", i, err)
		}
	}
	p.done.Add(int64(data.Keys / 2)) // as if the store had lost these
	if err := p.readBack(w); !errors.Is(err, ErrWrongAnswer) {
		t.Errorf("stale values: got %v, want a wrong answer", err)
	}
}

func TestScheduleRestsBetweenBursts(t *testing.T) {
	s := schedule{rate: 50_000, burst: 4 * time.Second, pause: time.Second}
	for i, want := range map[int]time.Duration{49: 0, 50: tick, 199_999: 4*time.Second - tick, 200_000: 5 * time.Second} {
		if got := s.due(i); got != want {
			t.Errorf("put %d is due at %v, want %v", i, got, want)
		}
	}
}

func TestModelCatchesWritesThatAreLostOrComeBack(t *testing.T) {
	data := tinyData(t)
	w, m := siftWorker(t, data), newModel(data)
	err := errors.Join(w.Load(0, data.Keys), m.prepare(w))
	for i := 0; i < 500 && err == nil; i++ {
		rank := w.Rand.Below(data.Keys - 5)
		err = errors.Join(m.write(w, rank), m.get(w, rank), m.writeBatch(w, rank, rank+5), m.scan(w, rank))
	}
	if err != nil {
		t.Fatal(err)
	}
	for rank := range data.Keys - modelScanRanks {
		m.marks[rank].Add(2) // a write that the store never got
		if writes := m.marks[rank].Load() / 2; isDeleted(rank, writes) && isDeleted(rank, writes-1) {
			continue
		}
		for _, read := range []func(*Worker, int) error{m.get, m.scan} {
			if w.wrong = nil; !errors.Is(read(w, rank), ErrWrongAnswer) {
				t.Errorf("rank %d: a lost write was not noticed", rank)
			}
		}
	}
}
