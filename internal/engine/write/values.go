package write

import (
	"bytes"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/wal"
)

// logValues is what a log holds, as far as keeping it for its values goes.
type logValues struct {
	open  bool
	bytes int64
	keys  base.Range
	mixed bool
	// unreadable says that a flush could not copy one of them. Only flushes use it.
	unreadable bool
}

func (v *logValues) add(key []byte, h base.Handle) {
	if v.bytes == 0 || !v.keys.Contains(key) {
		own := base.Range{Start: bytes.Clone(key), End: base.Successor(key)}
		if v.bytes > 0 {
			own = own.Hull(v.keys)
		}
		v.keys = own
	}
	v.bytes += h.StoredBytes
}

// addValues logs a record's large values ahead of it, and returns the payload that is left to log.
func (ls *Logs) addValues(r wal.Record, large bool) (_ []byte, storedBytes int64, _ error) {
	l := ls.current
	// Should the log not open, as when descriptors are short, the values wait for the flush.
	if large && !l.values.open {
		l.values.open = ls.OpenLog(l.File) == nil
	}
	if !large || !l.values.open || !l.writer.TakesValues() {
		l.values.mixed = true
		return r.Payload, 0, nil
	}
	var withHandles []byte
	for b := (batch.Reader{Rest: r.Payload}); b.Next(); withHandles = b.Record.Append(withHandles, 0) {
		if !b.Record.IsLarge() {
			l.values.mixed = true
			continue
		}
		h, err := l.writer.AddValue(wal.Record{Number: r.Number, Synced: r.Synced, Payload: b.Record.Value}, ls.CompressValues)
		if err != nil {
			return nil, 0, err
		}
		h.File, storedBytes = l.File, storedBytes+h.StoredBytes
		l.values.add(b.Record.Key, h)
		ls.handle = h.Append(ls.handle[:0])
		b.Record.Value, b.Record.Large = ls.handle, true
	}
	return withHandles, storedBytes, nil
}

// MustKeep has Keep return a log whatever it holds, so that one damaged value does not stop every
// flush. It reports whether that changes anything.
func (ls *Logs) MustKeep(num base.FileNum) bool {
	for _, l := range ls.list() {
		if l.File == num && l.writer != nil && !l.values.unreadable {
			l.values.unreadable = true
			return true
		}
	}
	return false
}

// Keep finishes those of the logs about to be retired that are mostly live values, and returns
// them as value files. From the others the flush must copy. all is as for RetireAll.
func (ls *Logs) Keep(all bool, liveBytes func() map[base.FileNum]int64) (kept []*compaction.ValueFile, _ error) {
	named := ls.list()
	if !all {
		named = named[:len(named)-1]
	}
	mostOf := func(l *log, bytes int64) bool {
		return bytes > 0 && (bytes >= l.writer.Size()-l.writer.Size()/8 || l.values.unreadable)
	}
	named = slices.DeleteFunc(named, func(l *log) bool { return !mostOf(l, l.values.bytes) || l.file.Check() != nil })
	if len(named) == 0 || ls.dir.Health.Err() != nil {
		return nil, nil
	}
	live := liveBytes()
	for _, l := range named {
		if !mostOf(l, live[l.File]) {
			continue
		}
		if err := ls.finish(l); err != nil {
			return nil, err
		}
		f := &compaction.ValueFile{
			File: l.File, Identity: l.Identity, DataKey: l.writer.DataKey(), FileBytes: l.writer.Size(),
			Log: true, Mixed: l.values.mixed,
			// Values that a full disk took back were counted.
			ValueBytes: min(l.values.bytes, l.writer.Size()),
		}
		if !f.Mixed {
			f.Keys = l.values.keys
		}
		kept = append(kept, f)
	}
	return kept, nil
}
