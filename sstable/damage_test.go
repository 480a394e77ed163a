package sstable

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/formattest"
)

// reseal gives a mutated table sound checksums, so that the code behind them sees the
// mutation. It calls change, if that is not nil, on each block first.
func reseal(data []byte, change func(kind BlockKind, payload []byte)) []byte {
	if data = bytes.Clone(data); len(data) < 2*base.HeaderBytes {
		return data
	}
	end := len(data) - base.HeaderBytes
	for at := base.HeaderBytes; at < end; {
		b, _ := parseBlock(data[at:end], testIdentity, int64(at))
		if b.size == 0 {
			break
		}
		if change != nil {
			change(b.kind, b.payload)
		}
		binary.LittleEndian.PutUint32(data[at:], testIdentity.Checksum(int64(at), data[at+blockKindOffset:at+b.size]))
		at += b.size
	}
	for _, header := range [][]byte{data, data[end:]} {
		base.TableFile.AppendHeader(header[:0], base.Header{Identity: testIdentity, Field: binary.LittleEndian.Uint64(header[20:])})
	}
	return data
}

func TestVerifyAndSalvageNoticeEveryFlipAndCut(t *testing.T) {
	for _, want := range [][]base.Record{testRecords(100), alikeRecords(40)} {
		checkEveryFlipAndCut(t, want)
	}
}

func checkEveryFlipAndCut(t *testing.T, want []base.Record) {
	sound := write(t, testFormats[0], want)
	for at := range sound {
		flipped := bytes.Clone(sound)
		flipped[at] ^= 1 << (at % 8)
		for _, data := range [][]byte{flipped, sound[:at]} {
			if _, err := readerOf(data, nil).Verify(t.Context()); !errors.Is(err, base.ErrCorrupt) {
				t.Fatalf("damage at %d gave %v", at, err)
			}
			s, got := salvage(t, data)
			if !s.Damaged || len(data) == len(sound) && len(got) < len(want)-maxBlockRecords {
				t.Fatalf("damage at %d left %d records, and Damaged %v", at, len(got), s.Damaged)
			}
			for _, r := range want {
				if len(got) > 0 && sameRecord(got[0], r) {
					got = got[1:]
				} else if _, lost := s.Lost(nil).Find(r.Key); !lost {
					t.Fatalf("damage at %d lost %s silently", at, r.Key)
				}
			}
			if _, lost := s.Lost(nil).Find(testDeletes[0].Start); len(got) > 0 || len(s.Deletes) == 0 && !lost {
				t.Fatalf("damage at %d made up a record or lost a range delete silently", at)
			}
		}
	}
}

