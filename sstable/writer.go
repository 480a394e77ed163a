package sstable

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/fence"
)

const writeBufferBytes = 256 << 10

var errOrder = errors.New("sift: keys given to a table are out of order")

// Writer writes tables, one after another, reusing its memory. Its zero value is
// ready for Reset.
type Writer struct {
	// Overlaps says that older runs may have some of the table's keys. Only then are its lasting
	// values sampled.
	Overlaps bool

	out      io.Writer
	identity base.Identity
	cipher   *base.Cipher
	header   []byte
	props    Properties
	expiries expirySample
	referred map[base.FileNum]int64
	counter  blockCounter
	buffer   []byte
	flushed  int64
	lastKey  []byte

	data        []byte // the block being filled
	dataRecords int
	lastLarge   bool
	compressor  compressor

	// The segment being filled.
	hashes      []filter.Hash
	sample      sampleWriter
	keys        int
	entryBytes  int64 // with whole keys
	blockFences keyList
	sharedByAll int // the length of its keys' common prefix
	dataOffset  int64

	// Finished segments' filters, indexes and samples wait for the end of the data.
	segments      []pendingSegment
	pendingBytes  int
	sizes         []byte // the start of the sizes block
	segmentFences keyList
	filters       filter.Builder
}

type pendingSegment struct {
	dataOffset            int64
	filter, index, sample []byte
}

// keyList is a list of copies of keys.
type keyList struct {
	keys   [][]byte
	values []uint32
	bytes  []byte
}

func (l *keyList) add(key []byte, value uint32) {
	l.values = append(l.values, value)
	l.bytes = append(l.bytes, key...)
	l.keys = append(l.keys, l.bytes[len(l.bytes)-len(key):])
}

// drain appends the keys as a fence.List, and forgets them.
func (l *keyList) drain(dst []byte) []byte {
	dst = fence.Append(dst, l.keys, l.values)
	l.keys, l.values, l.bytes = l.keys[:0], l.values[:0], l.bytes[:0]
	return dst
}

// Reset starts a table that holds commits up to the given one. The previous table, if
// any, must have been finished.
func (w *Writer) Reset(out io.Writer, id base.Identity, keys *base.Keys, format base.TableFormat, commit base.Commit) {
	if format.Filter == base.NoFilter {
		format.PrefixBytes = 0
	}
	w.header, w.cipher = keys.Begin(base.TableFile, base.Header{Identity: id, Field: uint64(commit)})
	w.out, w.identity, w.props = out, id, Properties{Format: format, Commit: commit, DataKey: w.cipher.DataKey()}
	w.expiries = expirySample{points: w.expiries.points[:0]}
	w.counter, w.sample.seen, w.referred = blockCounter{}, [len(Counts{})]uint32{}, map[base.FileNum]int64{}
	w.buffer = append(w.buffer[:0], w.header...)
	w.flushed, w.lastKey = 0, w.lastKey[:0]
	w.segments, w.pendingBytes, w.sizes = w.segments[:0], 0, w.sizes[:0]
}

// Size returns about how large the table would be if it were finished now.
func (w *Writer) Size() int64 { return w.offset() + int64(w.pendingBytes) }

// LastKey returns the last key added, which the next Add overwrites.
func (w *Writer) LastKey() []byte { return w.lastKey }

func (w *Writer) offset() int64 { return w.flushed + int64(len(w.buffer)) }

// Add adds a value or tombstone whose key is after all those added so far.
func (w *Writer) Add(r *base.Record) error {
	shared := base.SharedPrefix(w.lastKey, r.Key)
	if w.props.Keys > 0 && (shared == len(r.Key) || shared < len(w.lastKey) && r.Key[shared] < w.lastKey[shared]) {
		return errOrder
	}
	// A large record gets a block to itself, so that its neighbours stay cheap to read. Handles
	// share one only with each other, so that the index tells where their values' bytes lie.
	full := len(w.data) >= blockBytes || w.dataRecords == maxBlockRecords || len(r.Value) >= blockBytes || r.Large != w.lastLarge
	w.lastLarge = r.Large
	newPrefix := shared+prefixBreakBytes <= w.sharedByAll && w.keys >= minSegmentKeys
	if newPrefix || full && w.dataRecords > 0 {
		if err := w.finishData(); err != nil {
			return err
		}
		separator := r.Key[:shared+1]
		if newPrefix || w.segmentFull() {
			w.finishSegment()
			w.segmentFences.add(separator, 0)
		} else {
			w.blockFences.add(separator, w.segmentBytes())
		}
	}
	if w.sharedByAll = min(w.sharedByAll, shared); w.keys == 0 {
		w.dataOffset, w.sharedByAll = w.offset(), len(r.Key)
	}
	if w.props.Format.Filter != base.NoFilter {
		w.hashes = append(w.hashes, filter.Sum(r.Key))
		w.sample.add(r, shared, w.Overlaps || r.Kind != base.KindValue)
		if n := int(w.props.Format.PrefixBytes); n > 0 && len(r.Key) > n && (shared < n || w.keys == 0) {
			w.hashes = append(w.hashes, filter.Sum(r.Key[:n]))
		}
	}
	w.lastKey = append(w.lastKey[:shared], r.Key[shared:]...)

	if w.dataRecords == 0 {
		shared = 0
	}
	start := len(w.data)
	w.data = r.Append(binary.AppendUvarint(w.data, uint64(shared)), shared)
	w.dataRecords++
	w.keys++
	// A whole key's length may take two bytes more.
	w.entryBytes += int64(len(w.data) - start + shared + 2*min(len(r.Key)>>7, 1))
	size := int64(len(w.data) - start)
	if w.props.count(r.Kind, size); r.Large {
		size += w.refer(r)
	}
	if r.Kind == base.KindExpiring {
		w.expiries.add(r.Expires, size)
	}
	return nil
}

