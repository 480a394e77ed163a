package write

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

// ErrStale means that what a write has read must be looked at again: the writes since are no
// longer known, or the queued ones that it saw were not applied as they stood.
var ErrStale = errors.New("sift: stale reads")

// Place counts the writes that have joined the queue, whether or not they were then refused.
type Place uint64

// epoch counts the times that the queue was not applied as it stood.
type epoch uint64

// Mark is a state of the store: the one that the writes up to a place lead to.
type Mark struct {
	place Place
	epoch epoch
}

const (
	// A transaction is compared with so many writes at most. Reading again is quicker than more.
	maxCompared = 128
	// A layer is full with maxCompared writes or this many bytes.
	layerBytes = 32 << 10
	// A batch of more writes is not worth indexing for the time of one sync.
	maxKeptRecords = 4096
	// So many synced writes are kept after a transaction begins. The next may well find them queued.
	keptSynced = 64 * maxCompared
)

// Recent is the latest writes in their order, applied or not. It copies them only for a short
// while after a transaction has begun, so other stores and long transactions cost nothing.
type Recent struct {
	last         Place
	forgotten    Place // the layers hold every write after it
	credit       int   // how many more synced writes to keep
	epoch        epoch
	older, newer *layer // either may be nil
	maxBytes     int    // of a layer
	watches      []*watch
}

func (r *Recent) add(w *Write, done Place) {
	if len(r.watches) > 0 {
		r.watches = slices.DeleteFunc(r.watches, func(each *watch) bool { return !each.see(w.Data, w.Installed) })
	}
	cost := 1
	if !w.Sync {
		cost = keptSynced / maxCompared
	}
	if r.last, r.credit = r.last+1, max(r.credit-cost, -1); r.credit < 0 || w.Install != nil || w.Count > maxKeptRecords || !w.Sync && len(w.Data) > layerBytes {
		r.forget()
		return
	}
	if l := r.newer; l == nil {
		r.newer = &layer{after: r.forgotten}
	} else if l.after <= done && (len(l.batches) >= maxCompared || l.bytes >= layerBytes) {
		r.older, r.forgotten = l, l.after
		r.newer = &layer{after: r.last - 1, batches: make([][]byte, 0, maxCompared)}
	}
	if r.newer.bytes += len(w.Data); r.newer.bytes > r.maxBytes {
		r.forget()
		return
	}
	r.newer.batches = append(r.newer.batches, bytes.Clone(w.Data))
}

func (r *Recent) forget() { r.older, r.newer, r.forgotten = nil, nil, r.last }

// void says that the queued writes will not all be applied in their places.
func (r *Recent) void() {
	r.forget()
	r.epoch++
}

// trim lets go of what is large, since the store may now be idle.
func (r *Recent) trim(done Place) {
	large := func(l *layer) bool { return l != nil && l.bytes > 2*layerBytes }
	if done == r.last && (large(r.older) || large(r.newer)) {
		r.forget()
	}
}

// Voided reports whether the writes that were queued at m may not all be applied as they stood.
func (r *Recent) Voided(m Mark) bool { return m.epoch != r.epoch }

// Since passes the batches after m to match, newest first, and reports whether one matched. It
// returns ErrStale if they are forgotten, or many.
func (r *Recent) Since(m Mark, match func(batch []byte) bool) (bool, error) {
	if r.Voided(m) || m.place < r.forgotten || r.last-m.place > maxCompared {
		return false, ErrStale
	}
	for place, l := r.last, r.newer; place > m.place; place-- {
		if place == l.after {
			l = r.older
		}
		if match(l.batches[place-l.after-1]) {
			return true, nil
		}
	}
	return false, nil
}

// Done returns a place up to which every write is applied or refused.
func (p *Pipeline) Done() Place { return Place(p.last.Load() + p.refused.Load()) }

// Pending returns the writes after done. Over a snapshot taken between the calls of Done and
// Pending, they give the state that the queue leads to. If they are not known it returns none,
// with a mark that is stale.
func (p *Pipeline) Pending(done Place) Pending {
	cpu.LockCrowded(&p.mu)
	defer p.mu.Unlock()
	r := &p.recent
	r.credit = keptSynced
	if done < r.forgotten {
		return Pending{Mark: Mark{done, r.epoch}, Unknown: true, done: done}
	}
	pending := Pending{Mark: Mark{r.last, r.epoch}, done: done}
	for i, l := range [...]*layer{r.newer, r.older} {
		if l != nil && l.after+Place(len(l.batches)) > done {
			pending.parts[i] = part{l, l.batches}
		}
	}
	return pending
}

// Drain returns once every write that has a place is applied or refused, with the store's failure if it has one.
func (p *Pipeline) Drain() error {
	p.mu.Lock()
	last, g := p.recent.last, cmp.Or(p.forming, p.previous)
	p.mu.Unlock()
	if <-g.done; p.Done() < last {
		_ = p.Pause(func() error { return nil }) // An unsynced write has the turn.
	}
	return p.config.Health.Err()
}

// Await returns once the store has reached m, and reports false if it may never have.
func (p *Pipeline) Await(m Mark) bool {
	if p.Done() < m.place {
		p.mu.Lock()
		syncing := p.previous
		p.mu.Unlock()
		if <-syncing.done; p.Done() < m.place {
			_ = p.Drain() // If a write before m has failed, the epoch tells.
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.recent.Voided(m)
}

// KeySet is keys that are too many for a batch. It reads them from files, and says yes if it cannot.
type KeySet interface {
	Has(key []byte) bool
	HasAny(keys base.Range) bool
}

type watch struct {
	see func(batch []byte, only KeySet) (more bool)
}

// Watch passes each batch after m to see, until that returns false or stop is called. Unless it is
// complete, it has left out those that had their places already. Calls of see and of any Check never overlap.
// If only is not nil, the batch touches no other keys.
func (p *Pipeline) Watch(m Mark, see func(batch []byte, only KeySet) (more bool)) (stop func(), complete bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := p.recent.Since(m, func(batch []byte) bool { see(batch, nil); return false })
	w := &watch{see}
	p.recent.watches = append(p.recent.watches, w)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.recent.watches = slices.DeleteFunc(p.recent.watches, func(each *watch) bool { return each == w })
	}, err == nil
}