// These are what a bug or bad memory would leave: wrong bytes under a right checksum.
func TestVerifyLooksBehindChecksums(t *testing.T) {
	format := testFormats[0]
	format.Snappy = false
	sound := write(t, format, testRecords(100))
	for _, c := range []struct {
		kind   BlockKind
		change func(payload []byte)
		want   string
	}{
		{FilterBlock, func(p []byte) { clear(p[:8]) }, "filter denies"},
		{DataBlock, func(p []byte) { p[bytes.IndexByte(p, 'k')+6] = '9' }, "out of order"},
		{IndexBlock, func(p []byte) { p[bytes.IndexByte(p, 'k')]++ }, "does not lead"},
		{IndexBlock, func(p []byte) { p[len(p)-4]-- }, "checksum"},
		{PropertiesBlock, func(p []byte) { p[23]++ }, "properties"},
		{PropertiesBlock, func(p []byte) { p[20]++ }, "header"},
		{PropertiesBlock, func(p []byte) { p[14]-- }, "filter denies"}, // Another prefix length.
	} {
		data := reseal(sound, func(kind BlockKind, payload []byte) {
			if kind == c.kind {
				c.change(payload)
			}
		})
		if _, err := readerOf(data, nil).Verify(t.Context()); !errors.Is(err, base.ErrCorrupt) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

// Unbounded, the search would checksum about 100 GB here.
func TestSalvageCrossesGarbageThatClaimsLongBlocks(t *testing.T) {
	records := testRecords(100)
	records[0].Value = make([]byte, 1<<20)
	data := write(t, testFormats[2], records)
	copy(data[100:1<<20], bytes.Repeat([]byte("\x10\xff\xff\x1f"), 1<<18))
	if _, got := salvage(t, data); !slices.EqualFunc(got, records[1:], sameRecord) {
		t.Errorf("%d records were saved", len(got))
	}
}

// exercise reads a table in every way. If Verify passes it, all of them must agree.
func exercise(t *testing.T, data, key []byte) {
	r := readerOf(data, cache.New(1<<20))
	_, verifyErr := r.Verify(t.Context())
	forward, forwardErr := walk(r, base.Range{}, false)
	if len(key) > 0 && key[len(key)-1]%2 == 0 {
		cacheAll(r)
	}
	defer r.Close()
	backward, backwardErr := walk(r, base.Range{}, true)
	if _, err := Salvage(memoryFile{bytes.NewReader(data)}, "table", testIdentity, nil, new([]byte)); errors.Is(err, base.ErrInvalid) && verifyErr != nil {
		return // It looks like the work of a later release.
	}
	_, salvaged := salvage(t, data)

	var q Query
	q.SetKey(key)
	_, getErr := r.Get(&q)
	_, prefixErr := r.MayHoldRange(base.Prefix(key), &q.Buffers)
	_, shareErr := r.Estimate(base.Prefix(key), &Buffers{Uncached: true})
	_, rangeErr := walk(r, base.Prefix(key), len(key)%2 == 0)
	sampleErr := r.Sample(base.Range{}, 1, &q.Buffers, func(*base.Record) {})
	r.Weigh(&q)
	r.MayHoldLarge(&q)
	var p Prefetcher
	p.Add(r, q.Key, q.Hash)
	p.Run(&q.Buffers)
	for _, err := range []error{verifyErr, forwardErr, backwardErr, getErr, prefixErr, shareErr, rangeErr, sampleErr} {
		if err != nil && (verifyErr == nil || !errors.Is(err, base.ErrCorrupt) && !errors.Is(err, base.ErrInvalid)) {
			t.Fatal(err)
		}
	}
	if verifyErr != nil {
		return
	}
	if !slices.EqualFunc(forward, backward, sameRecord) || !slices.EqualFunc(forward, salvaged, sameRecord) {
		t.Fatalf("walks found %d, %d and %d records", len(forward), len(backward), len(salvaged))
	}
	for _, want := range forward {
		q.SetKey(want.Key)
		if probe, err := r.Get(&q); err != nil || !probe.Found || !sameRecord(q.Record, want) {
			t.Fatalf("%q gave %+v, %v", want.Key, q.Record, err)
		}
	}
}

func TestNoByteBehindASoundChecksumBreaksAReader(t *testing.T) {
	for _, format := range testFormats {
		sound := write(t, format, testRecords(36))
		for at := range sound {
			if testing.Short() && at%7 != 0 {
				continue
			}
			for _, b := range []byte{0xff, sound[at] + 1} {
				data := bytes.Clone(sound)
				data[at] = b
				exercise(t, reseal(data, nil), testKey(at%80))
			}
		}
	}
}

func FuzzTable(f *testing.F) {
	for i, n := range []int{40, 130, 70} {
		f.Add(write(f, testFormats[i], testRecords(n)), testKey(n))
	}
	f.Add(write(f, testFormats[0], alikeRecords(30)), testKey(8))
	f.Add(write(f, testFormats[0], nil), []byte("x"))
	version1, err := os.ReadFile("testdata/dictionary-v1.sst")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(version1, testKey(8))
	f.Fuzz(func(t *testing.T, data, key []byte) {
		// Snappy and shared prefixes may each expand honest data, and the walks copy it.
		formattest.BoundAllocation(t, len(data)+len(key), 2000, func() {
			exercise(t, data, key)
			exercise(t, reseal(data, nil), key)
		})
	})
}
