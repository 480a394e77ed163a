// Package memtable keeps recent writes in order: a google/btree of small items over
// an arena of records, with a Bloom filter in front so that most reads take no lock.
//
// A memtable holds a key at most once. A range delete removes what it covers here, and
// is kept to hide older data.
//
// This package is a part of the engine. Only package sift, package filter and the
// disk formats are stable.
package memtable

import (
	"sync"
	"sync/atomic"

	"github.com/google/btree"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

const (
	degree = 32
	// treeBytesPerKey is an item's share of a node, at the usual fill.
	treeBytesPerKey = 32
	// bytesPerRangeDelete is the same for the tree of deleted ranges.
	bytesPerRangeDelete = 96
	// readsPerClone is enough reads with no write between them to pay for a clone.
	readsPerClone = 256
	// maxPrefetched is about as many cache lines as stay in the processor's cache until they are used.
	maxPrefetched = 4096
)

// Memtable has one writer at a time and any number of readers.
type Memtable struct {
	arena       *arena
	filter      keyFilter                  // shared with clones, for which it is a superset
	frozen      bool                       // a clone: it never changes, so it needs no lock
	hasKeys     atomic.Bool                // spares reads of an empty memtable a cache miss in the filter
	deletesHull atomic.Pointer[base.Range] // covers all of deletes
	clone       atomic.Pointer[Memtable]   // the latest, which is shared until the next write

	_          [64]byte // keeps the writer's stores off the line that every reader loads
	bytes      atomic.Int64
	batchBytes atomic.Int64

	// Never held across I/O. With an RWMutex, readers and the writer put each other to sleep
	// over waits of a microsecond. Readers run side by side in a clone instead.
	mu sync.Mutex
	// What every write changes comes first, to share the lock's cache line.
	commit     base.Commit
	reads      int // under the lock, since the last batch
	newKeys    backlog[item]
	keys       *btree.BTreeG[item]
	classes    *classes
	learned    bool
	sortSpace  []item
	newDeletes backlog[base.Range]
	deletes    *btree.BTreeG[deletedRange] // disjoint; nil until there is one
}

// New returns an empty memtable that follows the given commit, with a filter that
// suits capacityBytes of writes.
func New(capacityBytes int64, after base.Commit) *Memtable {
	a := newArena(capacityBytes)
	m := &Memtable{
		arena:   a,
		filter:  make(keyFilter, capacityBytes/bytesPerFilterWord+1),
		keys:    btree.NewG(degree, a.less),
		classes: new(classes),
		commit:  after,
	}
	m.newKeys.apply, m.newDeletes.apply = m.insertAll, m.joinAll
	return m
}

// Bytes returns the size of all that has been applied, overwritten records included.
func (m *Memtable) Bytes() int64 { return m.bytes.Load() }

// BatchBytes returns the size of the batches applied.
func (m *Memtable) BatchBytes() int64 { return m.batchBytes.Load() }

// ID is the same for a memtable and its clones, which share their records.
type ID *arena

// ID returns the memtable's ID.
func (m *Memtable) ID() ID { return m.arena }

// Commit returns the number of the last batch in a clone.
func (m *Memtable) Commit() base.Commit { return m.commit }

// Older tells whether the data older than a memtable may hold a key. It does no I/O.
type Older interface {
	MayHold(key []byte, h filter.Hash) bool
}

// Prefetch starts loading the words of the filter that Apply will set for a valid batch.
func (m *Memtable) Prefetch(batch []byte) {
	var r base.Record
	for i := 0; i < maxPrefetched && len(batch) > 0; i++ {
		batch = batch[r.Parse(batch):]
		m.filter.prefetch(filter.Sum(r.Key))
	}
}

// Apply applies a valid batch, which readers see all or none of. If older is not nil,
// a delete that would hide nothing leaves no tombstone.
func (m *Memtable) Apply(commit base.Commit, batch []byte, older Older) {
	cpu.Lock(&m.mu)
	if m.clone.Load() != nil {
		m.clone.Store(nil)
	}
	size := int64(len(batch))
	m.batchBytes.Add(size)
	var r base.Record
	for len(batch) > 0 {
		n := r.Parse(batch)
		if r.Kind == base.KindRangeDelete {
			m.arena.read(m.arena.add(batch[:n]), &r)
			m.deleteRange(r.Range())
			size += bytesPerRangeDelete
		} else if h := filter.Sum(r.Key); r.Kind == base.KindTombstone && older != nil && !older.MayHold(r.Key, h) {
			m.remove(r.Key, h)
		} else {
			m.insert(r.Key, h, batch[:n])
		}
		size += treeBytesPerKey
		batch = batch[n:]
	}
	m.commit, m.reads = commit, 0
	m.bytes.Add(size)
	m.mu.Unlock()
}

func (m *Memtable) insert(key []byte, h filter.Hash, encoded []byte) {
	if !m.hasKeys.Load() {
		m.hasKeys.Store(true)
	}
	m.filter.add(h)
	added := m.classes.item(key, m.arena.add(encoded))
	if m.learned {
		m.newKeys.add(added, maxBacklogKeys)
	} else if m.keys.ReplaceOrInsert(added); m.keys.Len() == sampleKeys {
		m.learn()
	}
}

// learn rebuilds the tree with heads that skip the prefixes of the keys seen so far.
func (m *Memtable) learn() {
	m.learned = true
	keys, addresses := make([][]byte, 0, sampleKeys), make([]address, 0, sampleKeys)
	m.keys.Ascend(func(i item) bool {
		keys, addresses = append(keys, m.arena.key(i.address())), append(addresses, i.address())
		return true
	})
	learned := learnClasses(keys)
	if learned == nil {
		return
	}
	m.classes = learned
	m.keys.Clear(false)
	for i, key := range keys {
		m.keys.ReplaceOrInsert(learned.item(key, addresses[i]))
	}
}

func (m *Memtable) remove(key []byte, h filter.Hash) {
	if !m.MayHold(h) {
		return
	}
	m.newKeys.drain()
	at := m.arena.hold(key)
	m.keys.Delete(m.classes.item(key, at))
	m.arena.release(at)
}

// MayHold reports whether the memtable may have a record for the key with this hash,
// range deletes aside.
func (m *Memtable) MayHold(h filter.Hash) bool { return m.hasKeys.Load() && m.filter.mayContain(h) }

// Get points r at the record that decides key, if there is one. The record stays valid
// and must not be changed.
func (m *Memtable) Get(key []byte, h filter.Hash, r *base.Record) base.Probe {
	// Skipping the lock shows no half batch: none of it can be seen before all its bits are set.
	probe := base.Probe{Filtered: true, Passed: m.MayHold(h)}
	if !probe.Passed && !m.mayBeDeleted(key) {
		return probe
	}
	if c := m.clone.Load(); c != nil {
		m = c
	} else if !m.frozen {
		cpu.Lock(&m.mu)
		defer m.mu.Unlock()
		m.drain()
		if m.reads++; m.reads >= readsPerClone {
			m.cloneLocked()
		}
	}
	// Ask again, now that no batch is under way: one may have deleted a range and then put the key.
	if m.MayHold(h) {
		at := m.arena.hold(key)
		found, ok := m.keys.Get(m.classes.item(key, at))
		m.arena.release(at)
		if probe.Found = ok; ok {
			m.arena.read(found.address(), r)
			return probe
		}
	}
	if deleted, ok := m.deleted(key); ok {
		*r, probe.Found = base.RangeDelete(deleted), true
	}
	return probe
}

// Clone returns a read-only copy in constant time. The next write pays to copy a path
// of the tree, so clones are shared until then.
func (m *Memtable) Clone() *Memtable {
	if m.frozen {
		return m
	}
	if c := m.clone.Load(); c != nil {
		return c
	}
	cpu.Lock(&m.mu) // Cloning a btree writes to the original.
	defer m.mu.Unlock()
	m.drain()
	return m.cloneLocked()
}

// cloneLocked needs empty backlogs.
func (m *Memtable) cloneLocked() *Memtable {
	c := &Memtable{arena: m.arena, filter: m.filter, frozen: true, keys: m.keys.Clone(), classes: m.classes, commit: m.commit}
	c.bytes.Store(m.Bytes())
	c.batchBytes.Store(m.BatchBytes())
	c.hasKeys.Store(m.keys.Len() > 0)
	if m.deletes != nil {
		c.deletes = m.deletes.Clone()
		c.deletesHull.Store(m.deletesHull.Load())
	}
	m.clone.Store(c)
	return c
}

func (m *Memtable) drain() {
	m.newKeys.drain()
	m.newDeletes.drain()
}
