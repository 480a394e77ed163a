package sstable

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/siftkv/sift/internal/base"
)

// rewrite returns a table with its blocks replaced by those that change returns for each. Only
// those after the directory may change in size.
func rewrite(table []byte, change func(block) []block) []byte {
	end := len(table) - base.HeaderBytes
	out := bytes.Clone(table[:base.HeaderBytes])
	for rest := table[base.HeaderBytes:end]; len(rest) > 0; {
		old, _ := frameBlock(rest)
		rest, old.payload = rest[old.size:], bytes.Clone(old.payload)
		for _, b := range change(old) {
			out = appendBlock(out, testIdentity, nil, int64(len(out)), b.kind, b.codec, b.payload)
		}
	}
	return append(out, table[end:]...)
}

func withProperty(table []byte, tag byte) []byte {
	return rewrite(table, func(b block) []block {
		if b.kind == PropertiesBlock {
			b.payload = append(b.payload, tag, 1, 1)
		}
		return []block{b}
	})
}

func withBlock(table []byte, kind BlockKind) []byte {
	return rewrite(table, func(b block) []block {
		if b.kind == SizesBlock {
			return []block{b, {kind: kind, payload: []byte("later")}}
		}
		return []block{b}
	})
}

func TestWhatALaterReleaseMarksIgnorableIsSkipped(t *testing.T) {
	want := testRecords(100)
	data := withProperty(write(t, testFormats[0], want), byte(base.Ignorable))
	for kind := firstIgnorableBlock; kind < 16; kind++ {
		data = withBlock(data, kind)
	}
	_, err := readerOf(data, nil).Verify(t.Context())
	if s, got := salvage(t, data); err != nil || s.Damaged || !slices.EqualFunc(got, want, sameRecord) {
		t.Errorf("Verify gave %v, and Salvage %d records", err, len(got))
	}
}

func TestAnythingElseFromALaterReleaseIsRefusedAndNotSalvaged(t *testing.T) {
	sound := write(t, base.TableFormat{BitsPerKey: 10, Filter: base.NoFilter, Snappy: true}, testRecords(1))
	// A new kind of record or codec comes with a property that announces it.
	const valueHandle, valueFilesTag, ingestedTag = 5, 31, 32
	tables := map[string][]byte{
		"field 32 of a table's properties": withProperty(sound, ingestedTag),
		"field 31 of a table's properties": rewrite(withProperty(sound, valueFilesTag), func(b block) []block {
			if b.kind == DataBlock {
				b.payload[1] = valueHandle
			}
			return []block{b}
		}),
		"value 2 in field 4 of a table format": rewrite(sound, func(b block) []block {
			switch b.kind {
			case DataBlock:
				b.codec = codecDictionary + 1
			case PropertiesBlock:
				b.payload = bytes.Replace(b.payload, []byte{4, 1, 1}, []byte{4, 1, 2}, 1)
			}
			return []block{b}
		}),
	}
	for kind := HeaderBlock + 1; kind < firstIgnorableBlock; kind++ {
		tables[fmt.Sprint("block kind ", kind)] = withBlock(sound, kind)
	}
	for named, data := range tables {
		var q Query
		q.SetKey(testKey(0))
		_, getErr := readerOf(data, nil).Get(&q)
		_, walkErr := walk(readerOf(data, nil), base.Range{}, false)
		_, verifyErr := readerOf(data, nil).Verify(t.Context())
		_, salvageErr := Salvage(memoryFile{bytes.NewReader(data)}, "table", testIdentity, nil, new([]byte))
		for _, err := range []error{getErr, walkErr, verifyErr, salvageErr} {
			if !errors.Is(err, base.ErrInvalid) || errors.Is(err, base.ErrCorrupt) || !strings.HasSuffix(err.Error(), named) {
				t.Errorf("%s gave %v", named, err)
			}
		}
	}
}

func TestALaterFooterIsRefusedEvenIfTheHeaderIsLost(t *testing.T) {
	data := write(t, testFormats[0], testRecords(1))
	footer := data[len(data)-base.HeaderBytes:]
	data[0], footer[8] = 0, base.FormatVersion+1
	binary.LittleEndian.PutUint32(footer[28:], base.Extend(0, footer[:28]))
	if _, err := Identify(memoryFile{bytes.NewReader(data)}, "table"); !errors.Is(err, base.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}
