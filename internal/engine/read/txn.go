package read

import (
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/memtable"
)

// Additions are what a transaction adds to a snapshot. Any may be nil.
type Additions struct {
	Txn     Transaction
	Overlay Overlay
	// Owner is told of each cursor, which must be closed before its reads are all known. Txn must
	// not refer to it, or a dropped cursor would never be collected.
	Owner interface{ Opened(*Cursor) }
}

// Transaction has writes of its own, and notes what is read.
type Transaction interface {
	// Writes returns the transaction's own writes, or nil.
	Writes() *memtable.Memtable
	// SawKey and SawRange note what a result depended on. They must copy.
	SawKey(key []byte)
	SawRange(keys base.Range)
	// SawExpiry notes that a result holds only until the given time.
	SawExpiry(base.Time)
}

// Overlay is others' writes that are newer than a snapshot.
type Overlay interface {
	// Get points record at the write that decides key, if there is one.
	Get(key []byte, record *base.Record) bool
	// Within returns a clone with the writes that bear on keys, or nil.
	Within(keys base.Range) *memtable.Memtable
}

// With returns another reader of a snapshot, which ends when that is closed.
func (r *Reader) With(a Additions) *Reader {
	return &Reader{holder: r.holder, Additions: a}
}

// bridgeAdditions is bridge for a gap that may be empty only through deletes that can still be
// taken back. A seek without those finds, and bridges, the part that is empty for everyone.
func (w *walker) bridgeAdditions(gap base.Range) (bridged bool) {
	bare := Reader{holder: w.origin}
	if c := new(Cursor); addUp(w.skipped[w.addedSources:]) >= minSkips && bare.Open(c, gap) == nil {
		c.Step(w.backward)
		bridged = c.Close() == nil // If it could not bridge, it has charged for the dead records.
	}
	return w.frame.memtables[ownLayer] != nil && w.txn.Writes().Bridge(gap) || bridged
}
