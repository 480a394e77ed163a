package manifest

import (
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

func (e *Edit) applyToValues(before []*compaction.ValueFile) ([]*compaction.ValueFile, bool) {
	if len(e.RemovedValues)+len(e.AddedValues) == 0 {
		return before, true
	}
	removed := compaction.FileSet{}
	for _, f := range e.RemovedValues {
		removed[f.File] = true
	}
	kept := slices.DeleteFunc(slices.Clone(before), func(f *compaction.ValueFile) bool { return removed[f.File] })
	return append(kept, e.AddedValues...), len(kept) == len(before)-len(removed)
}

// FollowTables completes an edit, so that its state has just the value files that its tables refer
// to. Each must be there before, or be in AddedValues, or have been written with an added table.
// It reports false if the edit does not fit the state.
func (e *Edit) FollowTables(before *State) bool {
	candidates := e.AddedValues
	refers := len(candidates) > 0
	for _, t := range slices.Concat(e.Added, e.Removed) {
		if refers = refers || t.Props.ValueBytes > 0; t.Wrote != nil {
			candidates = append(candidates, t.Wrote)
		}
	}
	if !refers {
		return true
	}
	tables, ok := e.Apply(before.Tables)
	unplaced := compaction.ReferredBytes(tables)
	e.RemovedValues, e.AddedValues = nil, nil
	for i, f := range slices.Concat(before.Values, candidates) {
		_, referred := unplaced[f.File]
		if delete(unplaced, f.File); i < len(before.Values) && !referred {
			e.RemovedValues = append(e.RemovedValues, f)
		} else if i >= len(before.Values) && referred {
			e.AddedValues = append(e.AddedValues, f)
		}
	}
	return ok && len(unplaced) == 0
}

func removedValueFields(slot **compaction.ValueFile, f *base.Fields) {
	base.IntField(f, 1, &itemAt(slot).File)
}

func addedValueFields(slot **compaction.ValueFile, f *base.Fields) {
	v := itemAt(slot)
	base.IntField(f, 1, &v.File)
	base.IntField(f, 2, &v.Identity)
	base.IntField(f, 3, &v.DataKey)
	base.IntField(f, 4, &v.FileBytes)
	base.IntField(f, 5, &v.ValueBytes)
	f.Bytes(6, &v.Keys.Start)
	f.Bytes(7, &v.Keys.End)
	f.Bool(8, &v.Log)
	f.Bool(9, &v.Mixed)
}
