package sstable

import (
	"bytes"
	"cmp"
	"errors"
	"sort"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

const (
	spanBytes = maxChunkBytes / 2

	// A search for the block after damage tries every offset, and garbage can claim to be as
	// long as the file at each. This many times the file's size is all that it may checksum
	// in vain, after which it tries only blocks of ordinary size.
	searchEffort = 256
)

// Salvaged is what can still be read of a table, found without its footer, directory or indexes.
type Salvaged struct {
	Commit  base.Commit // the newest that the table may hold, or 0 if that is lost
	Props   *Properties // nil if they are lost
	Deletes base.Ranges
	Blocks  int64 // of data
	Keys    int64
	Damaged bool

	table       *Reader
	spans       []span
	gaps        []base.Range // where damaged blocks may have had keys
	deletesSeen bool
}

// span is some neighbouring data blocks that are sound.
type span struct {
	extent
	blocks     int
	lastKey    []byte
	dictionary []byte // for any of them that needs one
}

// Identify returns the identity in a table's header, or else in its footer.
func Identify(file vfs.Reader, path string) (base.Identity, error) {
	r := &Reader{file: file, path: path}
	header, err := r.readHeader(0)
	if err == nil || errors.Is(err, base.ErrInvalid) {
		return header.Identity, err
	}
	footer, footerErr := r.readHeader(file.Size() - base.HeaderBytes)
	if footerErr == nil || errors.Is(footerErr, base.ErrInvalid) {
		return footer.Identity, footerErr
	}
	return 0, err
}

// Salvage finds every sound block of the table with this identity. It reads the whole file
// into *buffer, and the result reads it again, so it must stay open.
func Salvage(file vfs.Reader, path string, id base.Identity, keys *base.Keys, buffer *[]byte) (*Salvaged, error) {
	s := &salvager{Salvaged: Salvaged{table: NewReader(file, path, id, keys, nil)}, effort: searchEffort * file.Size()}
	data, err := s.table.read(0, file.Size(), buffer)
	if err != nil {
		return nil, err
	}
	header, err := s.table.useHeader(data)
	if s.Damaged = err != nil; !s.Damaged {
		s.Commit = base.Commit(header.Field)
	}
	if keys != nil {
		// The copy of the header wins if it opens the directory, since the original is not proved yet.
		first := s.table.cipher
		if _, err := s.table.directory(); err != nil {
			s.Damaged, s.table.cipher = true, cmp.Or(first, s.table.cipher)
		}
	}
	end := max(len(data)-base.HeaderBytes, 0)
	if footer, err := base.TableFile.ParseHeader(path, data[end:]); err != nil || footer.Identity != id {
		s.Damaged, end = true, len(data)
	}
	if s.scan(data[:end]); s.refusal != nil {
		return nil, s.refusal
	}
	s.Damaged = s.Damaged || s.Props == nil
	return new(s.Salvaged), nil
}

type salvager struct {
	Salvaged
	refusal    error // a later release wrote the table
	effort     int64
	inGap      bool // bytes have been passed over since the last data block
	pastData   bool
	data       []byte // the file's
	dictionary []byte // the last that a block needed, or nil if that is lost
	origin     int64  // where its segment starts
	chunk      chunk
}

func (s *salvager) scan(data []byte) {
	s.data = data
	for at := s.table.cipher.HeaderBytes(); at < len(data); {
		if b, ok := s.blockAt(data[at:], int64(at)); ok && s.take(&b, int64(at)) {
			at += b.size
		} else {
			s.Damaged, s.inGap = true, s.inGap || !s.pastData
			at += max(b.size, 1)
		}
	}
	if s.inGap || !s.pastData {
		s.gaps = append(s.gaps, base.Range{Start: s.nextKey()})
	}
}

// blockAt is parseBlock with a bound on the work that garbage can cause.
func (s *salvager) blockAt(src []byte, offset int64) (block, bool) {
	b, ok := frameBlock(src)
	if !ok || b.kind == 0 || b.codec > codecDictionary || len(b.payload) > ordinaryBlockBytes && s.effort < 0 {
		return block{}, false
	}
	if _, ok := parseBlock(src, s.table.identity, offset); !ok {
		s.effort -= int64(len(b.payload))
		return block{}, false
	}
	if s.table.keys == nil || b.kind == HeaderBlock {
		return b, true
	}
	b.payload = bytes.Clone(b.payload) // A segment's first block may be read again.
	return b, s.table.cipher != nil && b.decrypt(s.table.cipher, offset)
}

// take keeps what a block holds, unless that is malformed.
func (s *salvager) take(b *block, offset int64) bool {
	if b.kind == DataBlock {
		return !s.pastData && s.takeData(b, offset)
	}
	s.pastData = true
	var d directory
	if err := d.parse(*b); err != nil {
		if errors.As(err, new(base.Unknown)) {
			s.refusal = base.Locate(s.table.path, offset, err)
		}
		return false
	}
	switch b.kind {
	case RangeDeleteBlock:
		s.Deletes, s.deletesSeen = parseRangeDeletes(bytes.Clone(b.payload)) // The file's buffer is reused.
	case PropertiesBlock, version1PropertiesBlock:
		s.Props, s.Commit = new(d.props), d.props.Commit
	}
	return true
}

func (s *salvager) takeData(b *block, offset int64) bool {
	distance := b.distance()
	if distance >= uint64(offset) {
		return false
	}
	origin := offset - int64(distance)
	newDictionary := distance > 0 && origin != s.origin
	if newDictionary {
		s.origin, s.dictionary = origin, bytes.Clone(s.findDictionary(origin))
	}
	last := &span{}
	if len(s.spans) > 0 {
		last = &s.spans[len(s.spans)-1]
	}
	s.chunk.reset()
	contents, _ := s.chunk.expand(b, s.dictionary)
	if !s.chunk.add(contents) || !ascending(s.chunk.records, last.lastKey, s.Keys == 0) {
		return false
	}
	records := s.chunk.records
	if s.inGap {
		if gap, ok := (base.Range{Start: s.nextKey()}).Below(records[0].Key); ok {
			s.gaps = append(s.gaps, gap.Clone())
		}
	}
	if s.Keys == 0 || s.inGap || newDictionary || last.size+int64(b.size) > spanBytes {
		s.spans = append(s.spans, span{extent: extent{offset: offset}, dictionary: s.dictionary})
		last = &s.spans[len(s.spans)-1]
	}
	last.size, last.blocks = last.size+int64(b.size), last.blocks+1
	last.lastKey = append(last.lastKey[:0], records[len(records)-1].Key...)
	s.inGap, s.Blocks, s.Keys = false, s.Blocks+1, s.Keys+int64(len(records))
	return true
}

// findDictionary looks in a segment's first block, and then for the copy in its index.
func (s *salvager) findDictionary(origin int64) []byte {
	if first, ok := s.blockAt(s.data[origin:], origin); ok && first.kind == DataBlock {
		contents, _ := s.chunk.expand(&first, nil)
		return dictionaryOf(contents)
	}
	d, err := s.table.directory()
	for i := 0; err == nil && i < len(d.segments); i++ {
		if segment := &d.segments[i]; segment.dataOffset == origin {
			if x, err := s.table.index(segment, new(Buffers)); err == nil {
				return x.dictionary
			}
		}
	}
	return nil
}

// nextKey returns the least key that could follow those found so far.
func (s *salvager) nextKey() []byte {
	if len(s.spans) == 0 {
		return nil
	}
	return base.Successor(s.spans[len(s.spans)-1].lastKey)
}

// Lost returns the ranges in which the table may have held records or range deletes that were
// not found. known is its properties from elsewhere, or nil.
func (s *Salvaged) Lost(known *Properties) base.Ranges {
	switch known = cmp.Or(known, s.Props); {
	case !s.deletesSeen && (known == nil || known.RangeDeletes > 0):
		return base.Ranges{{}}
	case known != nil && known.Keys == s.Keys:
		return nil
	}
	return s.gaps
}

// SalvageIter walks forward over the records that were salvaged from a table. Its zero value
// is ready for Seek.
type SalvageIter struct {
	table *Reader
	spans []span // still to read
	keys  base.Range
	chunk chunk
}

// Seek starts a walk. The range must stay unchanged until it ends.
func (it *SalvageIter) Seek(s *Salvaged, keys base.Range) {
	first := sort.Search(len(s.spans), func(i int) bool { return bytes.Compare(s.spans[i].lastKey, keys.Start) >= 0 })
	it.table, it.spans, it.keys = s.table, s.spans[first:], keys
}

// Next returns the next records, or none at the walk's end. They are valid until the next call.
func (it *SalvageIter) Next() (records []base.Record, err error) {
	for len(records) == 0 && len(it.spans) > 0 {
		next := &it.spans[0]
		it.table.file.Prefetch(next.offset, next.size+spanBytes)
		if err = it.chunk.load(it.table, next.extent, next.blocks, next.dictionary); err != nil {
			return nil, err
		}
		records, it.spans = it.chunk.records, it.spans[1:]
		for len(records) > 0 && !it.keys.EndsAfter(records[len(records)-1].Key) {
			records, it.spans = records[:len(records)-1], nil
		}
		for len(records) > 0 && bytes.Compare(records[0].Key, it.keys.Start) < 0 {
			records = records[1:]
		}
	}
	return records, nil
}
