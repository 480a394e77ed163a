package read

import (
	"slices"
	"time"

	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/memtable"
)

// Budget is charged for every memtable that a view has.
type Budget interface {
	Hold(cache.Memtables)
	PinsTooMuch() bool
}

// pinOverheadBytes is what keeping a memtable costs besides its HeapBytes: its first page, and a view.
const pinOverheadBytes = 6 << 10

// memtableUse is what is known of a memtable while any view has it.
type memtableUse struct {
	views int
	// Once the current view no longer has it:
	bytes int64
	order int // counts from 1
}

// SetBudget says whom to charge.
func (vs *Views) SetBudget(b Budget) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.budget = b
	vs.charge()
}

// Charge brings the budget up to date with the memtable being written.
func (vs *Views) Charge() {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.charge()
}

// The next three need the lock.

func (vs *Views) charge() {
	if vs.budget == nil {
		return
	}
	held, current := cache.Memtables{PinnedBytes: vs.pinnedBytes}, vs.Current().Memtables
	held.ActiveBytes = current[0].HeapBytes()
	for _, m := range current[1:] {
		held.SealedBytes += m.HeapBytes()
	}
	vs.budget.Hold(held)
}

func (vs *Views) noteHeld(v *View) {
	for _, m := range v.Memtables {
		h := vs.held[m.ID()]
		h.views++
		vs.held[m.ID()] = h
	}
}

// noteFlushed reports whether any of old's memtables is not in next.
func (vs *Views) noteFlushed(old, next *View) (some bool) {
	for _, m := range slices.Backward(old.Memtables) {
		if !slices.ContainsFunc(next.Memtables, func(kept *memtable.Memtable) bool { return kept.ID() == m.ID() }) {
			vs.flushes++
			h := memtableUse{vs.held[m.ID()].views, m.HeapBytes() + pinOverheadBytes, vs.flushes}
			vs.held[m.ID()], vs.pinnedBytes, some = h, vs.pinnedBytes+h.bytes, true
		}
	}
	return some
}

// noteReleased forgets a retired view, and reports false if that has been done before.
func (vs *Views) noteReleased(v *View) bool {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if _, retired := vs.retired[v]; !retired {
		return false
	}
	delete(vs.retired, v)
	for _, m := range v.Memtables {
		h := vs.held[m.ID()]
		if h.views--; h.views > 0 {
			vs.held[m.ID()] = h
			continue
		}
		delete(vs.held, m.ID())
		vs.pinnedBytes -= h.bytes
		vs.charge()
	}
	return true
}

// Pinned tells what readers are holding.
type Pinned struct {
	Readers       int64
	MemtableBytes int64 // no longer current
	OldestAge     time.Duration
}

// Pinned returns the current figures.
func (vs *Views) Pinned() Pinned {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	p := Pinned{Readers: vs.Current().users(), MemtableBytes: vs.pinnedBytes}
	for v, since := range vs.retired {
		p.Readers += v.users()
		p.OldestAge = max(p.OldestAge, time.Since(since))
	}
	for _, ofCursor := range vs.spills.movable {
		if ofCursor {
			p.Readers-- // It has a pin of its own too.
		}
	}
	return p
}
