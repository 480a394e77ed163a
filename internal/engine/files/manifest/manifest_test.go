package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/formattest"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/sstable"
	"github.com/siftkv/sift/wal"
)

var summary = Summary{Settings: base.DefaultSettings, Flushed: 9, NextFile: 8, Logs: []Log{{6, 0xa6}, {7, 0xa7}}, Lineage: 0xb1}

func table(run compaction.RunID, start, end string) *compaction.Table {
	return &compaction.Table{
		Bounds: base.Range{Start: []byte(start), End: []byte(end)},
		Run:    run, File: 3, Identity: 0xa3, FileBytes: 500, Bytes: 400, HiddenBytes: 30,
		Props: sstable.Properties{Format: base.DefaultSettings.TableFormat, Commit: 9, Keys: 2},
	}
}

func edit(removed []*compaction.Table, added ...*compaction.Table) *Edit {
	return &Edit{Summary: summary, Change: compaction.Change{Removed: removed, Added: added}}
}

func encodeState(s State) []byte {
	return (&Edit{Summary: s.Summary, Change: compaction.Change{Added: s.Tables}}).Encode()
}

func TestLayout(t *testing.T) {
	formattest.Golden(t, edit([]*compaction.Table{table(4, "a", "b")}, table(5, "c", "")).Encode(), `
		04 30                                               # summary
			01 15 01 10 0108 0000000000002440 030101 040101 # settings: table format,
			      020101                                    # compaction
			020109 030108                                   # flushed, next file
			04 06 010106 0201a6  04 06 010107 0201a7        # logs
			8001b1                                          # lineage
		05 06 010161 020104                                 # removed: start, run
		06 31 010163 030105 040103 0501a3                   # added: start, run, file, identity,
			0602f401 07029001 08011e                        # sizes,
			09 18 01 10 0108 0000000000002440 030101 040101 # properties, which package sstable pins
			      020109 030102`)
}

const version1Edit = `
	01 3d 0000000000002440 0500 02 01 03                          # summary: settings,
		0900000000000000 0800000000000000                         # flushed, next file,
		0600000000000000 a600000000000000                         # logs
		0700000000000000 a700000000000000
	02 0a 0161 0400000000000000                                   # removed: start, run
	03 d801 0163 0164                                             # added: bounds,
		0500000000000000 0300000000000000 a300000000000000        # run, file, identity,
		f401000000000000 9001000000000000 1e00000000000000        # sizes,
		0000000000002840 0600 01 00                               # properties
		0100000000000000 0200000000000000 0300000000000000 0400000000000000 0500000000000000
		0600000000000000 0700000000000000 0800000000000000 0900000000000000 0a00000000000000
		0b00000000000000 0c00000000000000 0d00000000000000 0e00000000000000 0f00000000000000
		1000000000000000 1100000000000000 1200000000000000 1300000000000000`

