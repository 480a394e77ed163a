package wal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/golang/snappy"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/formattest"
	"github.com/siftkv/sift/internal/base/vfs"
)

// grownFile is a vfs.File in memory.
type grownFile struct {
	vfs.File
	data []byte
}

func (f *grownFile) Append(p []byte) error { f.data = append(f.data, p...); return nil }

// testValue is random, but for every other piece, which compresses.
func testValue(size int) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(value)
	for at := base.PieceBytes; at < size; at += 2 * base.PieceBytes {
		clear(value[at:min(at+base.PieceBytes, size)])
	}
	return value
}

// logOfValues has a record for each size, with one value.
func logOfValues(t testing.TB, keys *base.Keys, sizes ...int) []byte {
	file := new(grownFile)
	w := NewWriter(file, base.LogFile, keys)
	for i, size := range sizes {
		r := Record{Number: base.Commit(i + 1), Payload: testValue(size)}
		h, err := w.AddValue(r, true)
		h.File = 7
		r.Payload = (&base.Record{Kind: base.KindValue, Key: []byte("k"), Value: h.Append(nil), Large: true}).Append(nil, 0)
		if err := errors.Join(err, w.Add(r), w.Flush()); err != nil {
			t.Fatal(err)
		}
	}
	return file.data
}

func TestValuesReadBackWholeInPartsAndCopied(t *testing.T) {
	sizes := []int{4096, base.PieceBytes - 1, base.PieceBytes, base.PieceBytes + 1, 11*base.PieceBytes + 5}
	encrypted, _ := base.NewKeys(make([]byte, base.KeyBytes))
	for _, keys := range []*base.Keys{nil, encrypted} {
		data := logOfValues(t, keys, sizes...)
		log, err := Parse(base.LogFile, "log", data, keys)
		if err != nil {
			t.Fatal(err)
		}
		if err := log.Values().Check(t.Context(), int64(len(data))); err != nil {
			t.Error(err)
		}
		found := slices.Collect(log.Records())
		if len(found) != len(sizes) {
			t.Fatalf("%d records", len(found))
		}
		for i, size := range sizes {
			want, file := testValue(size), new(grownFile)
			var r base.Record
			whole, err := log.Values().Inflate(found[i].Payload)
			if r.Parse(whole); err != nil || r.Large || !bytes.Equal(r.Value, want) {
				t.Fatalf("a value of %d bytes came back as %d: %v", size, len(r.Value), err)
			}
			r.Parse(found[i].Payload)
			w := NewWriter(file, base.ValueFile, keys)
			h, err := w.CopyValue(log.Values(), r.Handle())
			if err := errors.Join(err, w.Flush()); err != nil {
				t.Fatal(err)
			}
			copied, err := OpenValues(base.ValueFile, "val", contents(file.data), keys)
			if err != nil {
				t.Fatal(err)
			}
			start := size / 2 / base.PieceBytes * base.PieceBytes
			if got := make([]byte, size-start); copied.Read(got, h, start) != nil || !bytes.Equal(got, want[start:]) {
				t.Errorf("the copy of a value of %d bytes differs from %d on", size, start)
			}
		}
	}
}

// A power cut can keep a record and lose any page before it.
func TestARecordIsSoundOnlyWithAllItsPieces(t *testing.T) {
	data := logOfValues(t, nil, 5000, 2*base.PieceBytes+5000)
	whole, _ := Parse(base.LogFile, "log", data, nil)
	last := slices.Collect(whole.Records())[1]
	for at := last.Start; at < last.Offset; at += 997 {
		damaged := slices.Clone(data)
		damaged[at] ^= 1
		log, _ := Parse(base.LogFile, "log", damaged, nil)
		if end, err := Replay([]*File{log}, 0, func(Record) bool { return true }); end.Last != 1 || err != nil {
			t.Fatalf("with byte %d changed, replay ended at %d: %v", at, end.Last, err)
		}
		var r base.Record
		r.Parse(last.Payload)
		if !errors.Is(log.Values().Read(make([]byte, r.ValueBytes()), r.Handle(), 0), base.ErrCorrupt) ||
			!errors.Is(log.Values().Check(t.Context(), int64(len(data))), base.ErrCorrupt) {
			t.Fatalf("byte %d was changed unnoticed", at)
		}
	}
}

