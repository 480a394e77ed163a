package memtable

import (
	"bytes"
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cpu"
)

// Indexing is a third of a write's work, so a writer at full speed leaves it to another
// goroutine. Its writes wait in a short backlog, which readers search as it is. A slower
// writer, or one whose memtable is being read, indexes its own writes and keeps no backlog.
const (
	backlogEntries   = 2048
	maxDeferredBatch = backlogEntries / 2
	// A window is the writes between two decisions, and between two calls for the helper.
	windowEntries = 256
	fastWrite     = 2500 * time.Nanosecond
	// A walk must sort the backlog, so it asks for more windows without one than a get does.
	windowsAfterGet   = 1
	windowsAfterClone = 16
)

// entry is a write that is not yet in a page.
type entry struct {
	hash   filter.Hash
	at     address
	commit base.Commit
}

// backlog only grows, by whole batches.
type backlog struct {
	length  atomic.Int32
	entries [backlogEntries]entry
}

func (b *backlog) from(start int) []entry {
	if b == nil {
		return nil
	}
	return b.entries[start:b.length.Load()]
}

// newest returns the address of key's last entry.
func (a *arena) newest(entries []entry, key []byte, h filter.Hash) (address, bool) {
	for i := len(entries) - 1; i >= 0; i-- {
		if e := &entries[i]; e.hash == h && bytes.Equal(a.key(e.at), key) {
			return e.at, true
		}
	}
	return 0, false
}

// waitingIn returns the entries of a clone's backlog that lie in r, by key and then by age.
func (m *Memtable) waitingIn(r base.Range) []entry {
	if len(m.fixed.waiting) == 0 {
		return nil
	}
	sorted := m.sorted.Load()
	if sorted == nil {
		sorted = new(m.arena.sortEntries(m.fixed.waiting))
		m.sorted.Store(sorted)
	}
	from := func(key []byte) int {
		i, _ := slices.BinarySearchFunc(*sorted, key, func(e entry, key []byte) int { return bytes.Compare(m.arena.key(e.at), key) })
		return i
	}
	if len(r.End) == 0 {
		return (*sorted)[from(r.Start):]
	}
	return (*sorted)[from(r.Start):from(r.End)]
}

// sortEntries returns a sorted copy, with the keys' heads in place of their hashes.
func (a *arena) sortEntries(entries []entry) []entry {
	sorted := slices.Clone(entries)
	for i := range sorted {
		sorted[i].hash = filter.Hash(base.Head(a.key(sorted[i].at)))
	}
	slices.SortFunc(sorted, func(x, y entry) int {
		if x.hash != y.hash {
			return cmp.Compare(x.hash, y.hash)
		}
		return cmp.Or(bytes.Compare(a.key(x.at), a.key(y.at)), cmp.Compare(x.at.place(), y.at.place()))
	})
	return sorted
}

// pace measures the writer, one window at a time.
type pace struct {
	entries int
	since   time.Time
	fast    bool
}

func (w *writer) noteRead(windows int32) {
	if w != nil && w.readWindows.Load() < windows {
		w.readWindows.Store(windows)
	}
}

// mayDefer counts the staged entries, and reports whether they should wait in the backlog.
func (w *writer) mayDefer() bool {
	p := &w.pace
	if p.entries += len(w.staged); p.entries >= windowEntries {
		now := time.Now()
		fast := now.Sub(p.since) < time.Duration(p.entries)*fastWrite
		if w.readWindows.Load() > 0 {
			w.readWindows.Add(-1)
			fast = false
		}
		*p = pace{since: now, fast: fast}
	}
	return p.fast && w.readWindows.Load() < windowsAfterClone
}

// deferStaged shows readers the staged entries, in the backlog.
func (w *writer) deferStaged() {
	if w.backlog == nil || int(w.backlog.length.Load())+len(w.staged) > backlogEntries {
		w.renewBacklog()
	}
	length := int(w.backlog.length.Load())
	w.backlog.length.Store(int32(length + copy(w.backlog.entries[length:], w.staged)))
	w.staged = w.staged[:0]
	if w.pace.entries > 0 {
		return
	}
	if w.helping.CompareAndSwap(false, true) {
		go w.help()
	} else if x := &w.index; !w.helperBegun.Load() && x.mu.TryLock() {
		// The helper has found no processor in a whole window.
		x.addWaiting(backlogEntries)
		x.publish()
		x.mu.Unlock()
	}
}

// renewBacklog moves the waiting entries to a new backlog, since clones may hold the old one.
// If the helper is far behind, the writer first does its work.
func (w *writer) renewBacklog() {
	w.backlog = new(backlog)
	x := &w.index
	cpu.Lock(&x.mu)
	defer x.mu.Unlock()
	if len(x.waiting()) > backlogEntries-maxDeferredBatch {
		x.addWaiting(backlogEntries)
	}
	w.backlog.length.Store(int32(copy(w.backlog.entries[:], x.waiting())))
	x.next.backlog, x.next.indexed = w.backlog, 0
	x.publish()
}

// endBacklog indexes all that waits. It needs the index's lock. The backlog is never used
// again: a reader with an older version would see its new entries, and not the writes between.
func (w *writer) endBacklog() {
	if w.backlog != nil {
		w.index.addWaiting(backlogEntries)
		w.backlog, w.index.next.backlog, w.pace.fast = nil, nil, false
	}
}

func (w *writer) help() {
	const entriesPerLock = 64
	w.helperBegun.Store(true)
	defer w.helping.Store(false)
	defer w.helperBegun.Store(false)
	for x, more := &w.index, true; more; {
		cpu.Lock(&x.mu)
		more = x.addWaiting(entriesPerLock) == entriesPerLock
		x.publish()
		x.mu.Unlock()
	}
}
