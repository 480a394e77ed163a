package manifest

import (
	"math"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// KeptLog is a log whose commits are in tables, and which stays as history.
type KeptLog struct {
	Log
	First   base.Commit   // the number of its first record
	Bytes   int64         // on the disk
	DataKey base.Identity // that it is encrypted under, or 0
}

// History is a store's kept logs, oldest first. They hold every commit from the first one's first
// to the last that was flushed.
type History []KeptLog

// Bytes returns the size of the logs.
func (h History) Bytes() (total int64) {
	for _, log := range h {
		total += log.Bytes
	}
	return total
}

// DropAll is Dropped in an edit that flushes a commit which no kept log will hold. It marks a gap:
// readers of the history must start again after it.
const DropAll = math.MaxInt64

// Trim makes the edit also drop the logs without which the history still has the size that the
// settings ask for. It returns all that the edit drops.
func (e *Edit) Trim(before History) History {
	all := slices.Concat(before, e.Kept)
	needed, bytes := len(all), int64(0)
	for needed > 0 && bytes < e.Settings.HistoryBytes {
		needed--
		bytes += all[needed].Bytes
	}
	e.Dropped = min(max(e.Dropped, int64(needed)), int64(len(all)))
	return all[:e.Dropped]
}

func (l *KeptLog) fields(f *base.Fields) {
	f.Struct(1, "a log's entry", l.Log.fields)
	base.IntField(f, 2, &l.First)
	base.IntField(f, 3, &l.Bytes)
	base.IntField(f, 4, &l.DataKey)
}