func FuzzHandle(f *testing.F) {
	log, _ := Parse(base.LogFile, "log", logOfValues(f, nil, 5000, 3*base.PieceBytes), nil)
	for found := range log.Records() {
		var r base.Record
		r.Parse(found.Payload)
		f.Add(r.Value)
	}
	f.Fuzz(func(t *testing.T, handle []byte) {
		h := (&base.Record{Value: handle}).Handle()
		value := make([]byte, min(h.Bytes, 4*base.PieceBytes))
		if err := log.Values().Read(value, h, 0); err != nil && !errors.Is(err, base.ErrCorrupt) {
			t.Error(err)
		}
	})
}

func TestLayoutOfPieces(t *testing.T) {
	file := new(grownFile)
	w := NewWriter(file, base.LogFile, nil)
	w.Identity = 0x1122334455667788
	r := Record{Number: 7, Synced: 5, Payload: []byte("abc")}
	_, firstErr := w.AddValue(r, true)
	r.Payload = bytes.Repeat([]byte("a"), 40)
	h, laterErr := w.AddValue(r, true)
	h.File = 9
	r.Payload = (&base.Record{Kind: base.KindValue, Key: []byte("k"), Value: h.Append(nil), Large: true}).Append(nil, 0)
	if err := errors.Join(firstErr, laterErr, w.Add(r), w.Flush()); err != nil {
		t.Fatal(err)
	}
	formattest.Golden(t, file.data[base.HeaderBytes:], `
		00042269 d984be0a 03000000 02000000 07000000000000 01 616263          # the first piece
		a71170e9 50c59103 06000000 02000000 07000000000000 02 2800619a0100    # a later one, compressed
		d4b7bf0f d4c197c5 08000000 02000000 07000000000000 03 050104 6b 093b281e # the record, with a handle`)

	h = base.Handle{File: 9, Offset: 32}
	h.AddPiece(base.PieceBytes, 300, false)
	h.AddPiece(1, 25, true)
	formattest.Golden(t, h.Append(nil), `09 20 818002 c502 ac02 # file, offset, size, stored size, that of the first piece`)
}

// FuzzValueFile gives any payload sound checksums, so that it reaches the decompressor.
func FuzzValueFile(f *testing.F) {
	f.Add(snappy.Encode(nil, make([]byte, 5000)), uint16(5000), []byte{})
	f.Add([]byte("abc"), uint16(3), logOfValues(f, nil, 5000)[base.HeaderBytes:])
	f.Fuzz(func(t *testing.T, payload []byte, size uint16, rest []byte) {
		file, h := new(grownFile), base.Handle{Offset: base.HeaderBytes}
		w := NewWriter(file, base.ValueFile, nil)
		if err := errors.Join(w.addPiece(&h, &Record{Number: 1, Payload: payload}, int(size), int(size)), w.Flush()); err != nil {
			t.Fatal(err)
		}
		data := append(file.data, rest...)
		values, err := OpenValues(base.ValueFile, "val", contents(data), nil)
		if err != nil {
			t.Fatal(err)
		}
		formattest.BoundAllocation(t, len(data), 4, func() {
			for _, err := range []error{values.Read(make([]byte, size), h, 0), values.Check(t.Context(), int64(len(data)))} {
				if err != nil && !errors.Is(err, base.ErrCorrupt) {
					t.Error(err)
				}
			}
		})
	})
}

func TestNoValueTakesThePlaceOfOneThatWasTakenBack(t *testing.T) {
	disk, w, _ := newLog(t)
	if err := w.Sync(); err != nil {
		t.Fatal(err)
	}
	disk.SetCapacity(disk.UsedBytes() + 6000)
	large := Record{Number: 1, Payload: testValue(5000)}
	_, err := w.AddValue(large, false)
	if err = errors.Join(err, w.Add(record(1, 0)), w.Add(Record{Number: 2, Payload: large.Payload}), w.Sync()); !errors.Is(err, ErrNoRoom) {
		t.Fatalf("got %v", err)
	}
	if w.TakesValues() {
		t.Error("a value could go where the last one was")
	}
	if err := errors.Join(w.Add(large), w.Sync()); err != nil || !w.TakesValues() {
		t.Errorf("no value can go past it: %v", err)
	}
}
