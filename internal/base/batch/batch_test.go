package batch

import (
	"bytes"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/formattest"
	"github.com/siftkv/sift/memtable"
)

func everyKind(t testing.TB) *Batch {
	b := new(Batch)
	if err := errors.Join(
		b.Put([]byte("a"), []byte("xy"), time.Time{}),
		b.Put([]byte("b"), nil, time.Unix(0, 0x0102030405)),
		b.Delete([]byte("c")),
		b.DeleteRange(base.Range{Start: []byte("d"), End: []byte("e")}),
		b.DeleteAll(),
	); err != nil {
		t.Fatal(err)
	}
	return b
}

func TestLayout(t *testing.T) {
	b := everyKind(t)
	formattest.Golden(t, b.Data, `
		01 01 02 61 7879             # value
		02 01 00 0504030201000000 62 # expiring value
		03 01 00 63                  # tombstone
		04 01 01 64 65               # range delete
		04 00 00                     # of everything`)
	if b.Count != 5 || b.UserBytes != 7 {
		t.Errorf("counted %d writes and %d bytes", b.Count, b.UserBytes)
	}
}

func TestSetExpiryChangesNothingElse(t *testing.T) {
	var got, want Batch
	key, value := make([]byte, 200), []byte("v")
	if err := errors.Join(got.PutTTL(key, value, 0, 1), want.PutTTL(key, value, 40, 2)); err != nil {
		t.Fatal(err)
	}
	got.SetExpiry(0, 42)
	if !bytes.Equal(got.Data, want.Data) {
		t.Errorf("got %x", got.Data)
	}
	formattest.Golden(t, got.Data[:12], `02 c801 01 2a00000000000000`)
}

func TestARefusedWriteAddsNothing(t *testing.T) {
	var b Batch
	long := make([]byte, base.MaxKeyBytes+1)
	for i, err := range []error{
		b.Delete(long),
		b.PutTTL(nil, nil, 1, 0),
		b.DeleteRange(base.Range{Start: []byte("a")}),
		b.DeleteRange(base.Range{Start: []byte("b"), End: []byte("a")}),
		b.DeleteRange(base.Range{End: long}),
	} {
		if !errors.Is(err, base.ErrInvalid) || b.Count+len(b.Data) > 0 {
			t.Errorf("write %d gave %v and left %d bytes", i, err, len(b.Data))
		}
	}
}

func TestValidRefusesMalformedData(t *testing.T) {
	for _, data := range []string{"\x01", "\x01\x02\x00a", "\x00\x00\x00", "\x05\x00\x00", "\x02\x00\x00short", "\x04\x01\x01ba", "\x01\x00\xff\xff\xff\xff\x7f"} {
		if Valid([]byte(data)) {
			t.Errorf("%q passed", data)
		}
	}
}

// A memtable trusts Valid, so whatever passes must be safe to apply and must read back.
func FuzzValid(f *testing.F) {
	f.Add(everyKind(f).Data)
	f.Add(append([]byte("\x01\x80\x01\x00"), make([]byte, 128)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		formattest.BoundAllocation(t, len(data), 200, func() {
			if !Valid(data) {
				return
			}
			mem := memtable.New(0, 0)
			mem.Apply(1, data, nil)
			var last, found base.Record
			for r := (Reader{Rest: data}); r.Next(); {
				last = r.Record
				if found.Parse(last.Append(nil, 0)) == 0 || !reflect.DeepEqual(found, last) {
					t.Fatalf("%v came back as %v", last, found)
				}
			}
			if len(data) > 0 && (!mem.Get(last.Key, filter.Sum(last.Key), &found).Found || found.Kind != last.Kind) {
				t.Fatalf("the last write, %v, reads as %v", last, found)
			}
		})
	})
}

func TestFillingAllocatesLittleMoreThanTwiceTheSize(t *testing.T) {
	const size = 8 << 20
	for _, grown := range []int{0, size + 200} {
		var b Batch
		err := b.Grow(grown)
		allocated, key, value := cap(b.Data), make([]byte, 16), make([]byte, 100)
		for err == nil && len(b.Data) < size {
			before := cap(b.Data)
			if err = b.Put(key, value, time.Time{}); cap(b.Data) != before {
				allocated += cap(b.Data)
			}
		}
		if err != nil || allocated > size*9/4 || grown > 0 && allocated != grown {
			t.Errorf("after Grow(%d), %d bytes took %d: %v", grown, size, allocated, err)
		}
	}
}
