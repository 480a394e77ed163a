package txn

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/engine/write"
)

// counter is what Add needs of a key's record. Its zero value stands for none.
type counter struct {
	value   int64
	expires base.Time
	err     error
}

func (c *counter) read(r *base.Record) {
	*c = counter{expires: r.Expires}
	var err error
	if c.value, err = strconv.ParseInt(string(r.Value), 10, 64); err != nil {
		c.err = errNotCounter
	}
}

var errNotCounter = fmt.Errorf("%w: the value to add to is not a decimal integer of 64 bits", base.ErrInvalid)

// add appends the write of the sum to b.
func (c *counter) add(b *batch.Batch, key []byte, delta int64) (sum int64, err error) {
	if c.err != nil {
		return 0, c.err
	}
	if delta > 0 && c.value > math.MaxInt64-delta || delta < 0 && c.value < math.MinInt64-delta {
		return 0, fmt.Errorf("%w: adding %d would overflow 64 bits", base.ErrInvalid, delta)
	}
	var digits [20]byte
	r := base.Record{Kind: base.KindValue, Key: key, Value: strconv.AppendInt(digits[:0], c.value+delta, 10), Expires: c.expires}
	if c.expires != 0 {
		r.Kind = base.KindExpiring
	}
	if err := b.Add(&r); err != nil {
		return 0, err
	}
	return c.value + delta, nil
}

// Add reads key's counter and writes the sum.
func (t *Txn) Add(key []byte, delta int64) (int64, error) {
	b, err := t.Batch()
	if err != nil {
		return 0, err
	}
	var c counter
	if err := unlessAbsent(t.Reader.Get(key, c.read)); err != nil {
		return 0, err
	}
	return c.add(b, key, delta)
}

// Add is a transaction of one Txn.Add that as a rule needs no snapshot and meets no conflict,
// since it works out the sum as it takes its place in the queue.
func (m *Manager) Add(key []byte, delta int64, noSync bool) (sum int64, err error) {
	a := additions.Get().(*addition)
	a.manager, a.key, a.delta, a.write.Sync = m, key, delta, !noSync
	if err = a.try(); errors.Is(err, write.ErrStale) && m.pipeline.Drain() == nil {
		err = a.try()
	}
	sum, a.manager, a.key, a.pending, a.found = a.sum, nil, nil, write.Pending{}, base.Record{}
	additions.Put(a)
	// A refusal may rest on a queued write too, which only a whole transaction waits for.
	if errors.Is(err, write.ErrStale) || errors.Is(err, base.ErrInvalid) {
		err = m.Run(context.Background(), func(t *Txn) (err error) {
			t.NoSync = noSync
			sum, err = t.Add(key, delta)
			return err
		})
	}
	if err != nil {
		return 0, err
	}
	return sum, nil
}

// addition is the memory of one Manager.Add.
type addition struct {
	manager    *Manager
	key        []byte
	delta, sum int64
	pending    write.Pending
	found      base.Record
	counter    counter
	write      write.Write
}

var additions = sync.Pool{New: func() any {
	a := new(addition)
	a.write.Check = a.resolve
	return a
}}

func (a *addition) try() error {
	m := a.manager
	a.write.Reset()
	if err := a.write.Delete(a.key); err != nil { // It stands in for the sum.
		return err
	}
	if err := m.Yield(a.write.Data); err != nil {
		return err
	}
	if a.pending, a.counter = m.pipeline.Pending(m.pipeline.Done()), (counter{}); a.pending.Get(a.key, &a.found) {
		a.readFound()
	} else if err := unlessAbsent(m.latest.Get(a.key, a.counter.read)); err != nil {
		return err
	}
	return m.submit(&a.write)
}

func (a *addition) readFound() {
	if a.counter = (counter{}); a.found.Outcome(0) == base.Live {
		a.counter.read(&a.found)
	}
}

func (a *addition) resolve(r *write.Recent) error {
	newer, err := r.Since(a.pending.Mark, func(data []byte) bool { return batch.Find(data, a.key, &a.found) })
	if err != nil {
		return err
	}
	if newer {
		a.readFound()
	}
	if a.counter.expires != 0 && a.counter.expires <= a.manager.views.Clock.Now() {
		a.counter = counter{}
	}
	a.write.Dependent = newer || a.pending.Used
	a.write.Reset()
	a.sum, err = a.counter.add(&a.write.Batch, a.key, a.delta)
	return err
}
