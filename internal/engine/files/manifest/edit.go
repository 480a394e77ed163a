package manifest

import (
	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// Encode returns the edit as a log record's payload.
func (e *Edit) Encode() []byte { return base.AppendFields(nil, e.fields) }

// DecodeEdit is the inverse of Encode. Its result shares no memory with src, and its error is for
// base.Locate.
func DecodeEdit(src []byte) (*Edit, error) {
	e := new(Edit)
	if err := base.ParseFields(base.UpgradeEdit(src), "an edit", e.fields); err != nil {
		return nil, err
	}
	if !e.Settings.Valid() || len(e.Logs) < 2 {
		return nil, base.ErrMalformed
	}
	for _, t := range e.Removed {
		t.Bounds = t.Bounds.Clone()
	}
	for _, t := range e.Added {
		if t.Bounds = t.Bounds.Clone(); t.FileBytes < 2*base.HeaderBytes || !t.Props.Format.Valid() {
			return nil, base.ErrMalformed
		}
	}
	for _, f := range e.AddedValues {
		if f.Keys = f.Keys.Clone(); f.ValueBytes <= 0 || f.FileBytes < f.ValueBytes {
			return nil, base.ErrMalformed
		}
	}
	return e, nil
}

// Tags 1 to 3 were format version 1's.
func (e *Edit) fields(f *base.Fields) {
	f.Struct(4, "a summary", e.Summary.fields)
	base.ListField(f, 5, "a removed table", &e.Removed, removedFields)
	base.ListField(f, 6, "an added table", &e.Added, addedFields)
	base.ListField(f, 7, "a removed value file", &e.RemovedValues, removedValueFields)
	base.ListField(f, 8, "an added value file", &e.AddedValues, addedValueFields)
	base.ListField(f, 9, "a kept log", &e.Kept, (*KeptLog).fields)
	base.IntField(f, 10, &e.Dropped)
}

func (s *Summary) fields(f *base.Fields) {
	f.Struct(1, "the settings", s.Settings.Fields)
	base.IntField(f, 2, &s.Flushed)
	base.IntField(f, 3, &s.NextFile)
	base.ListField(f, 4, "a log's entry", &s.Logs, (*Log).fields)
	base.IntField(f, base.Ignorable, &s.Lineage)
	base.IntField(f, 130, &s.Store)
	base.ListField(f, 131, "an earlier lineage", &s.Earlier, (*base.Position).Fields)
	base.IntField(f, 132, &s.BudgetBytes)
}

func (l *Log) fields(f *base.Fields) {
	base.IntField(f, 1, &l.File)
	base.IntField(f, 2, &l.Identity)
}

func removedFields(slot **compaction.Table, f *base.Fields) {
	t := itemAt(slot)
	f.Bytes(1, &t.Bounds.Start)
	base.IntField(f, 2, &t.Run)
}

func addedFields(slot **compaction.Table, f *base.Fields) {
	t := itemAt(slot)
	f.Bytes(1, &t.Bounds.Start)
	f.Bytes(2, &t.Bounds.End)
	base.IntField(f, 3, &t.Run)
	base.IntField(f, 4, &t.File)
	base.IntField(f, 5, &t.Identity)
	base.IntField(f, 6, &t.FileBytes)
	base.IntField(f, 7, &t.Bytes)
	base.IntField(f, 8, &t.HiddenBytes)
	f.Struct(9, "a table's properties", t.Props.Fields)
}

// itemAt returns a list's item, which it makes if the list is being decoded.
func itemAt[T compaction.Table | compaction.ValueFile](slot **T) *T {
	if *slot == nil {
		*slot = new(T)
	}
	return *slot
}