// refer counts a large value, and returns its stored size.
func (w *Writer) refer(r *base.Record) int64 {
	h := r.Handle()
	w.referred[h.File] += h.StoredBytes
	if w.props.ValueBytes += h.StoredBytes; r.Kind == base.KindExpiring {
		w.props.ExpiringBytes += h.StoredBytes
	}
	return h.StoredBytes
}

func (w *Writer) segmentFull() bool {
	return w.keys >= segmentKeys || w.offset()-w.dataOffset >= maxSegmentBytes ||
		len(w.blockFences.bytes) >= targetIndexBytes && len(w.blockFences.keys) >= minSegmentBlocks
}

func (w *Writer) finishData() error {
	codec, payload := byte(codecNone), w.data
	if w.props.Format.Snappy {
		codec, payload = w.compressor.compress(w.data, w.segmentBytes())
	}
	w.data, w.dataRecords = w.data[:0], 0
	w.counter.endBlock(&w.props)
	w.buffer = appendBlock(w.buffer, w.identity, w.cipher, w.offset(), DataBlock, codec, payload)
	if len(w.buffer) < writeBufferBytes {
		return nil
	}
	// Whole, aligned writes let the page cache use large pages.
	return w.flush(len(w.buffer) / writeBufferBytes * writeBufferBytes)
}

func (w *Writer) segmentBytes() uint32 { return uint32(w.offset() - w.dataOffset) }

func (w *Writer) flush(n int) error {
	_, err := w.out.Write(w.buffer[:n])
	w.flushed += int64(n)
	w.buffer = append(w.buffer[:0], w.buffer[n:]...)
	return err
}

func (w *Writer) finishSegment() {
	n := len(w.segments)
	w.segments = slices.Grow(w.segments, 1)[:n+1] // An earlier table's buffers are reused.
	s := &w.segments[n]
	s.dataOffset, s.filter, s.sample = w.dataOffset, s.filter[:0], w.sample.drain(s.sample[:0])
	if format := w.props.Format; format.Filter != base.NoFilter {
		s.filter = w.filters.Append(s.filter, format.Filter, w.hashes, format.BitsPerKey)
	}
	s.index = binary.LittleEndian.AppendUint32(w.blockFences.drain(s.index[:0]), w.segmentBytes())
	if w.props.Format.Snappy {
		s.index = append(s.index, w.compressor.dictionary()...)
	}
	w.pendingBytes += len(s.filter) + len(s.index) + len(s.sample)

	w.props.FilterKeys += int64(len(w.hashes))
	w.props.FilterBlockBytes += int64(len(s.filter))
	w.sizes = binary.LittleEndian.AppendUint32(w.sizes, uint32(w.keys))
	w.sizes = binary.LittleEndian.AppendUint32(w.sizes, uint32(min(w.entryBytes, math.MaxUint32)))
	w.counter.endSegment()
	w.hashes, w.keys, w.entryBytes = w.hashes[:0], 0, 0
}

// addMeta adds an uncompressed block and returns its size. It leaves out an empty filter or sample.
func (w *Writer) addMeta(kind BlockKind, payload []byte) uint32 {
	if len(payload) == 0 && (kind == FilterBlock || kind == SampleBlock) {
		return 0
	}
	start := w.offset()
	w.buffer = appendBlock(w.buffer, w.identity, w.cipher, start, kind, codecNone, payload)
	return uint32(w.offset() - start)
}

// Finish writes the rest of the table, and returns its properties and size. The range
// deletes hide older tables, and never this one's own records.
func (w *Writer) Finish(deletes base.Ranges) (Properties, int64, error) {
	if w.dataRecords > 0 {
		if err := w.finishData(); err != nil {
			return Properties{}, 0, err
		}
		w.finishSegment()
	}
	directory := w.segmentFences.drain(nil)
	for _, s := range w.segments {
		directory = binary.LittleEndian.AppendUint64(directory, uint64(s.dataOffset))
		directory = binary.LittleEndian.AppendUint64(directory, uint64(w.offset()))
		directory = binary.LittleEndian.AppendUint32(directory, w.addMeta(FilterBlock, s.filter))
		directory = binary.LittleEndian.AppendUint32(directory, w.addMeta(IndexBlock, s.index))
		w.addMeta(SampleBlock, s.sample)
	}
	tailOffset := w.offset()
	if w.cipher != nil {
		w.buffer = appendBlock(w.buffer, w.identity, nil, tailOffset, HeaderBlock, codecNone, w.header)
	}
	w.addMeta(DirectoryBlock, directory)

	var encoded []byte
	for _, r := range deletes {
		record := base.RangeDelete(r)
		encoded = record.Append(encoded, 0)
	}
	w.addMeta(RangeDeleteBlock, encoded)
	w.props.RangeDeletes = int64(len(deletes))
	w.props.RawBytes += int64(len(encoded))
	w.props.TombstoneBytes += int64(len(encoded))
	w.props.Expiries, w.props.References = w.expiries.eighths(), referencesTo(w.referred)
	w.addMeta(PropertiesBlock, base.AppendFields(encoded[:0], w.props.Fields))
	w.addMeta(SizesBlock, w.counter.append(w.sizes))
	w.buffer = base.TableFile.AppendHeader(w.buffer, base.Header{Identity: w.identity, Field: uint64(tailOffset), Encrypted: w.cipher != nil})
	err := w.flush(len(w.buffer))
	return w.props, w.flushed, err
}
