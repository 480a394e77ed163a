// Package memtable keeps recent writes in order: a google/btree of pages, whose small items
// point into an arena of records, with a Bloom filter in front.
//
// Readers take no lock. Records never change, pages only grow, and the B-tree is copied on
// write, so the writer shows a batch by publishing a new version once all of it is in place.
//
// A memtable shows a key at most once. A range delete removes what it covers here, and
// is kept to hide older data.
//
// This package is a part of the engine. Only package sift, package filter and the
// disk formats are stable.
package memtable

import (
	"sync/atomic"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
)

// Memtable has one writer at a time and any number of readers.
type Memtable struct {
	arena       *arena
	filter      atomic.Pointer[keyFilter]  // nil until there is a key; a superset in a clone
	deletesHull atomic.Pointer[base.Range] // covers all the deleted ranges
	writer      *writer                    // nil in a clone

	// In a clone:
	fixed  moment
	sorted atomic.Pointer[[]entry] // the moment's backlog, once a walk has needed it

	bytes, batchBytes, largeBytes atomic.Int64 // a cache line away from what every reader loads
}

// version is the index as the writer published it.
type version struct {
	pages   *pageTree
	deletes *deleteTree // nil until there is one
	limit   address     // items from here on came later
	items   int
	commit  base.Commit
	backlog *backlog // nil if there is none
	indexed int      // how much of the backlog is in the pages
}

// moment is all that a read sees: a version, and the writes since, oldest first.
type moment struct {
	*version
	waiting []entry
}

// New returns an empty memtable that follows the given commit. Its filter will grow to
// suit capacityBytes of writes.
func New(capacityBytes int64, after base.Commit) *Memtable {
	m := &Memtable{arena: new(arena), writer: &writer{capacityBytes: capacityBytes}}
	m.writer.index.arena = m.arena
	m.writer.index.next.commit = after
	m.writer.index.publish()
	return m
}

// Bytes returns the size of all that has been applied, overwritten records and large values included.
func (m *Memtable) Bytes() int64 { return m.bytes.Load() + m.largeBytes.Load() }

// BatchBytes returns the size of the batches applied, with their large values.
func (m *Memtable) BatchBytes() int64 { return m.batchBytes.Load() + m.largeBytes.Load() }

// ID is the same for a memtable and its clones, which share their records.
type ID *arena

// ID returns the memtable's ID.
func (m *Memtable) ID() ID { return m.arena }

func (m *Memtable) now() moment {
	if m.writer == nil {
		return m.fixed
	}
	v := m.writer.index.published.Load()
	return moment{v, v.backlog.from(v.indexed)}
}

// Commit returns the number of the last batch.
func (m *Memtable) Commit() base.Commit {
	now := m.now()
	if n := len(now.waiting); n > 0 {
		return now.waiting[n-1].commit
	}
	return now.commit
}

// MayHold reports whether the memtable may have a record for the key with this hash,
// range deletes aside.
func (m *Memtable) MayHold(h filter.Hash) bool {
	f := m.filter.Load()
	return f != nil && f.mayContain(h)
}

// Get points r at the record that decides key, if there is one. The record stays valid
// and must not be changed.
func (m *Memtable) Get(key []byte, h filter.Hash, r *base.Record) base.Probe {
	// The filter shows no half batch: none of one can be seen before all its bits are set.
	probe := base.Probe{Filtered: true, Passed: m.MayHold(h)}
	if !probe.Passed && !m.mayBeDeleted(key) {
		return probe
	}
	m.writer.noteRead(windowsAfterGet)
	now := m.now()
	// Ask again: a batch since may have deleted a range and then put the key.
	if m.MayHold(h) {
		at, found := m.arena.newest(now.waiting, key, h)
		if !found {
			at, found = leafOf(now.pages, key).page.find(m.arena, key, now.limit)
		}
		if probe.Found = found && !at.erases(); probe.Found {
			m.arena.read(at, r)
			return probe
		}
	}
	if deleted, ok := now.deleted(key); ok {
		*r, probe.Found = base.RangeDelete(deleted), true
	}
	return probe
}

// Clone returns a read-only copy in constant time, at no cost to the writer.
func (m *Memtable) Clone() *Memtable {
	w := m.writer
	if w == nil {
		return m
	}
	w.noteRead(windowsAfterClone)
	now := m.now()
	if c := w.clone.Load(); c != nil && c.fixed.version == now.version && len(c.fixed.waiting) == len(now.waiting) {
		return c
	}
	c := &Memtable{arena: m.arena, fixed: now}
	c.filter.Store(m.filter.Load())
	c.deletesHull.Store(m.deletesHull.Load())
	c.bytes.Store(m.bytes.Load())
	c.batchBytes.Store(m.batchBytes.Load())
	c.largeBytes.Store(m.largeBytes.Load())
	w.clone.Store(c)
	return c
}

// Empty reports true only if a clone has neither keys nor range deletes.
func (m *Memtable) Empty() bool { return m.Len() == 0 && m.fixed.deletes == nil }

// Len returns the number of keys in a clone. It may count a key's latest writes apart.
func (m *Memtable) Len() int { return m.fixed.items + len(m.fixed.waiting) }
