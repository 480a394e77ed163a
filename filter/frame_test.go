package filter

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"io"
	"os"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

func save(t *testing.T, path string, data []byte) {
	t.Helper()
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
}

func allocatedBytes(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func golden(t *testing.T, name string, data []byte) []byte {
	t.Helper()
	path := "testdata/" + name + ".golden"
	if *update {
		save(t, path, data)
	}
	want := must(os.ReadFile(path))
	if !bytes.Equal(data, want) {
		t.Errorf("%s has changed: stored filters may now deny their keys", name)
	}
	return want
}

func TestBytesNeverChange(t *testing.T) {
	keys := append(numbered("key", 4200), nil) // two Ribbon shards
	for name, newFilter := range makers {
		file := golden(t, name, must(newFilter(keys, 0.1).MarshalBinary()))
		if countFound(must(Read(bytes.NewReader(file))), keys) != len(keys) {
			t.Errorf("the stored %s denies a key", name)
		}
	}
	hashes := make([]Hash, 500)
	for i, key := range keys[:500] {
		hashes[i] = Sum(key)
	}
	for name, kind := range kinds {
		var b Builder
		golden(t, name+"-blocks", b.Append(b.Append(nil, kind, hashes, 9.5), kind, hashes, 30))
	}
}

func TestFiltersReadBackFromOneStream(t *testing.T) {
	keys := numbered("in", 150_000) // several doublings of the reader's array
	var stream bytes.Buffer
	var written [][]byte
	for _, newFilter := range makers {
		f := newFilter(keys, 0.01)
		written = append(written, must(f.MarshalBinary()))
		if n := must(f.WriteTo(&stream)); n != int64(len(written[len(written)-1])) {
			t.Errorf("%T: WriteTo counted %d bytes", f, n)
		}
	}
	for _, want := range written {
		f := must(Read(iotest.HalfReader(&stream))).(stored)
		if countFound(f, keys) != len(keys) || !bytes.Equal(must(f.MarshalBinary()), want) {
			t.Errorf("%T came back changed", f)
		}
	}
}

func TestEveryDamageIsNoticed(t *testing.T) {
	for name, newFilter := range makers {
		f := newFilter(numbered("in", 100), 0.01)
		good := must(f.MarshalBinary())
		for bit := range 8 * len(good) {
			bad := slices.Clone(good)
			bad[bit/8] ^= 1 << (bit % 8)
			checkIs(t, f.UnmarshalBinary(bad), ErrCorrupt)
		}
		for size := range good {
			checkIs(t, f.UnmarshalBinary(good[:size]), ErrCorrupt)
		}
		checkIs(t, f.UnmarshalBinary(append(slices.Clone(good), 0)), ErrCorrupt)
		if !bytes.Equal(must(f.MarshalBinary()), good) {
			t.Errorf("a failed unmarshal changed the %s", name)
		}
	}
}

func TestUnmarshalRefusesAnotherKind(t *testing.T) {
	checkIs(t, new(Bloom).UnmarshalBinary(must(must(NewClassic(1, 0.1)).MarshalBinary())), ErrInvalid)
}

// reseal makes a frame's checksums right, so that what lies behind them is tested too.
func reseal(frame []byte) []byte {
	const bodyAt = frameFieldsBytes + checksumBytes
	frame = slices.Clone(frame)
	if end := len(frame) - checksumBytes; end >= bodyAt {
		copy(frame[frameFieldsBytes:], checksum(frame[:frameFieldsBytes]))
		copy(frame[end:], checksum(frame[bodyAt:end]))
	}
	return frame
}

func TestReadRefusesImpossibleHeaders(t *testing.T) {
	for name, newFilter := range makers {
		good := must(newFilter(nil, 0.01).MarshalBinary())
		for what, change := range map[string]func([]byte){
			"version": func(b []byte) { b[4] = 2 },
			"kind":    func(b []byte) { b[5] = 9 },
			"probes":  func(b []byte) { b[7] = 1 },
			"empty":   func(b []byte) { binary.LittleEndian.PutUint64(b[8:], 0) },
			"largest": func(b []byte) { binary.LittleEndian.PutUint64(b[8:], maxBytes) },
			"huge":    func(b []byte) { binary.LittleEndian.PutUint64(b[8:], 1<<63) },
		} {
			bad := slices.Clone(good)
			change(bad)
			var err error
			spent := allocatedBytes(func() { _, err = Read(bytes.NewReader(reseal(bad))) })
			if !errors.Is(err, ErrCorrupt) || spent > 1<<20 {
				t.Errorf("%s, %s: error %v after allocating %d bytes", name, what, err, spent)
			}
		}
	}
}

func TestIOErrorsKeepTheirCause(t *testing.T) {
	cause := errors.New("unplugged")
	r, w := io.Pipe()
	r.CloseWithError(cause)
	c := must(NewClassic(10, 0.01))
	_, err := c.WriteTo(w)
	checkIs(t, err, cause)
	checkIs(t, c.WriteGuava(w), cause)

	_, err = Read(io.MultiReader(bytes.NewReader(must(c.MarshalBinary())[:25]), iotest.ErrReader(cause)))
	if !errors.Is(err, cause) || errors.Is(err, ErrCorrupt) {
		t.Errorf("a failing reader gave %v", err)
	}
}

func FuzzRead(f *testing.F) {
	keys := numbered("in", 40)
	for _, newFilter := range makers {
		f.Add(must(newFilter(keys, 0.1).MarshalBinary()))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, data := range [][]byte{input, reseal(input)} {
			r := bytes.NewReader(data)
			read, err := Read(r)
			if err != nil {
				checkIs(t, err, ErrCorrupt)
				continue
			}
			countFound(read, keys)
			if !bytes.Equal(must(read.(stored).MarshalBinary()), data[:len(data)-r.Len()]) {
				t.Fatal("does not write back as read")
			}
			if g, ok := read.(growing); ok && countFound(filled(g, keys), keys) != len(keys) {
				t.Fatal("lost a key")
			}
		}
	})
}
