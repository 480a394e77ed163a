package read

import (
	"runtime"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

// Reader reads the latest view, or one fixed view if it is a snapshot.
type Reader struct {
	views *Views
	Additions

	// For a snapshot.
	fixed   *fixed
	commit  base.Commit
	cleanup runtime.Cleanup
}

// frame is what one operation reads.
type frame struct {
	view      *View
	memtables [3]*memtable.Memtable // a transaction's, the newest and the sealed; any may be nil
	now       base.Time             // if frozen
	frozen    bool
}

// freeze fixes the newest memtable and then the time, so that nothing which a merge has
// dropped as expired can seem live.
func (f *frame) freeze(vs *Views, stripe base.Stripe) {
	for i, m := range f.memtables {
		if m != nil {
			f.memtables[i] = m.Clone()
		}
	}
	if f.frozen {
		return
	}
	// The memtable may by now have handles into a log that only a later view has.
	if f.view != vs.Current() {
		if later, err := vs.pin(stripe); err == nil {
			f.view.unpin(stripe)
			f.set(later)
			f.freeze(vs, stripe)
			return
		}
	}
	f.now, f.frozen = vs.Clock.Now(), true
}

// Latest returns a reader that sees each write as soon as it is applied.
func (vs *Views) Latest() *Reader { return &Reader{views: vs} }

// Snapshot returns a reader of the store as it is now.
func (vs *Views) Snapshot() (*Reader, error) {
	v, err := vs.pin(snapshotStripe)
	if err != nil {
		return nil, err
	}
	var f frame
	f.set(v)
	f.freeze(vs, snapshotStripe)
	return &Reader{views: vs, fixed: vs.fix(f), commit: f.memtables[1].Commit()}, nil
}

func (f *frame) set(v *View) {
	*f = frame{view: v}
	copy(f.memtables[1:], v.Memtables)
}

// Close releases a snapshot. Its open cursors go on working.
func (r *Reader) Close() error {
	if !r.fixed.release() {
		return base.ErrClosed
	}
	r.cleanup.Stop()
	return nil
}

// Contents returns a snapshot's memtables, oldest last, and its tree, which stays open
// until the snapshot is closed. It is not for a transaction.
func (r *Reader) Contents() ([]*memtable.Memtable, *files.Tree) {
	f := r.fixed.frame.Load()
	return f.memtables[1:][:len(f.view.Memtables)], f.view.Tree
}

// Commit returns the last commit that a snapshot sees.
func (r *Reader) Commit() base.Commit { return r.commit }

// pin fills f, whose view the caller must unpin. The nil reader is closed.
func (r *Reader) pin(f *frame, stripe base.Stripe) error {
	if r == nil {
		return base.ErrClosed
	}
	if r.fixed == nil {
		v, err := r.views.pin(stripe)
		if err == nil {
			f.set(v)
		}
		return err
	}
	if r.views.closed.Load() || !r.fixed.pin(f, stripe) {
		return base.ErrClosed
	}
	if r.Txn != nil {
		f.memtables[0] = r.Txn.Writes()
	}
	return nil
}
