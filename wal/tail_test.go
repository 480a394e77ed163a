package wal

import (
	"bytes"
	"errors"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/formattest"
	"github.com/siftkv/sift/internal/base/vfs"
)

// growing is a file whose writer has come so far. It counts the bytes read.
type growing struct {
	vfs.Reader
	data []byte
	read int
}

func (g *growing) Size() int64 { return int64(len(g.data)) }

func (g *growing) ReadAt(p []byte, off int64) (int, error) {
	n, err := bytes.NewReader(g.data).ReadAt(p, off)
	g.read += n
	return n, err
}

func tailOf(t *testing.T, file *growing) *Tail {
	tail, err := NewTail("log", file, nil)
	if err != nil {
		t.Fatal(err)
	}
	return tail
}

func TestTailGivesEachRecordOnceItIsWhole(t *testing.T) {
	whole := encode(record(1, 0), record(2, 1), record(3, 2))
	for _, reserved := range []int{0, len(whole) + 100} {
		file := &growing{data: whole[:base.HeaderBytes]}
		tail, want := tailOf(t, file), base.Commit(1)
		for size := base.HeaderBytes; size <= len(whole); size++ {
			file.data = append(bytes.Clone(whole[:size]), make([]byte, max(reserved-size, 0))...)
			got, ok, err := tail.Next(want)
			if err != nil || ok != (size == base.HeaderBytes+int(want)*testRecordBytes) || ok && got.Number != want {
				t.Fatalf("with %d bytes, record %d gave %+v, %v, %v", size, want, got, ok, err)
			}
			if ok {
				want++
			}
		}
	}
}

func TestTailTellsDamageFromATear(t *testing.T) {
	for synced, want := range map[base.Commit]error{1: nil, 2: base.ErrCorrupt} {
		for at := range testRecordBytes {
			data := encode(record(1, 0), record(2, 1), record(3, synced))
			data[base.HeaderBytes+testRecordBytes+at] ^= 0x10
			if _, ok, err := tailOf(t, &growing{data: data}).Next(2); ok || !errors.Is(err, want) {
				t.Fatalf("byte %d, with %d synced, gave %v, %v", at, synced, ok, err)
			}
		}
	}
}

func TestTailThatResumesReadsLittle(t *testing.T) {
	long := record(1, 0)
	long.Payload = make([]byte, 1<<20)
	file := &growing{data: append(encode(long, record(2, 1)), make([]byte, 1<<20)...)}
	first := tailOf(t, file)
	_, _, err := first.Next(1)
	file.read = 0
	second := tailOf(t, file)
	second.Mark = first.Mark
	_, ok, nextErr := second.Next(2)
	_, more, endErr := second.Next(3)
	if err := errors.Join(err, nextErr, endErr); err != nil || !ok || more || file.read > 4*minReadBytes {
		t.Errorf("got %v, %v, %v, from %d bytes", ok, more, err, file.read)
	}
}

func TestLayoutOfATimedRecord(t *testing.T) {
	r := Record{Number: 5, Synced: 3, Time: 0x0102030405060708}
	formattest.Golden(t, r.appendHeader(nil, recordAlone, true)[lagOffset:], `02000000 0500000000000000 0807060504030201`)
}
