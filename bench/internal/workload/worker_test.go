package workload

import (
	"bytes"
	"errors"
	"testing"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
)

// A benchmark that accepted any of these stores could be won by being wrong.
func TestWrongAnswersAreCaught(t *testing.T) {
	data, err := dataset.New(dataset.Spec{Keys: 100, KeyShape: dataset.Random, ValueBytes: 100, ValueKind: dataset.Half})
	if err != nil {
		t.Fatal(err)
	}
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
			sift, err := engine.Named(engine.Sift)
			if err != nil {
				t.Fatal(err)
			}
			store, err := sift.Open(t.TempDir(), engine.DefaultConfig())
			if err != nil {
				t.Fatal(err)
			}
			defer store.Close()
			w := NewWorker(store.NewClient(engine.PlainGet), data, 1)
			if err := errors.Join(w.Load(0, data.Keys), test.read(w), test.spoil(w)); err != nil {
				t.Fatal(err)
			}
			if err := test.read(w); !errors.Is(err, ErrWrongAnswer) {
				t.Errorf("got %v, want a wrong answer", err)
			}
		})
	}
}
