package read

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

// A spill frees a flushed memtable that readers keep, once those take too much of the budget. It
// writes what each reader sees of the memtable to tables that no manifest names, and gives the
// reader a view with those in its place. A cursor changes over at its next move.

// spillAfter lets brief readers finish. A spill starts sooner if the next memtable is sealed.
const spillAfter = time.Second

// WriteChanges writes every record, dead or not, and returns the tables as a tree. It gives up with
// goOn's error.
type WriteChanges func(changes *memtable.Changes, goOn func() error) (*files.Tree, error)

var errUnwanted = errors.New("spill abandoned")

// spills is guarded by Views.mu, but for behind. A round spills the oldest memtables until few
// enough are left.
type spills struct {
	write   WriteChanges
	movable map[*holder]bool // true for a cursor's
	rounds  base.Alarm
	// Each of these is nil, or is closed when its round ends.
	due, running *chan struct{}
	behind       atomic.Pointer[chan struct{}] // a later flush has overtaken it
}

// SpillWith turns spills on, after SetBudget.
func (vs *Views) SpillWith(write WriteChanges) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	vs.spills.write, vs.spills.rounds.Call = write, vs.spillRound
}

// AwaitSpills holds a writer back while flushes are leaving memtables faster than spills free them.
func (vs *Views) AwaitSpills() (waited time.Duration) {
	if round := vs.spills.behind.Load(); round != nil {
		start := time.Now()
		<-*round
		waited = time.Since(start)
	}
	return waited
}

// AllowSpill lets a new snapshot be moved off its memtables. It then has no Contents.
func (r *Reader) AllowSpill() { r.views.allowSpill(r.holder, false) }

func (vs *Views) allowSpill(h *holder, ofCursor bool) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	if vs.spills.movable[h] = ofCursor; ofCursor {
		vs.planSpills(false, false)
	}
}

func (vs *Views) forget(h *holder) {
	vs.mu.Lock()
	defer vs.mu.Unlock()
	delete(vs.spills.movable, h)
}

// planSpills sees to it that a round is to come, if one is needed. It needs the lock.
func (vs *Views) planSpills(sealed, flushed bool) {
	s := &vs.spills
	if s.write == nil || vs.closed.Load() || vs.pinnedBytes == 0 || !vs.budget.PinsTooMuch() {
		return
	}
	for v := range vs.retired {
		if vs.oldestOrder(v) > 0 {
			v.spillDue.Store(true)
		}
	}
	if s.rounds.Within(spillAfter); sealed {
		s.due = cmp.Or(s.due, new(make(chan struct{})))
		s.rounds.Within(0)
	}
	if flushed { // Writers wait for a round that should have ended by now.
		s.behind.Store(cmp.Or(s.due, s.running))
	}
}

// stopSpills returns when no round is left, after the views are closed.
func (vs *Views) stopSpills() {
	vs.spills.rounds.Stop()
	vs.spillRound() // It only releases those who wait for one.
}

func (vs *Views) spillRound() {
	s := &vs.spills
	vs.mu.Lock()
	defer vs.mu.Unlock()
	round := cmp.Or(s.due, new(make(chan struct{})))
	defer close(*round)
	s.due, s.running = nil, round
	for flushes := vs.flushes; !vs.closed.Load() && vs.budget.PinsTooMuch(); {
		readers := vs.oldestReaders(flushes)
		if len(readers) == 0 {
			break
		}
		vs.mu.Unlock()
		err := vs.spill(readers)
		failed := err != nil && !errors.Is(err, errUnwanted)
		if failed {
			vs.Logger.Warn("sift: could not move a snapshot's memtable to disk", "error", err)
		}
		if vs.mu.Lock(); failed {
			break // The next flush tries again.
		}
	}
	s.running = nil
	s.behind.CompareAndSwap(round, nil)
}

