package read

import (
	"runtime"
	"time"

	"github.com/siftkv/sift/internal/base"
)

// HandToUser is AllowSpill, and also closes the snapshot if r is dropped.
func (r *Reader) HandToUser() {
	r.AllowSpill()
	r.cleanup = runtime.AddCleanup(r, (*holder).abandon, r.holder)
}

func (h *holder) abandon() {
	if !h.views.inBubble && h.release() {
		h.views.Logger.Warn("sift: released a snapshot that was dropped without Close")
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
