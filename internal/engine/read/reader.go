package read

import (
	"runtime"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

// A frame's layers are its memtables, newest first, and then its runs.
const (
	ownLayer     = iota // a transaction's writes
	overlayLayer        // for a cursor, its part of the Overlay
	activeLayer
	sealedLayer
	memtableLayers

	noLayer = -1
)

// frame is what one operation reads.
type frame struct {
	view      *View
	memtables [memtableLayers]*memtable.Memtable // any may be nil
	now       base.Time                          // if frozen
	frozen    bool
}

// stored returns the memtables that stand for the view's.
func (f *frame) stored() []*memtable.Memtable {
	return f.memtables[activeLayer:][:len(f.view.Memtables)]
}

// freeze fixes the newest memtable and then the time, so that nothing which a merge has
// dropped as expired can seem live.
func (f *frame) freeze(stripe base.Stripe) {
	for i, m := range f.memtables {
		if m != nil {
			f.memtables[i] = m.Clone()
		}
	}
	if f.frozen {
		return
	}
	// The memtable may by now have handles into a log that only a later view has.
	old, vs := f.view, f.view.owner
	if old != vs.Current() && vs.latest.pinIfOpen(f, stripe) == nil {
		old.unpin(stripe)
		f.freeze(stripe)
		return
	}
	f.now, f.frozen = vs.Clock.Now(), true
}

// holder keeps a frame for readers, and its view open. That of the store has the latest frame. Any
// other has a frozen one, which a spill may replace with one that shows the same data from tables.
type holder struct {
	frame  atomic.Pointer[frame] // nil once released
	moved  atomic.Bool           // a spill has replaced the frame
	views  *Views
	commit base.Commit // the last that a snapshot sees
}

// hold takes over a pin on the snapshot stripe of a frozen frame's view.
func hold(f frame) *holder {
	h := &holder{views: f.view.owner}
	h.frame.Store(&f)
	return h
}

// pin returns the frame, whose view the caller must unpin, or nil once h is released. Readers on
// different stripes write to different cache lines.
func (h *holder) pin(stripe base.Stripe) *frame {
	for {
		f := h.frame.Load()
		if f == nil {
			return nil
		}
		f.view.pins[stripe].Add(1)
		if h.frame.Load() == f {
			return f
		}
		f.view.unpin(stripe)
	}
}

// pinIfOpen copies the pinned frame to f, unless h is released or the store is closed.
func (h *holder) pinIfOpen(f *frame, stripe base.Stripe) error {
	held := h.pin(stripe)
	if held == nil {
		return base.ErrClosed
	}
	if h.views.closed.Load() {
		held.view.unpin(stripe)
		return base.ErrClosed
	}
	*f = *held
	return nil
}

// release reports false if it has been called before.
func (h *holder) release() bool {
	h.views.forget(h)
	held := h.frame.Swap(nil)
	if held != nil {
		held.view.unpin(snapshotStripe)
	}
	return held != nil
}

// Reader reads the latest view, or one fixed view if it is a snapshot.
type Reader struct {
	*holder
	Additions
	cleanup runtime.Cleanup
}

// Latest returns a reader that sees each write as soon as it is applied.
func (vs *Views) Latest() *Reader { return &Reader{holder: &vs.latest} }

// Snapshot returns a reader of the store as it is now.
func (vs *Views) Snapshot() (*Reader, error) {
	var f frame
	if err := vs.latest.pinIfOpen(&f, snapshotStripe); err != nil {
		return nil, err
	}
	f.freeze(snapshotStripe)
	r := &Reader{holder: hold(f)}
	r.commit = f.memtables[activeLayer].Commit()
	return r, nil
}

// Close releases a snapshot. Its open cursors go on working.
func (r *Reader) Close() error {
	if !r.release() {
		return base.ErrClosed
	}
	r.cleanup.Stop()
	return nil
}

// Contents returns a snapshot's memtables, oldest last, and its tree, which stays open
// until the snapshot is closed. It is not for a transaction.
func (r *Reader) Contents() ([]*memtable.Memtable, *files.Tree) {
	f := r.frame.Load()
	return f.stored(), f.view.Tree
}

// Commit returns the last commit that a snapshot sees.
func (r *Reader) Commit() base.Commit { return r.commit }

// enter fills f, whose view the caller must unpin. The nil reader is closed.
func (r *Reader) enter(f *frame, stripe base.Stripe) error {
	if r == nil {
		return base.ErrClosed
	}
	err := r.pinIfOpen(f, stripe)
	if err == nil && r.Txn != nil {
		f.memtables[ownLayer] = r.Txn.Writes()
	}
	return err
}
