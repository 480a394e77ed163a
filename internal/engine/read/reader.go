package read

import (
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

// Transaction is what a transaction adds to a snapshot.
type Transaction interface {
	// Writes returns the transaction's own writes, or nil.
	Writes() *memtable.Memtable
	// SawKey and SawRange note what a result depended on. They must copy.
	SawKey(key []byte)
	SawRange(keys base.Range)
	// SawExpiry notes that a result holds only until the given time.
	SawExpiry(base.Time)
	// Opened notes a cursor, which must be closed before its reads are all known.
	Opened(*Cursor)
}

// Reader reads the latest view, or one fixed view if it is a snapshot.
type Reader struct {
	views  *Views
	fixed  frame // has a nil view unless this is a snapshot
	txn    Transaction
	closed atomic.Bool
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
func (f *frame) freeze(clock *base.Clock) {
	for i, m := range f.memtables {
		if m != nil {
			f.memtables[i] = m.Clone()
		}
	}
	if !f.frozen {
		f.now, f.frozen = clock.Now(), true
	}
}

// Latest returns a reader that sees each write as soon as it is applied.
func (vs *Views) Latest() *Reader { return &Reader{views: vs} }

// Snapshot returns a reader of the store as it is now. txn may be nil.
func (vs *Views) Snapshot(txn Transaction) (*Reader, error) {
	v, err := vs.pin(snapshotStripe)
	if err != nil {
		return nil, err
	}
	r := &Reader{views: vs, txn: txn}
	r.fixed.set(v)
	r.fixed.freeze(vs.Clock)
	return r, nil
}

func (f *frame) set(v *View) {
	*f = frame{view: v}
	copy(f.memtables[1:], v.Memtables)
}

// Close releases a snapshot. Its open cursors go on working.
func (r *Reader) Close() error {
	if !r.closed.CompareAndSwap(false, true) {
		return base.ErrClosed
	}
	r.fixed.view.unpin(snapshotStripe)
	return nil
}

// Contents returns a snapshot's memtables, oldest last, and its tree, which stays open
// until the snapshot is closed.
func (r *Reader) Contents() ([]*memtable.Memtable, *files.Tree) {
	return r.fixed.memtables[1:][:len(r.fixed.view.Memtables)], r.fixed.view.Tree
}

// Commit returns the last commit that a snapshot sees.
func (r *Reader) Commit() base.Commit { return r.fixed.memtables[1].Commit() }

// pin fills f, whose view the caller must unpin.
func (r *Reader) pin(f *frame, stripe base.Stripe) error {
	if r.fixed.view == nil {
		v, err := r.views.pin(stripe)
		if err == nil {
			f.set(v)
		}
		return err
	}
	*f = r.fixed
	f.view.pins[stripe].Add(1)
	if r.closed.Load() || r.views.closed.Load() {
		f.view.unpin(stripe)
		return base.ErrClosed
	}
	if r.txn != nil {
		f.memtables[0] = r.txn.Writes()
	}
	return nil
}
