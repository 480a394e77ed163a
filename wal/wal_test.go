package wal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/formattest"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

const testIdentity = 0x1122334455667788

func encode(records ...Record) []byte {
	data := base.LogFile.AppendHeader(nil, base.Header{Identity: testIdentity})
	for _, r := range records {
		header := r.appendHeader(nil, recordAlone, false)
		base.Identity(testIdentity).SealFrame(int64(len(data)), header, r.Payload)
		data = append(append(data, header...), r.Payload...)
	}
	return data
}

const testRecordBytes = RecordHeaderBytes + 1

func record(number, synced base.Commit) Record {
	return Record{Number: number, Synced: synced, Payload: []byte{byte(number)}}
}

func replay(t *testing.T, contents ...[]byte) (base.Commit, error) {
	var files []*File
	for _, data := range contents {
		file, err := Parse(base.LogFile, "log", data, nil)
		if err != nil {
			return 0, err
		}
		files = append(files, file)
	}
	next := base.Commit(1)
	end, err := Replay(files, 0, func(r Record) bool {
		if r.Number != next {
			t.Fatalf("got record %d, want %d", r.Number, next)
		}
		next++
		return true
	})
	return end.Last, err
}

func TestLayout(t *testing.T) {
	formattest.Golden(t, encode(Record{Number: 7, Synced: 5, Payload: []byte("abc")}), `
		736966746c6f6700 02000000 8877665544332211 0000000000000000 02d2ecdc # header
		0387499b d984be0a 03000000 02000000 0700000000000000 616263          # record`)
}

func newLog(t *testing.T) (disk *faultfs.FS, w *Writer, readBack func() *File) {
	disk = faultfs.New()
	dir, err := disk.OpenDir("/")
	if err != nil {
		t.Fatal(err)
	}
	file, err := dir.CreateLog("log", vfs.Access{})
	if err != nil {
		t.Fatal(err)
	}
	return disk, NewWriter(file, base.LogFile, nil), func() *File {
		log, err := Parse(base.LogFile, "log", disk.Files()["/log"], nil)
		if err != nil {
			t.Fatal(err)
		}
		return log
	}
}

func TestAFullDiskTakesBackAGroupAndLeavesTheLogUsable(t *testing.T) {
	disk, w, readBack := newLog(t)
	if err := errors.Join(w.Add(record(1, 0)), w.Sync()); err != nil {
		t.Fatal(err)
	}
	disk.SetCapacity(disk.UsedBytes() + 1000)
	err := errors.Join(w.Add(record(2, 1)), w.Add(record(3, 1)), w.Add(Record{Number: 4, Synced: 1, Payload: make([]byte, 2000)}), w.Sync())
	if !errors.Is(err, ErrNoRoom) || !vfs.IsFull(err) {
		t.Fatalf("got %v", err)
	}
	if err := errors.Join(w.Add(record(2, 1)), w.Sync()); err != nil {
		t.Fatal(err)
	}
	if end, err := Replay([]*File{readBack()}, 0, func(Record) bool { return true }); err != nil || end.Last != 2 || end.DroppedBytes != 0 {
		t.Errorf("the replay ended with %+v, %v", end, err)
	}
}

func TestReplayTellsOfATailThatItDrops(t *testing.T) {
	data := append(encode(record(1, 0), record(2, 1)), make([]byte, 2000)...)
	data[base.HeaderBytes+2*testRecordBytes-1] ^= 0x80
	file, _ := Parse(base.LogFile, "log", data, nil)
	if end, err := Replay([]*File{file}, 0, func(Record) bool { return true }); err != nil || end.Last != 1 || end.DroppedBytes != testRecordBytes || end.Path != "log" {
		t.Errorf("the replay ended with %+v, %v", end, err)
	}
}

