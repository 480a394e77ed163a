// Package read is the read path: point reads and cursors. A view is the store's memtables and
// tables at one moment, and a reader pins it so that its files stay open.
package read

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

// View is a list of sorted runs. Only its first memtable ever changes.
type View struct {
	pins [base.Stripes + 1]struct {
		atomic.Int64
		_ [56]byte // to fill a cache line
	}
	Memtables []*memtable.Memtable // the one being written, then a clone of any being flushed
	Tree      *files.Tree
	owner     *Views
	spillDue  atomic.Bool // its cursors should let spills move them
}

// snapshotStripe counts a view's snapshots, after the stripes that count its reads.
const snapshotStripe base.Stripe = base.Stripes

func (v *View) unpin(stripe base.Stripe) {
	if v.pins[stripe].Add(-1) == 0 && v != v.owner.Current() {
		v.releaseIfUnused()
	}
}

// users counts snapshots first: once they are gone, no new pin on a retired view is used.
func (v *View) users() (n int64) {
	for i := int(snapshotStripe); i >= 0; i-- {
		n += v.pins[i].Load()
	}
	return n
}

// releaseIfUnused is for a view that is no longer current.
func (v *View) releaseIfUnused() {
	if v.users() == 0 && v.owner.noteReleased(v) {
		v.Tree.Release()
	}
}

// Views holds the current view and what all readers share.
type Views struct {
	counters [base.Stripes]counters
	latest   holder
	closed   atomic.Bool
	inBubble bool
	Clock    *base.Clock
	Logger   *slog.Logger
	// SpilledBytes counts the bytes of the tables that spills have written.
	SpilledBytes atomic.Int64
	// MemtableSkips counts the dead records of memtables that cursors have had to pass.
	MemtableSkips atomic.Int64

	mu          sync.Mutex          // never held across I/O
	retired     map[*View]time.Time // replaced and still in use, with the time of that
	budget      Budget              // may be nil
	held        map[memtable.ID]memtableUse
	flushes     int   // memtables that have left the current view
	pinnedBytes int64 // of those, the ones that other views have
	spills      spills
}

// New starts with a memtable and a tree, whose reference it takes over.
func New(mem *memtable.Memtable, tree *files.Tree, clock *base.Clock) *Views {
	vs := &Views{Clock: clock, Logger: slog.New(slog.DiscardHandler), retired: map[*View]time.Time{}, held: map[memtable.ID]memtableUse{}}
	vs.inBubble = inBubble()
	vs.spills.movable = map[*holder]bool{}
	vs.latest.views = vs
	vs.show(&View{Memtables: []*memtable.Memtable{mem}, Tree: tree})
	return vs
}

// show makes v the current view. It needs the lock.
func (vs *Views) show(v *View) {
	v.owner = vs
	f := &frame{view: v}
	copy(f.stored(), v.Memtables)
	vs.latest.frame.Store(f)
	vs.noteHeld(v)
}

func (vs *Views) replace(next func(old *View) *View) {
	vs.mu.Lock()
	old := vs.Current()
	v := next(old)
	vs.show(v)
	vs.retired[old] = time.Now()
	flushed, sealed := vs.noteFlushed(old, v), len(v.Memtables) > len(old.Memtables)
	vs.mu.Unlock()
	old.releaseIfUnused()
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.charge()
	if flushed || sealed {
		vs.planSpills(sealed, flushed)
	}
}

// Rotate makes mem the memtable being written, and returns a clone of the last one.
func (vs *Views) Rotate(mem *memtable.Memtable) (sealed *memtable.Memtable) {
	vs.replace(func(old *View) *View {
		sealed = old.Memtables[0].Clone()
		return &View{Memtables: []*memtable.Memtable{mem, sealed}, Tree: old.Tree.Retain()}
	})
	return sealed
}

// SetTree shows readers the same data in other tables.
func (vs *Views) SetTree(tree *files.Tree) {
	vs.replace(func(old *View) *View { return &View{Memtables: old.Memtables, Tree: tree.Retain()} })
}

// SetFlushed shows readers a tree that holds the data of every memtable but active.
func (vs *Views) SetFlushed(tree *files.Tree, active *memtable.Memtable) {
	vs.replace(func(*View) *View { return &View{Memtables: []*memtable.Memtable{active}, Tree: tree.Retain()} })
}

// Active returns the memtable being written.
func (vs *Views) Active() *memtable.Memtable { return vs.latest.frame.Load().memtables[activeLayer] }

// Current returns the latest view, unpinned: its tables' files may close at any time.
func (vs *Views) Current() *View { return vs.latest.frame.Load().view }

// MayHold implements memtable.Older. It needs no pin, since it touches no file.
func (vs *Views) MayHold(key []byte, h filter.Hash) bool {
	v := vs.Current()
	return len(v.Memtables) > 1 && v.Memtables[1].MayHold(h) || v.Tree.MayHold(key, h)
}

// Stop makes every read fail with ErrClosed.
func (vs *Views) Stop() {
	vs.closed.Store(true)
	vs.stopSpills()
}

// Close releases the last tree, after Stop. Readers that still hold it close its files.
func (vs *Views) Close() {
	vs.replace(func(*View) *View {
		return &View{Memtables: []*memtable.Memtable{memtable.New(0, 0)}, Tree: new(files.Tree)}
	})
}
