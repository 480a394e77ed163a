package workload

import (
	"fmt"
	"sync/atomic"

	"github.com/siftkv/sift/bench/internal/dataset"
)

// passes is one writer's way through the keys, again and again, each time in a new order
// and with the next version. The first pass is the load. From the count of puts alone,
// another goroutine can tell which version a key must have.
type passes struct {
	data *dataset.Set
	_    [64]byte // keeps the count, which every put changes, in a cache line of its own
	done atomic.Int64
	_    [64]byte
}

func newPasses(data *dataset.Set, done int) *passes {
	p := &passes{data: data}
	p.done.Store(int64(done))
	return p
}

// position returns the pass of the next put, and its place in that pass.
func (p *passes) position() (pass, place int) {
	n := int(p.done.Load())
	return n / p.data.Keys, n % p.data.Keys
}

func (p *passes) key(pass, place int) dataset.ID {
	if pass == 0 {
		return p.data.Loaded(p.data.LoadOrder(place))
	}
	return p.data.Loaded(dataset.Shuffle(place, p.data.Keys, uint64(pass)))
}

func versionOf(pass int) dataset.Version { return dataset.Version(pass % dataset.Versions) }

// put is the writer's operation.
func (p *passes) put(w *Worker, _ int) error {
	pass, place := p.position()
	err := w.put(p.key(pass, place), versionOf(pass))
	p.done.Add(1)
	return err
}

// get reads a random key that has been written. It must have the last version that was
// acknowledged before the get, or one that was put while it ran.
func (p *passes) get(w *Worker, _ int) error {
	pass, next := p.position()
	place := w.randomRank()
	if pass == 0 {
		place = w.Rand.Below(next)
	}
	id, oldest := p.key(pass, place), pass
	if place >= next {
		oldest--
	}
	value, found, err := w.fetch(id)
	if err != nil || !found && oldest < 0 {
		return err
	}
	newest, next := p.position()
	if newest == pass && place > next {
		newest--
	}
	for pass := max(0, oldest); found && pass <= newest; pass++ {
		if p.data.IsValue(value, id, versionOf(pass)) {
			return nil
		}
	}
	return fmt.Errorf("%w: key %q has the value %.40q, and not that of passes %d to %d", ErrWrongAnswer, w.keys.Key(id), value, oldest, newest)
}

// readBack checks a sample of the keys.
func (p *passes) readBack(w *Worker) (err error) {
	for i := 0; i < min(2000, p.data.Keys) && err == nil; i++ {
		err = p.get(w, i)
	}
	return err
}
