package read

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/memtable"
)

// Cursor walks the live records of a range. Its zero value is closed.
type Cursor struct {
	// Record is the current record, or nil. It is valid until the next move. A large value is in it
	// only after Fetch.
	Record *base.Record
	walker *walker // nil once closed
	ref    *walkerRef
	err    error
}

// walker is a cursor's memory, which outlives it in a pool.
type walker struct {
	iter    merge.Iter
	views   *Views
	txn     Transaction
	origin  *holder // of the reader that opened the cursor
	frame   frame
	notice  *atomic.Bool // set when followSpills is due
	holder  *holder      // its own, from the first notice on
	stripe  base.Stripe
	bounds  base.Range
	placed  bool // a walk has begun
	loneRun bool // the only source is a run, and no transaction notes what is read

	// The walk since the last seek.
	keys                base.Range
	backward            bool
	yielded             int64
	coldValues          map[base.FileNum]int64 // how many have come from the disk, by file
	skipped             []int64                // dead records, for each source
	latestExpiry        base.Time              // among them
	firstDead, lastDead []byte                 // the keys at the ends of those before the first live record

	pivot        []byte      // a bound of keys
	key, value   []byte      // copies to lend
	fetched      base.Record // the current one, with its large value
	hinted       []hinted    // for each source
	boundKeys    []byte      // the memory of bounds
	memtables    [memtableLayers]memtable.Source
	runs         []*runSource
	sources      []merge.Source
	addedSources int // how many of them, which come first, are not the store's
}

var walkers = sync.Pool{New: func() any { return newWalkerRef() }}

// Open pins the reader's view for c, which is then before the first record and after the last.
func (r *Reader) Open(c *Cursor, keys base.Range) error {
	l := walkers.Get().(*walkerRef)
	w := l.walker
	if err := r.enter(&w.frame, w.stripe); err != nil {
		return err
	}
	w.frame.freeze(w.stripe)
	w.views, w.txn, w.origin = r.views, r.Txn, r.holder
	w.placed, w.notice = false, &w.frame.view.spillDue
	w.boundKeys = append(append(w.boundKeys[:0], keys.Start...), keys.End...)
	w.bounds = base.Range{Start: w.boundKeys[:len(keys.Start)], End: w.boundKeys[len(keys.Start):]}
	if r.Overlay != nil {
		w.frame.memtables[overlayLayer] = r.Overlay.Within(w.bounds)
	}
	w.attach()
	*c = Cursor{walker: w, ref: l}
	if r.Owner != nil {
		r.Owner.Opened(c)
	}
	return nil
}

// attach points the sources at the frame.
func (w *walker) attach() {
	w.sources, w.addedSources = w.sources[:0], 0
	for layer, m := range w.frame.memtables {
		// A transaction's writes are always the first source, so that its reads can be told apart.
		if m != nil && (layer < activeLayer || !m.Empty()) {
			w.memtables[layer].Reset(m)
			w.sources = append(w.sources, &w.memtables[layer])
		}
		if layer < activeLayer {
			w.addedSources = len(w.sources)
		}
	}
	runs := w.frame.view.Tree.Runs
	for i := range runs {
		if i == len(w.runs) {
			w.runs = append(w.runs, new(runSource))
		}
		w.runs[i].reset(&runs[i], w.stripe)
		w.sources = append(w.sources, w.runs[i])
	}
	w.iter.Reset(w.sources)
	w.loneRun = len(w.sources) == 1 && len(runs) == 1 && w.txn == nil
	w.skipped = append(w.skipped[:0], make([]int64, len(w.sources))...)
}

// KeepUnconfirmed makes a new cursor also yield the entries that have expired only if the wall
// clock is right. A backup needs them, or a wrong clock would lose data.
func (c *Cursor) KeepUnconfirmed() {
	c.walker.frame.now = min(c.walker.frame.now, c.walker.views.Clock.Confirmed())
}

// usable reports whether the cursor can move, and records why not.
func (c *Cursor) usable() bool {
	if c.err == nil && (c.walker == nil || c.walker.views.closed.Load()) {
		c.Record, c.err = nil, base.ErrClosed
	}
	return c.err == nil
}

// First moves to the first record.
func (c *Cursor) First() bool { return c.usable() && c.restart(nil, false, false) }

// Last moves to the last record.
func (c *Cursor) Last() bool { return c.usable() && c.restart(nil, false, true) }