func TestEveryFieldOfVersion1IsReadAndKept(t *testing.T) {
	added := table(5, "c", "d")
	added.Props = sstable.Properties{
		Format: base.TableFormat{BitsPerKey: 12, PrefixBytes: 6, Filter: filter.KindBloom},
		Commit: 1, Keys: 2, Tombstones: 3, RangeDeletes: 4, RawBytes: 5, TombstoneBytes: 6, ExpiringKeys: 7, ExpiringBytes: 8,
		Expiries: [9]base.Time{9, 10, 11, 12, 13, 14, 15, 16, 17}, FilterKeys: 18, FilterBlockBytes: 19,
	}
	want := edit([]*compaction.Table{{Bounds: base.Range{Start: []byte("a")}.Clone(), Run: 4}}, added)
	want.Lineage, want.Settings = 0, base.Settings{
		TableFormat: base.TableFormat{BitsPerKey: 10, PrefixBytes: 5, Filter: filter.KindRibbon, Snappy: true}, Strategy: base.Tiered,
	}
	old := formattest.Bytes(t, version1Edit)
	for _, encoded := range [][]byte{old, want.Encode()} {
		if got, err := DecodeEdit(encoded); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	for size := range len(old) {
		const afterSummary, afterRemoved = 63, 75
		if _, err := DecodeEdit(old[:size]); size != afterSummary && size != afterRemoved && !errors.Is(err, base.ErrMalformed) {
			t.Errorf("the first %d bytes gave %v", size, err)
		}
	}
}

func TestAnEditNamesTwoOrMoreLogs(t *testing.T) {
	for n := range 5 {
		e := edit(nil)
		e.Logs = []Log{{1, 0xa1}, {2, 0xa2}, {3, 0xa3}, {4, 0xa4}}[:n]
		got, err := DecodeEdit(e.Encode())
		if n < 2 && !errors.Is(err, base.ErrMalformed) || n >= 2 && !reflect.DeepEqual(got, e) {
			t.Errorf("%d logs gave %+v, %v", n, got, err)
		}
	}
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

// fileOf returns a manifest with these payloads.
func fileOf(t *testing.T, payloads ...[]byte) *wal.File {
	dir, _ := vfs.NewMem().OpenDir("/")
	file, err := dir.Create("manifest", vfs.Access{})
	w := wal.NewWriter(file, base.ManifestFile, nil)
	for i, payload := range payloads {
		err = errors.Join(err, w.Add(wal.Record{Number: base.Commit(i + 1), Payload: payload}), w.Sync())
	}
	reader, openErr := dir.Open("manifest")
	log, readErr := wal.Read(base.ManifestFile, "manifest", reader, nil)
	if err := errors.Join(err, openErr, readErr); err != nil {
		t.Fatal(err)
	}
	return log
}

func TestAManifestReadsBackAsItsEdits(t *testing.T) {
	first := table(1, "a", "m")
	want := State{Summary: summary, Tables: []*compaction.Table{table(2, "", "b"), table(1, "f", "m")}}
	file := fileOf(t, edit(nil, first).Encode(), edit([]*compaction.Table{first}, want.Tables...).Encode())
	if got, started, err := Replay(file); !started || err != nil || !bytes.Equal(encodeState(got), encodeState(want)) {
		t.Errorf("got %+v, %v, %v", got, started, err)
	}
}

func TestALaterReleasesFieldsAreSkippedOrRefusedByName(t *testing.T) {
	sound := edit(nil)
	sound.Lineage = 0
	laterField := func(f *base.Fields, tag base.Tag) { base.IntField(f, tag, new(uint8(1))) }
	inEdit := func(tag base.Tag) []byte {
		return base.AppendFields(sound.Encode(), func(f *base.Fields) { laterField(f, tag) })
	}
	inSummary := func(tag base.Tag) []byte {
		return base.AppendFields(nil, func(f *base.Fields) {
			f.Struct(4, "", func(f *base.Fields) {
				sound.Summary.fields(f)
				laterField(f, tag)
			})
		})
	}
	for tag := base.Tag(11); tag < 256; tag++ {
		if tag == 130 || tag == 131 { // This release's.
			continue
		}
		for name, later := range map[string][]byte{"an edit": inEdit(tag), "a summary": inSummary(tag)} {
			state, _, err := Replay(fileOf(t, edit(nil, table(1, "a", "")).Encode(), later))
			if tag >= base.Ignorable {
				if err != nil || len(state.Tables) != 1 {
					t.Errorf("field %d of %s gave %+v, %v", tag, name, state, err)
				}
			} else if !errors.Is(err, base.ErrInvalid) || !strings.HasSuffix(err.Error(), fmt.Sprintf("field %d of %s", tag, name)) {
				t.Errorf("field %d of %s gave %v", tag, name, err)
			}
		}
	}
}

// The inputs are the edits themselves, which get sound checksums.
func valueEdit() *Edit {
	e := &Edit{Summary: summary}
	e.RemovedValues = []*compaction.ValueFile{{File: 2}}
	e.AddedValues = []*compaction.ValueFile{{
		File: 4, Identity: 0xa4, DataKey: 0xd1, FileBytes: 90, ValueBytes: 50,
		Keys: base.Range{Start: []byte("a"), End: []byte("b")}, Log: true, Mixed: true,
	}}
	return e
}

func TestLayoutOfValueFiles(t *testing.T) {
	encoded := valueEdit().Encode()
	formattest.Golden(t, encoded[len((&Edit{Summary: summary}).Encode()):], `
		07 03 010102                             # removed: file
		08 1b 010104 0201a4 0301d1 04015a 050132 # added: file, identity, data key, sizes,
		      060161 070162 080101 090101        # keys, kept log, mixed`)
	if got, err := DecodeEdit(encoded); err != nil || !reflect.DeepEqual(got, valueEdit()) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func FuzzRead(f *testing.F) {
	first := table(1, "a", "m")
	f.Add(edit(nil, first, table(1, "m", "")).Encode(), edit([]*compaction.Table{first}, table(2, "", "b")).Encode())
	f.Add(formattest.Bytes(f, version1Edit), []byte{})
	f.Add(valueEdit().Encode(), valueEdit().Encode())
	f.Fuzz(func(t *testing.T, first, second []byte) {
		file := fileOf(t, first, second)
		var err error
		var state State
		formattest.BoundAllocation(t, len(first)+len(second), 250, func() { state, _, err = Replay(file) })
		if err != nil && !errors.Is(err, base.ErrCorrupt) && !errors.Is(err, base.ErrInvalid) {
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
		if e, err := DecodeEdit(encodeState(state)); err != nil || !bytes.Equal(e.Encode(), encodeState(state)) {
			t.Fatal("the state does not survive a new manifest")
		}
	})
}