func TestWrittenRecordsAreReadBack(t *testing.T) {
	_, w, readBack := newLog(t)
	var err error
	var want []Record
	for i, size := range []int{0, 1, maxBufferedBytes - RecordHeaderBytes, 3 * maxBufferedBytes, 10} {
		want = append(want, Record{Number: base.Commit(i + 1), Synced: base.Commit(i / 2), Payload: bytes.Repeat([]byte{byte(i)}, size)})
		err = errors.Join(err, w.Add(want[i]))
	}
	if err := errors.Join(err, w.Sync()); err != nil {
		t.Fatal(err)
	}
	file := readBack()
	if !slices.EqualFunc(slices.Collect(file.Records()), want, func(f Found, r Record) bool {
		return f.Intact && f.Number == r.Number && f.Synced == r.Synced && bytes.Equal(f.Payload, r.Payload)
	}) {
		t.Error("the records differ")
	}
}

func TestABadRecordIsDamageOnlyIfALaterOneVouchesForIt(t *testing.T) {
	for at := base.HeaderBytes; at < base.HeaderBytes+4*testRecordBytes; at++ {
		data := encode(record(1, 0), record(2, 1), record(3, 1), record(4, 2))
		data[at] ^= 0x10
		before := (at - base.HeaderBytes) / testRecordBytes
		last, err := replay(t, data)
		corrupt, damaged := errors.AsType[*base.CorruptError](err)
		if last != base.Commit(before) || damaged != (before < 2) || damaged && corrupt.Offset != int64(base.HeaderBytes+before*testRecordBytes) {
			t.Errorf("a flip at %d gave %d records and %v", at, last, err)
		}
	}
}

func TestACutLogIsAPrefixUnlessTheNextVouchesForMore(t *testing.T) {
	data := encode(record(1, 0), record(2, 1))
	for size := base.HeaderBytes; size < len(data); size++ {
		want := base.Commit((size - base.HeaderBytes) / testRecordBytes)
		if last, err := replay(t, data[:size], encode(record(3, 0))); last != want || err != nil {
			t.Errorf("a cut at %d gave %d records and %v", size, last, err)
		}
		if _, err := replay(t, data[:size], encode(record(3, 2))); !errors.Is(err, base.ErrCorrupt) {
			t.Errorf("a cut at %d of synced records gave %v", size, err)
		}
	}
}

func TestARecordPassesOnlyInItsOwnPlace(t *testing.T) {
	body := encode(record(1, 0))[base.HeaderBytes:]
	moved := append(append(encode(), 0), body...)
	foreign := append(base.LogFile.AppendHeader(nil, base.Header{Identity: 1}), body...)
	for _, data := range [][]byte{moved, foreign} {
		if last, err := replay(t, data); last != 0 || err != nil {
			t.Errorf("got %d records and %v", last, err)
		}
	}
}

// reseal gives a mutated log sound checksums, so that the code behind them sees the mutation.
func reseal(data []byte) []byte {
	const id base.Identity = testIdentity
	data = append(encode(), data[min(len(data), base.HeaderBytes):]...)
	for at := base.HeaderBytes; at+RecordHeaderBytes <= len(data); {
		h, payload := data[at:], data[at+RecordHeaderBytes:]
		payload = payload[:min(binary.LittleEndian.Uint32(h[8:]), uint32(len(payload)))]
		binary.LittleEndian.PutUint32(h[4:], id.Checksum(int64(at), payload))
		binary.LittleEndian.PutUint32(h, id.Checksum(int64(at), h[4:RecordHeaderBytes]))
		at += RecordHeaderBytes + len(payload)
	}
	return data
}

func FuzzReplay(f *testing.F) {
	f.Add(encode(record(1, 0), record(2, 1)), encode(record(3, 1)))
	f.Add(append(encode(record(1, 0)), make([]byte, 100)...), encode(record(5, 4)))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		formattest.BoundAllocation(t, len(first)+len(second), 4, func() {
			_, _ = replay(t, first, second)
			if _, err := replay(t, reseal(first), reseal(second)); err != nil && !errors.Is(err, base.ErrCorrupt) {
				t.Fatal(err)
			}
		})
	})
}