// Seek moves to the first record at or after key.
func (c *Cursor) Seek(key []byte) bool { return c.usable() && c.restart(key, false, false) }

// Step moves to the next record in the given direction.
func (c *Cursor) Step(backward bool) bool {
	if !c.usable() {
		return false
	}
	switch w := c.walker; {
	case c.Record != nil && w.backward == backward && !w.notice.Load():
		record := w.iter.Next()
		if record != nil && record.Kind == base.KindValue {
			c.Record = record
			w.yielded++
			return true
		}
		return c.settle(record)
	case c.Record != nil:
		return c.restart(c.Record.Key, true, backward)
	case w.placed && w.backward == backward: // It has run off this end.
		return false
	default:
		return c.restart(nil, false, backward)
	}
}

// restart begins a walk at key, or just past it. A backward walk that is not past a key
// begins at the end of the bounds.
func (c *Cursor) restart(key []byte, past, backward bool) bool {
	w := c.walker
	c.endWalk()
	w.pivot = append(w.pivot[:0], key...)
	if w.notice.Load() {
		w.followSpills()
	}
	keys, ok := w.bounds, true
	switch {
	case !backward:
		if past {
			w.pivot = append(w.pivot, 0)
		}
		keys = keys.Intersect(base.Range{Start: w.pivot})
	case past:
		keys, ok = keys.Below(w.pivot)
	}
	if w.keys, w.backward, w.placed = keys, backward, true; !ok {
		w.keys = base.Range{Start: []byte{0}, End: []byte{0}}
	}
	found := c.settle(w.iter.Seek(w.keys, backward))
	if addUp(w.skipped) >= minSkips && c.err == nil && w.bridge(c.Record) {
		w.countSkips(false) // No later walk will meet them.
	}
	return found
}

// minSkips is how many dead records a walk must pass before anything is done about them.
const minSkips = 8

