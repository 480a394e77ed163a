package upkeep

import (
	"bytes"
	"errors"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/wal"
)

// everyFile is the task.evicts that copies every large value.
func everyFile(base.FileNum) bool { return true }

// valueOutput is the value file that is written with a table, if it needs one.
type valueOutput struct {
	entry  *compaction.ValueFile
	file   *files.File
	writer *wal.Writer
	record base.Record // the last, whose key is a copy
}

// full keeps a value file to about the size of a memtable, which is eight tables.
func (v *valueOutput) full(tableBytes int64) bool {
	const maxBytes = 64 << 20
	return v.entry != nil && v.writer.Size() >= 8*min(tableBytes, maxBytes/8)
}

// storeValue returns a record whose value is large as the table should have it, with a handle.
func (w *RunWriter) storeValue(t *task, out *output, record *base.Record) (*base.Record, error) {
	h := base.Handle{}
	if record.Large {
		h = record.Handle()
	}
	if t.evicts == nil || record.Large && !t.evicts(h.File) {
		return record, nil
	}
	v := &out.values
	err := w.beginValues(out, record.Key)
	if err == nil && record.Large {
		var from *wal.Values
		if from, err = t.values.Open(h); err == nil {
			h, err = v.writer.CopyValue(from, h)
		}
	} else if err == nil {
		h, err = v.writer.AddValue(wal.Record{Number: 1, Payload: record.Value}, t.format.Snappy)
	}
	if err != nil {
		return nil, err
	}
	h.File, v.entry.ValueBytes = v.entry.File, v.entry.ValueBytes+h.StoredBytes
	v.record.Key, v.record.Value = append(v.record.Key[:0], record.Key...), h.Append(v.record.Value[:0])
	v.record.Kind, v.record.Expires, v.record.Large = record.Kind, record.Expires, true
	return &v.record, w.pace(int(h.StoredBytes))
}

func (w *RunWriter) beginValues(out *output, first []byte) (err error) {
	v := &out.values
	if v.entry != nil {
		return nil
	}
	if v.file, err = w.Files.New(base.ValueFile); err != nil {
		return err
	}
	v.writer = wal.NewWriter(v.file, base.ValueFile, v.file.Keys)
	v.entry = &compaction.ValueFile{File: v.file.Num, Identity: v.writer.Identity, DataKey: v.writer.DataKey()}
	v.entry.Keys.Start, out.table.Wrote = bytes.Clone(first), v.entry
	return nil
}

// finish makes the file durable, and closes it.
func (v *valueOutput) finish() error {
	if v.entry == nil {
		return nil
	}
	// The bounds are the file's own keys, so that erasing one takes it out of the manifest too.
	v.entry.FileBytes, v.entry.Keys.End = v.writer.Size(), base.Successor(v.record.Key)
	return errors.Join(v.writer.Sync(), v.file.Close())
}
