package read

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/siftkv/sift/internal/base"
)

// fixed is a frozen frame that pins its view. A spill may replace it with one that shows the same
// data from tables.
type fixed struct {
	frame atomic.Pointer[frame] // nil once released
	moved atomic.Bool           // a spill has replaced the frame
	views *Views
}

// fix takes over a pin on the snapshot stripe of f's view.
func (vs *Views) fix(f frame) *fixed {
	x := &fixed{views: vs}
	x.frame.Store(&f)
	return x
}

// pin fills f, whose view the caller must unpin. It reports false once x is released.
func (x *fixed) pin(f *frame, stripe base.Stripe) bool {
	for {
		held := x.frame.Load()
		if held == nil {
			return false
		}
		held.view.pins[stripe].Add(1)
		if x.frame.Load() == held {
			*f = *held
			return true
		}
		held.view.unpin(stripe)
	}
}

// release reports false if it has been called before.
func (x *fixed) release() bool {
	x.views.forget(x)
	held := x.frame.Swap(nil)
	if held != nil {
		held.view.unpin(snapshotStripe)
	}
	return held != nil
}

// AllowSpill lets a new snapshot be moved off its memtables. It then has no Contents.
func (r *Reader) AllowSpill() { r.views.allowSpill(r.fixed, false) }

// HandToUser is AllowSpill, and also closes the snapshot if r is dropped.
func (r *Reader) HandToUser() {
	r.AllowSpill()
	r.cleanup = runtime.AddCleanup(r, (*fixed).abandon, r.fixed)
}

func (x *fixed) abandon() {
	if !x.views.inBubble && x.release() {
		x.views.Logger.Warn("sift: released a snapshot that was dropped without Close")
	}
}

// inBubble reports whether the caller is in a testing/synctest bubble, whose clock has no monotonic
// reading. Cleanups run outside any, where touching its timers and wait groups is fatal, so such
// a store releases nothing that is dropped.
func inBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore the monotonic reading.
}

// ReleasesDropped reports whether a cleanup may close a snapshot that was dropped.
func (vs *Views) ReleasesDropped() bool { return !vs.inBubble }

// walkerRef stands for a walker in the pool and in a cursor. The walker does not point back to it, so
// the collector finds it unreachable when its cursor is. Being pooled, it costs a cursor nothing.
type walkerRef struct{ *walker }

func newWalkerRef() *walkerRef {
	l := &walkerRef{&walker{stripe: base.NextStripe()}}
	runtime.AddCleanup(l, (*walker).abandon, l.walker)
	return l
}

// abandon releases the view of a cursor that was dropped. It leaves the walker's memory alone,
// since a key or value that was lent may still be in use.
func (w *walker) abandon() {
	if w.views == nil || w.views.inBubble {
		return
	}
	for _, run := range w.runs {
		run.iter.Abandon()
	}
	w.unpin()
	w.views.Logger.Warn("sift: released a cursor that was dropped without Close")
}
