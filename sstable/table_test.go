package sstable

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/formattest"
)

const testIdentity base.Identity = 0x1122334455667788

var testFormats = []base.TableFormat{
	{BitsPerKey: 10, Filter: filter.KindBloom, PrefixBytes: 5, Snappy: true},
	{BitsPerKey: 10, Filter: filter.KindRibbon, Snappy: true},
	{BitsPerKey: 10, Filter: base.NoFilter},
}

var testDeletes = base.Ranges{{Start: []byte("x"), End: []byte("y")}}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error        { return nil }
func (memoryFile) Prefetch(_, _ int64) {}

func readerOf(data []byte, c *cache.Cache) *Reader {
	return NewReader(memoryFile{bytes.NewReader(data)}, "table", testIdentity, nil, c)
}

// cacheAll reports whether every segment could be cached.
func cacheAll(r *Reader) bool {
	d, err := r.directory()
	for i := 0; err == nil && i < len(d.segments); i++ {
		s := &d.segments[i]
		if r.admits(s, 0) {
			r.startCaching(s)
		}
		if r.workers.Wait(); s.all.Load() == nil {
			return false
		}
	}
	return err == nil
}

func testKey(i int) []byte { return fmt.Appendf(nil, "k%06d", i) }

// testRecords are of every kind, and have the even keys.
func testRecords(n int) []base.Record {
	records := make([]base.Record, n)
	for i := range records {
		r := &records[i]
		*r = base.Record{Kind: base.Kind(1 + i%3), Key: testKey(2 * i)}
		if r.Kind != base.KindTombstone {
			r.Value = bytes.Repeat([]byte{byte(i)}, i%23)
		}
		if i%999 == 996 {
			r.Value = make([]byte, 3*blockBytes)
		}
		if r.Kind == base.KindExpiring {
			r.Expires = base.Time(i)
		}
	}
	return records
}

func write(t testing.TB, format base.TableFormat, records []base.Record) []byte {
	var out bytes.Buffer
	var w Writer
	w.Reset(&out, testIdentity, nil, format, 7)
	for i := range records {
		if err := w.Add(&records[i]); err != nil {
			t.Fatal(err)
		}
	}
	if _, size, err := w.Finish(testDeletes); err != nil || size != int64(out.Len()) {
		t.Fatal(size, err)
	}
	return out.Bytes()
}

func sameRecord(a, b base.Record) bool {
	return a.Kind == b.Kind && a.Expires == b.Expires && bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value)
}

func collect(next func() ([]base.Record, error)) (all []base.Record, err error) {
	for {
		records, err := next()
		if len(records) == 0 {
			return all, err
		}
		for _, r := range records {
			r.Key, r.Value = bytes.Clone(r.Key), bytes.Clone(r.Value)
			all = append(all, r)
		}
	}
}

// walk returns a range's records in ascending order, whichever way it walks.
func walk(r *Reader, keys base.Range, backward bool) ([]base.Record, error) {
	var it Iter
	it.Seek(r, keys, backward)
	records, err := collect(it.Next)
	it.Seek(nil, base.Range{}, false)
	if backward {
		slices.Reverse(records)
	}
	return records, err
}

func salvage(t testing.TB, data []byte) (*Salvaged, []base.Record) {
	s, err := Salvage(memoryFile{bytes.NewReader(data)}, "table", testIdentity, nil, new([]byte))
	if err != nil {
		t.Fatal(err)
	}
	var it SalvageIter
	it.Seek(s, base.Range{})
	records, err := collect(it.Next)
	if err != nil || int64(len(records)) != s.Keys {
		t.Fatalf("%d of %d salvaged records were read, with %v", len(records), s.Keys, err)
	}
	return s, records
}

func TestLayout(t *testing.T) {
	formattest.Golden(t, write(t, testFormats[2], testRecords(3)), `
		7369667473737400 02000000 8877665544332211 0700000000000000 bd26694b # header
		199381d4 10 1e                                                       # data
			00 01 07 00 6b303030303030
			06 02 01 01 0100000000000000 32 01
			06 03 01 00 34
		f6889417 30 10 00000000 00000000 00000000 24000000                   # index
		a3f25b62 40 24 00000000 00000000 00000000                            # directory
			2000000000000000 4400000000000000 00000000 16000000
		e8f9ca3c 50 05 04 01 01 78 79                                        # range deletes
		b3300f23 80 42 01 0d 0108 0000000000002440 030103 020107             # properties: format, commit
			030103 040101 050101                                             # keys, tombstones, range deletes
			060123 07010a                                                    # raw and tombstone bytes
			080101 09010e                                                    # expiring keys and bytes
			0a0101 0b0101 0c0101 0d0101 0e0101 0f0101 100101 110101 120101   # expiries
		7a4294c3 70 0f 03000000 2a000000                                     # sizes
			01000000 01 01 01                                                # block counts
		7369667473737400 02000000 8877665544332211 5a00000000000000 ab1f05ff # footer`)
}

func TestEveryReadFindsWhatWasWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, format := range testFormats {
		for i, n := range []int{0, 1, 33, 2*segmentKeys + 100, 0, 1, 33, 2*segmentKeys + 100} {
			want := testRecords(n)
			r := readerOf(write(t, format, want), cache.New(1<<20))
			if i >= 4 && !cacheAll(r) {
				t.Fatalf("a table of %d keys was not cached", n)
			}
			if props, err := r.Verify(t.Context()); err != nil || props.Keys != int64(n) {
				t.Fatal(props, err)
			}
			var q Query
			for i := range 2 * n {
				q.SetKey(testKey(i))
				if probe, err := r.Get(&q); err != nil || probe.Found != (i%2 == 0) || probe.Found && !sameRecord(q.Record, want[i/2]) {
					t.Fatalf("%s gave %+v, %v", q.Key, q.Record, err)
				}
			}
			q.SetKey([]byte("xx"))
			if probe, err := r.Get(&q); err != nil || !probe.Found || q.Record.Kind != base.KindRangeDelete {
				t.Fatalf("a deleted key gave %+v, %v", q.Record, err)
			}
			for i := range 20 {
				lo := random.IntN(2*n + 1)
				hi := lo + random.IntN(2*n-lo+1)
				got, err := walk(r, base.Range{Start: testKey(lo), End: testKey(hi)}, i%2 == 0)
				if err != nil || !slices.EqualFunc(got, want[(lo+1)/2:(hi+1)/2], sameRecord) {
					t.Fatalf("keys %d to %d gave %d records, %v", lo, hi, len(got), err)
				}
			}
		}
	}
}

func TestWriterRefusesKeysOutOfOrder(t *testing.T) {
	for _, key := range []string{"b", "bb", "ba", ""} {
		var w Writer
		w.Reset(new(bytes.Buffer), testIdentity, nil, testFormats[0], 1)
		err := errors.Join(w.Add(&base.Record{Kind: base.KindValue, Key: []byte("bb")}), w.Add(&base.Record{Kind: base.KindValue, Key: []byte(key)}))
		if !errors.Is(err, errOrder) {
			t.Errorf("%q gave %v", key, err)
		}
	}
}
