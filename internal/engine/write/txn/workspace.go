package txn

import (
	"math"
	"sync"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/memtable"
)

// workspace is what a transaction has written and read.
type workspace struct {
	batch   batch.Batch
	indexed int                // how much of the batch is in writes
	writes  *memtable.Memtable // made when a read first follows a write

	reads      readSet
	validUntil base.Time

	write write.Write
}

var workspaces = sync.Pool{New: func() any { return &workspace{validUntil: math.MaxUint64} }}

// recycle keeps the memory of a small transaction for the next.
func (w *workspace) recycle() {
	const maxBytes = 16 << 10
	if cap(w.batch.Data)+cap(w.reads.memory)+24*cap(w.reads.keys) > maxBytes {
		return
	}
	w.batch.Reset()
	clear(w.reads.keys)
	*w = workspace{batch: w.batch, reads: readSet{keys: w.reads.keys[:0], memory: w.reads.memory[:0]}, validUntil: math.MaxUint64}
	workspaces.Put(w)
}

// Writes implements read.Transaction.
func (w *workspace) Writes() *memtable.Memtable {
	if w.indexed < len(w.batch.Data) {
		if w.writes == nil {
			w.writes = memtable.New(4<<10, 0)
		}
		w.writes.Apply(0, w.batch.Data[w.indexed:], nil)
		w.indexed = len(w.batch.Data)
	}
	return w.writes
}

// SawKey implements read.Transaction.
func (w *workspace) SawKey(key []byte) { w.reads.addKey(key) }

// SawRange implements read.Transaction.
func (w *workspace) SawRange(keys base.Range) { w.reads.ranges = append(w.reads.ranges, keys.Clone()) }

// SawExpiry implements read.Transaction.
func (w *workspace) SawExpiry(at base.Time) { w.validUntil = min(w.validUntil, at) }