func addUp(counts []int64) (total int64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// memtableSources returns how many of the sources, which come first, are memtables.
func (w *walker) memtableSources() int { return len(w.sources) - len(w.frame.view.Tree.Runs) }

// Key returns the current record's key, or a copy if a memtable, a merge of runs or a
// transaction depends on it.
func (c *Cursor) Key() []byte {
	if c.Record == nil {
		return nil
	}
	if c.walker.loneRun {
		return c.Record.Key
	}
	return lend(&c.walker.key, c.Record.Key)
}

// Value returns the current record's value. One in a memtable is copied, since a caller who
// changed it would change what is flushed.
func (c *Cursor) Value() []byte {
	if c.Record == nil {
		return nil
	}
	if w := c.walker; !w.loneRun && c.Record != &w.fetched && w.iter.Source() < w.memtableSources() {
		return lend(&w.value, c.Record.Value)
	}
	return c.Record.Value
}

// lend copies p into a buffer, and never returns nil.
func lend(buffer *[]byte, p []byte) []byte {
	if len(p) == 0 {
		return []byte{}
	}
	*buffer = append((*buffer)[:0], p...)
	return slices.Clip(*buffer)
}

// bridge has the memtable cover the dead records between the start of a walk and its first
// live one, which is nil if there is none.
func (w *walker) bridge(first *base.Record) bool {
	if w.latestExpiry > 0 && w.latestExpiry > w.views.Clock.Confirmed() {
		return false // They may only seem to have expired, and a bridge deletes for good.
	}
	low, high := w.firstDead, w.lastDead
	if w.backward {
		low, high = high, low
	}
	gap := shrinkAround(w.keys, low, high)
	if first != nil && w.backward {
		gap.Start = base.Successor(first.Key)
	} else if first != nil {
		gap.End = first.Key
	}
	if max(len(gap.Start), len(gap.End)) > base.MaxKeyBytes {
		return false
	}
	if w.addedSources > 0 {
		return w.bridgeAdditions(gap)
	}
	held := w.frame.view.Memtables
	return len(held) > 0 && held[0] == w.views.Active() && held[0].Bridge(gap)
}

// shrinkAround returns the most of keys that can be bounded with the starts of two keys in it. A bridge
// reaches the disk, and the caller's own bounds may be keys that were erased.
func shrinkAround(keys base.Range, low, high []byte) base.Range {
	if len(keys.Start) > 0 {
		keys.Start = low[:min(base.SharedPrefix(keys.Start, low)+1, len(low))]
	}
	if n := base.SharedPrefix(keys.End, high); len(keys.End) > 0 && n < len(high) {
		keys.End = append(high[:n:n], high[n]+1)
	} else if len(keys.End) > 0 {
		keys.End = base.Successor(high)
	}
	return keys
}

// settle moves on from a record until it is at a live one.
func (c *Cursor) settle(record *base.Record) bool {
	w := c.walker
	for n := 0; record != nil && record.Outcome(w.frame.now) != base.Live; n++ {
		if w.yielded == 0 {
			if w.lastDead = append(w.lastDead[:0], record.Key...); n == 0 {
				w.firstDead = append(w.firstDead[:0], record.Key...)
			}
		}
		w.skipped[w.iter.Source()]++
		w.latestExpiry = max(w.latestExpiry, record.Expires)
		record = w.iter.Next()
	}
	if c.Record = record; record == nil {
		c.err = w.iter.Err()
		return false
	}
	if w.txn != nil && record.Kind == base.KindExpiring && (w.frame.memtables[ownLayer] == nil || w.iter.Source() > 0) {
		w.txn.SawExpiry(record.Expires)
	}
	w.yielded++
	return true
}

// countSkips adds up the records that the walk has passed. With charge, it adds the dead ones to
// the read debt of the memtables and tables that hold them, so that those are flushed or merged in time.
func (w *walker) countSkips(charge bool) {
	add(&w.views.counters[w.stripe].entriesSkipped, addUp(w.skipped)+w.iter.Hidden)
	for i := 0; charge && i < len(w.skipped); i++ {
		if run := i - w.memtableSources(); run >= 0 {
			w.runs[run].chargeSkips(w.skipped[i])
		} else if i >= w.addedSources {
			add(&w.views.MemtableSkips, w.skipped[i])
		}
	}
	clear(w.skipped)
	w.iter.Hidden, w.latestExpiry = 0, 0
}

// endWalk tells the transaction and the counters what the walk covered.
func (c *Cursor) endWalk() {
	w := c.walker
	// No flush or merge can help a view that has been replaced.
	skipped := addUp(w.skipped)
	w.countSkips(skipped >= minSkips && skipped > 2*w.yielded && w.frame.view == w.views.Current())
	if w.yielded, w.coldValues = 0, nil; !w.placed || w.keys.Empty() || w.txn == nil {
		return
	}
	covered := w.keys
	if c.Record != nil {
		if w.backward {
			covered.Start = c.Record.Key
		} else {
			covered.End = base.Successor(c.Record.Key)
		}
	}
	w.txn.SawRange(covered)
}

// Err returns the error that stopped the cursor, if any.
func (c *Cursor) Err() error {
	if c.walker != nil {
		c.usable()
	}
	return c.err
}

// Close releases the cursor's view and returns Err.
func (c *Cursor) Close() error {
	err := c.Err()
	w := c.walker
	if w == nil {
		return err
	}
	c.endWalk()
	w.detach()
	w.unpin()
	w.frame, w.views, w.notice, w.holder = frame{}, nil, nil, nil
	w.txn, w.origin = nil, nil
	if w.fetched.Key = nil; cap(w.fetched.Value) > 1<<20 {
		w.fetched.Value = nil
	}
	if cap(w.value) > 1<<20 {
		w.value = nil
	}
	walkers.Put(c.ref)
	c.walker, c.ref, c.Record = nil, nil, nil
	return err
}

// detach takes the sources' counts, and has them let go of the frame.
func (w *walker) detach() {
	counters := &w.views.counters[w.stripe]
	var blocks, tablesSkipped int64
	for _, run := range w.runs[:len(w.frame.view.Tree.Runs)] {
		run.reset(nil, w.stripe)
		blocks, tablesSkipped = blocks+run.blocksRead, tablesSkipped+run.tablesSkipped
		run.blocksRead, run.tablesSkipped = 0, 0
		counters.takeCacheCounts(&run.iter.Buffers)
	}
	add(&counters.blocksRead, blocks)
	add(&counters.tablesSkipped, tablesSkipped)
	for i := range w.memtables {
		w.memtables[i].Reset(nil)
	}
	w.iter.Reset(nil)
}

func (w *walker) unpin() {
	if w.holder != nil {
		w.holder.release() // first, as View.users expects
	}
	w.frame.view.unpin(w.stripe)
}