// oldestOrder returns when v's oldest memtable was flushed, or 0 if it was not. It needs the lock.
func (vs *Views) oldestOrder(v *View) int {
	if len(v.Memtables) == 0 {
		return 0
	}
	return vs.held[v.Memtables[len(v.Memtables)-1].ID()].order
}

// spillReader is a reader of the memtable being spilled.
type spillReader struct {
	*holder
	was   *frame
	clone *memtable.Memtable
}

// oldestReaders returns those who keep the oldest memtable, unless its flush came after the given
// one. No reader has an older one, so its tables go straight over their trees. It needs the lock.
func (vs *Views) oldestReaders(oldest int) (readers []spillReader) {
	for h := range vs.spills.movable {
		f := h.frame.Load()
		if order := vs.oldestOrder(f.view); order > 0 && order <= oldest {
			if order < oldest {
				oldest, readers = order, readers[:0]
			}
			readers = append(readers, spillReader{h, f, f.stored()[len(f.view.Memtables)-1]})
		}
	}
	return readers
}

// spill writes one run for each commit that a reader is at. As in a Fenwick tree, the n'th holds only
// the changes since the one whose number is n without its lowest bit. So however many readers there
// are, each has few runs, and a record is written few times.
func (vs *Views) spill(readers []spillReader) error {
	// Of the clones at one commit the first is used, since a later one may have bridged what had expired by then.
	slices.SortFunc(readers, func(a, b spillReader) int {
		return cmp.Or(cmp.Compare(a.clone.Commit(), b.clone.Commit()), cmp.Compare(a.was.now, b.was.now))
	})
	goOn := func() error {
		if vs.closed.Load() || !slices.ContainsFunc(readers, func(r spillReader) bool { return r.frame.Load() != nil }) {
			return errUnwanted
		}
		return nil
	}
	clones, trees := []*memtable.Memtable{memtable.New(0, 0).Clone()}, []*files.Tree{nil}
	for _, r := range readers {
		if r.frame.Load() == nil {
			continue
		}
		if n := len(clones); n == 1 || r.clone.Commit() != clones[n-1].Commit() {
			parent := n & (n - 1)
			tree, err := vs.spills.write(r.clone.ChangesSince(clones[parent]), goOn)
			if err != nil {
				return err
			}
			defer tree.Release()
			if parent > 0 {
				tree = tree.Over(trees[parent])
				defer tree.Release()
			}
			clones, trees = append(clones, r.clone), append(trees, tree)
		}
		vs.move(r.holder, trees[len(trees)-1])
	}
	return nil
}

// move gives a reader a view with the spilled tree in place of its oldest memtable.
func (vs *Views) move(h *holder, spilled *files.Tree) {
	vs.mu.Lock()
	if _, open := vs.spills.movable[h]; !open {
		vs.mu.Unlock()
		return
	}
	f := *h.frame.Load()
	old, kept := f.view, len(f.view.Memtables)-1
	f.view = &View{Memtables: append([]*memtable.Memtable(nil), old.Memtables[:kept]...), Tree: spilled.Over(old.Tree), owner: vs}
	f.memtables[activeLayer+kept] = nil
	f.view.pins[snapshotStripe].Store(1)
	f.view.spillDue.Store(vs.oldestOrder(f.view) > 0)
	vs.retired[f.view] = vs.retired[old]
	vs.noteHeld(f.view)
	h.frame.Store(&f)
	h.moved.Store(true)
	vs.mu.Unlock()
	old.unpin(snapshotStripe)
}

// followSpills is called between walks, when the walker has been given notice. The first time it
// joins the readers that spills may move. From then on it changes over to where it was moved.
func (w *walker) followSpills() {
	if w.holder == nil {
		w.frame.view.pins[snapshotStripe].Add(1)
		w.holder = hold(w.frame)
		w.notice = &w.holder.moved
		w.views.allowSpill(w.holder, true)
		return
	}
	w.holder.moved.Store(false)
	w.detach()
	w.frame.view.unpin(w.stripe)
	w.frame = *w.holder.pin(w.stripe)
	w.attach()
}
