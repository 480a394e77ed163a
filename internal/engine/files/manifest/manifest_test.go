package manifest

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/formattest"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/sstable"
	"github.com/siftkv/sift/wal"
)

var summary = Summary{Settings: base.DefaultSettings, Flushed: 9, NextFile: 8, Logs: [2]Log{{6, 0xa6}, {7, 0xa7}}}

func table(run compaction.RunID, start, end string) *compaction.Table {
	return &compaction.Table{Bounds: base.Range{Start: []byte(start), End: []byte(end)}, TableInfo: compaction.TableInfo{
		Run: run, File: 3, Identity: 0xa3, FileBytes: 500, Bytes: 400, HiddenBytes: 30,
		Props: sstable.Properties{Format: base.DefaultSettings.TableFormat, Commit: 9, Keys: 2},
	}}
}

func edit(removed []*compaction.Table, added ...*compaction.Table) *Edit {
	return &Edit{Summary: summary, Change: compaction.Change{Removed: removed, Added: added}}
}

func encodeState(s State) []byte {
	return (&Edit{Summary: s.Summary, Change: compaction.Change{Added: s.Tables}}).Encode()
}

func TestLayout(t *testing.T) {
	// Package sstable pins the rest of the properties.
	encoded := edit([]*compaction.Table{table(4, "a", "b")}, table(5, "c", "")).Encode()
	formattest.Golden(t, bytes.TrimRight(encoded, "\x00"), `
		01 3d 0000000000002440 0000 01 01 01                 # summary: settings
		      0900000000000000 0800000000000000              # flushed, next file
		      0600000000000000 a600000000000000              # logs
		      0700000000000000 a700000000000000
		02 0a 0161 0400000000000000                          # removed: start, run
		03 d701 0163 00                                      # added: bounds
		      0500000000000000 0300000000000000 a300000000000000 # run, file, identity
		      f401000000000000 9001000000000000 1e00000000000000 # sizes
		      0000000000002440 0000 01 01 0900000000000000 02    # properties`)
}

func TestApplyKeepsRunsSortedAndRefusesWhatDoesNotFit(t *testing.T) {
	old, newer := table(1, "c", "m"), table(2, "a", "")
	state, ok := State{}.Apply(edit(nil, old, newer, table(1, "a", "c")))
	if runs := compaction.Runs(state.Tables); !ok || len(runs) != 2 || runs[0][0] != newer || runs[1][1] != old {
		t.Fatalf("got %v", runs)
	}
	before := encodeState(state)
	for name, e := range map[string]*Edit{
		"an absent table": edit([]*compaction.Table{table(1, "d", "m")}),
		"an overlap":      edit(nil, table(1, "l", "z")),
		"empty bounds":    edit(nil, table(3, "b", "a")),
	} {
		if _, ok := state.Apply(e); ok {
			t.Errorf("%s passed", name)
		}
	}
	if next, ok := state.Apply(edit([]*compaction.Table{old}, table(1, "c", "e"), table(1, "k", "m"))); !ok || len(next.Tables) != 4 {
		t.Error("a table could not be split")
	}
	if !bytes.Equal(before, encodeState(state)) {
		t.Error("Apply changed the old state")
	}
}

func TestAManifestReadsBackAsItsEdits(t *testing.T) {
	files, first := vfs.NewMem(), table(1, "a", "m")
	w, err := Create(files, "/", 8, State{summary, []*compaction.Table{first}})
	if err != nil {
		t.Fatal(err)
	}
	want := State{summary, []*compaction.Table{table(2, "", "b"), table(1, "f", "m")}}
	if err := errors.Join(w.Append(edit([]*compaction.Table{first}, want.Tables...)), w.Close()); err != nil {
		t.Fatal(err)
	}
	if got, started, err := Read(files, w.Path); !started || err != nil || !bytes.Equal(encodeState(got), encodeState(want)) {
		t.Errorf("got %+v, %v, %v", got, started, err)
	}
}

func TestDecodeRefusesUnknownTagsAndIgnoresLongerFields(t *testing.T) {
	encoded := edit(nil).Encode()
	if _, ok := DecodeEdit(append(slices.Clip(encoded), 9, 0)); ok {
		t.Error("an unknown tag passed")
	}
	encoded[1]++
	if e, ok := DecodeEdit(append(encoded, 0xee)); !ok || e.Summary != summary {
		t.Error("a longer summary was refused")
	}
}

// The inputs are the edits themselves, which get sound checksums.
func FuzzRead(f *testing.F) {
	first := table(1, "a", "m")
	f.Add(edit(nil, first, table(1, "m", "")).Encode(), edit([]*compaction.Table{first}, table(2, "", "b")).Encode())
	f.Fuzz(func(t *testing.T, first, second []byte) {
		files := vfs.NewMem()
		w, err := wal.Create(files, base.ManifestFile, "manifest")
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(w.Add(wal.Record{Number: 1, Payload: first}), w.Add(wal.Record{Number: 2, Payload: second}), w.Sync()); err != nil {
			t.Fatal(err)
		}
		var state State
		formattest.BoundAllocation(t, len(first)+len(second), 50, func() { state, _, err = Read(files, "manifest") })
		if err != nil && !errors.Is(err, base.ErrCorrupt) {
			t.Fatal(err)
		}
		if len(state.Tables) == 0 {
			return
		}
		for _, run := range compaction.Runs(state.Tables) {
			for i, each := range run {
				if lo, hi := run.Span(each.Bounds); lo != i || hi != i+1 {
					t.Fatalf("table %d of a run overlaps %d to %d", i, lo, hi)
				}
			}
		}
		if e, ok := DecodeEdit(encodeState(state)); !ok || !bytes.Equal(e.Encode(), encodeState(state)) {
			t.Fatal("the state does not survive a new manifest")
		}
	})
}
