package sstable

import (
	"encoding/binary"

	"github.com/siftkv/sift/internal/base"
)

// A segment's sample is about one in SampleEvery of its records, without their values. Counts alone
// cannot tell which keys other runs have too, or which have expired. It is encoded as a data block
// is, but is never compressed and may have any number of entries.

// SampleEvery is how many records of its kind a sampled one stands for.
const SampleEvery = 16

type sampleWriter struct {
	entries []byte
	shared  int // of the last key, with the last that was sampled
	seen    [len(Counts{})]uint32
}

// add takes every record, with the number of bytes that its key shares with the one before.
func (s *sampleWriter) add(r *base.Record, shared int, wanted bool) {
	if s.shared = min(s.shared, shared); !wanted {
		return
	}
	// Which of each group is picked follows the golden ratio, so that no pattern in the keys can hide.
	const golden = 0x9e3779b9
	seen := &s.seen[KindIndex(r)]
	if *seen++; *seen%SampleEvery != *seen/SampleEvery*golden/(1<<32/SampleEvery) {
		return
	}
	bare := base.Record{Kind: r.Kind, Key: r.Key, Expires: r.Expires}
	s.entries, s.shared = bare.Append(binary.AppendUvarint(s.entries, uint64(s.shared)), s.shared), len(r.Key)
}

// drain appends a segment's sample, and starts the next.
func (s *sampleWriter) drain(dst []byte) []byte {
	dst = append(dst, s.entries...)
	s.entries, s.shared = s.entries[:0], 0
	return dst
}

// Sample lends visit one in so many of the sampled records in keys. It reads no data block.
func (r *Reader) Sample(keys base.Range, every int, b *Buffers, visit func(*base.Record)) error {
	d, err := r.directory()
	if err != nil || len(d.segments) == 0 {
		return err
	}
	// A segment's sample is read whole, so where few records are wanted, whole segments are passed over.
	const leastPerSegment = 16
	first, last := d.fences.Span(keys)
	step := min(max(every*leastPerSegment/(segmentKeys/SampleEvery), 1), last+1-first)
	for i, n := first+step/2, 0; i <= last && err == nil; i += step {
		err = r.readSample(d, i, b, func(record *base.Record) {
			if n++; n%max(every/step, 1) == 0 && keys.Contains(record.Key) {
				visit(record)
			}
		})
	}
	return err
}

// readSample reads what lies between a segment's index and the next filter, if anything does.
func (r *Reader) readSample(d *directory, segment int, b *Buffers, visit func(*base.Record)) error {
	s := &d.segments[segment]
	start, end := s.filterOffset+int64(s.filterSize)+int64(s.indexSize), d.filterOffset(segment+1)
	if start == end {
		return nil
	}
	stored, err := r.readBlock(SampleBlock, start, end-start, &b.stored)
	var record base.Record
	var key []byte
	for rest := stored.payload; len(rest) > 0; {
		shared, size := parseEntry(rest, &record)
		if size == 0 || shared > len(key) {
			return r.corrupt(start, "malformed sample")
		}
		key, rest = append(key[:shared], record.Key...), rest[size:]
		record.Key = key
		visit(&record)
	}
	return err
}
