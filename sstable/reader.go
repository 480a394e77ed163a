package sstable

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/cache"
	"github.com/siftkv/sift/internal/base/fence"
	"github.com/siftkv/sift/internal/base/vfs"
)

// Reader reads a table. It touches the file only when first asked something, so a store
// opens quickly however large it is. It is safe for concurrent use, except for Close.
type Reader struct {
	loaded      atomic.Pointer[directory]
	file        vfs.Reader
	cache       *cache.Cache
	identity    base.Identity
	keys        *base.Keys
	cipher      *base.Cipher // set before loaded is
	path        string
	loading     sync.Mutex
	filtersKept atomic.Int32
	workers     sync.WaitGroup // that are caching segments
}

// directory is the small part of a table that stays in memory.
type directory struct {
	fences      fence.List
	segments    []segment
	deletes     base.Ranges
	props       Properties
	counts      blockCounts
	tailOffset  int64 // where the last segment's filter, index and sample end
	cachedBytes int64 // of all the segments
}

// filterOffset returns where a segment's filter starts, or for the one after the last, the tail.
func (d *directory) filterOffset(segment int) int64 {
	if segment == len(d.segments) {
		return d.tailOffset
	}
	return d.segments[segment].filterOffset
}

// NewReader returns a reader that owns file. The cache may be nil.
func NewReader(file vfs.Reader, path string, id base.Identity, keys *base.Keys, c *cache.Cache) *Reader {
	c.AddFileBytes(file.Size())
	return &Reader{file: file, path: path, identity: id, keys: keys, cache: c}
}

// Open returns a reader for a table that no manifest vouches for.
func Open(file vfs.Reader, path string, keys *base.Keys) (*Reader, error) {
	r := &Reader{file: file, path: path, keys: keys}
	footer, err := r.readHeader(file.Size() - base.HeaderBytes)
	r.identity = footer.Identity
	return r, err
}

// Close releases the file and the memory charged to the cache.
func (r *Reader) Close() error {
	r.workers.Wait()
	if d := r.loaded.Load(); d != nil {
		for i := range d.segments {
			d.segments[i].filter.Drop(r.cache)
			d.segments[i].index.Drop(r.cache)
			d.segments[i].hot.Drop(r.cache)
			d.segments[i].all.Drop(r.cache)
		}
	}
	r.cache.AddFileBytes(-r.file.Size())
	return r.file.Close()
}

// Properties returns the table's own record of what it holds.
func (r *Reader) Properties() (Properties, error) {
	d, err := r.directory()
	if err != nil {
		return Properties{}, err
	}
	return d.props, nil
}

// RangeDeletes returns the table's range deletes, which must not be changed.
func (r *Reader) RangeDeletes() (base.Ranges, error) {
	d, err := r.directory()
	if err != nil {
		return nil, err
	}
	return d.deletes, nil
}

func (r *Reader) corrupt(offset int64, reason string) error {
	return base.Corrupt(r.path, offset, reason)
}

// read copies n bytes of the file into *buffer.
func (r *Reader) read(offset, n int64, buffer *[]byte) ([]byte, error) {
	if offset < 0 || n < 0 || n > math.MaxInt32 || offset > r.file.Size()-n {
		return nil, r.corrupt(max(offset, 0), "block lies outside the file")
	}
	if n > maxChunkBytes {
		r.file.Prefetch(offset, n) // Or a cold mapping would fetch it a page at a time.
	}
	p := resize(buffer, int(n))
	if got, err := r.file.ReadAt(p, offset); got < len(p) {
		if errors.Is(err, io.EOF) {
			return nil, r.corrupt(offset, "file is truncated")
		}
		return nil, fmt.Errorf("sift: read table at offset %d: %w", offset, err)
	}
	return p, nil
}

// readBlock reads and checks a block, whose payload is then in *buffer.
func (r *Reader) readBlock(kind BlockKind, offset, size int64, buffer *[]byte) (block, error) {
	p, err := r.read(offset, size, buffer)
	if err != nil {
		return block{}, err
	}
	b, err := r.openBlock(kind, p, offset)
	if err == nil && b.size != len(p) {
		return block{}, r.corrupt(offset, "block checksum mismatch")
	}
	return b, err
}

const anyBlock BlockKind = 0

// openBlock checks and decrypts the block at the start of src, which is from the given offset.
func (r *Reader) openBlock(kind BlockKind, src []byte, offset int64) (block, error) {
	b, ok := parseBlock(src, r.identity, offset)
	if !ok || b.kind != kind && kind != anyBlock {
		return block{}, r.corrupt(offset, "block checksum mismatch")
	}
	if !b.decrypt(r.cipher, offset) {
		return block{}, r.corrupt(offset, base.Altered)
	}
	return b, nil
}

func (r *Reader) readHeader(offset int64) (base.Header, error) {
	p, err := r.read(offset, base.HeaderBytes, new([]byte))
	if err != nil {
		return base.Header{}, err
	}
	header, err := base.TableFile.ParseHeader(r.path, p)
	if corrupt, ok := errors.AsType[*base.CorruptError](err); ok {
		corrupt.Offset = offset
	}
	return header, err
}

func (r *Reader) directory() (*directory, error) {
	if d := r.loaded.Load(); d != nil {
		return d, nil
	}
	return r.loadDirectory()
}

func (r *Reader) loadDirectory() (*directory, error) {
	r.loading.Lock()
	defer r.loading.Unlock()
	if d := r.loaded.Load(); d != nil {
		return d, nil
	}
	d, err := r.readDirectory()
	if err == nil {
		r.loaded.Store(d)
	}
	return d, err
}

// useHeader takes the cipher from the header that src starts with, if that is this table's.
func (r *Reader) useHeader(src []byte) (base.Header, error) {
	header, cipher, err := r.keys.Open(base.TableFile, r.path, src)
	if err == nil && header.Identity != r.identity {
		err = r.corrupt(0, "the header is another table's")
	}
	if err == nil {
		r.cipher = cipher
	}
	return header, err
}

// readDirectory reads the blocks from the directory to the footer, and sets the cipher.
func (r *Reader) readDirectory() (*directory, error) {
	end := r.file.Size() - base.HeaderBytes
	footer, err := r.readHeader(end)
	if err != nil {
		return nil, err
	}
	if footer.Identity != r.identity || footer.Encrypted != (r.keys != nil) {
		return nil, r.corrupt(end, "not the table that the manifest names")
	}
	offset := int64(footer.Field)
	d := &directory{tailOffset: offset}
	tail, err := r.read(offset, end-offset, new([]byte))
	if err != nil {
		return nil, err
	}
	if footer.Encrypted {
		b, ok := parseBlock(tail, r.identity, offset)
		if !ok || b.kind != HeaderBlock || b.codec != codecNone {
			return nil, r.corrupt(offset, "block checksum mismatch")
		}
		if _, err := r.useHeader(b.payload); err != nil {
			return nil, err
		}
		tail, offset = tail[b.size:], offset+int64(b.size)
	}
	missing := 1<<DirectoryBlock | 1<<RangeDeleteBlock
	for len(tail) > 0 {
		b, err := r.openBlock(anyBlock, tail, offset)
		if err != nil {
			return nil, err
		}
		if err := d.parse(b); err != nil {
			return nil, base.Locate(r.path, offset, err)
		}
		missing &^= 1 << b.kind
		tail, offset = tail[b.size:], offset+int64(b.size)
	}
	if missing != 0 || !d.props.Format.Valid() {
		return nil, r.corrupt(offset, "a required block is missing")
	}
	for i := range d.segments {
		d.cachedBytes += d.segments[i].cachedBytes()
	}
	return d, nil
}

func (d *directory) parse(b block) error {
	ok := true
	switch b.kind {
	case DirectoryBlock:
		entries, parsed := d.fences.Parse(b.payload)
		d.segments = make([]segment, len(entries)/directoryEntryBytes)
		for i := range d.segments {
			s, entry := &d.segments[i], entries[i*directoryEntryBytes:]
			s.dataOffset = int64(binary.LittleEndian.Uint64(entry))
			s.filterOffset = int64(binary.LittleEndian.Uint64(entry[8:]))
			s.filterSize = binary.LittleEndian.Uint32(entry[16:])
			s.indexSize = binary.LittleEndian.Uint32(entry[20:])
		}
		ok = parsed && d.fences.Len() == max(len(d.segments)-1, 0)
	case RangeDeleteBlock:
		d.deletes, ok = parseRangeDeletes(b.payload)
	case PropertiesBlock, version1PropertiesBlock:
		return d.props.parse(b)
	case SizesBlock:
		for i := range min(len(d.segments), len(b.payload)/sizesEntryBytes) {
			s, entry := &d.segments[i], b.payload[i*sizesEntryBytes:]
			s.keys, s.entryBytes = binary.LittleEndian.Uint32(entry), binary.LittleEndian.Uint32(entry[4:])
		}
		d.counts = parseBlockCounts(b.payload[min(len(d.segments)*sizesEntryBytes, len(b.payload)):], len(d.segments), d.props.Counts())
	default:
		if b.kind > HeaderBlock && b.kind < firstIgnorableBlock {
			return base.Unknown(fmt.Sprintf("block kind %d", b.kind))
		}
	}
	if !ok {
		return base.ErrMalformed
	}
	return nil
}

func parseRangeDeletes(src []byte) (deletes base.Ranges, ok bool) {
	var r base.Record
	for len(src) > 0 {
		n := r.Parse(src)
		if n == 0 || r.Kind != base.KindRangeDelete || r.Range().Empty() ||
			len(deletes) > 0 && deletes[len(deletes)-1].EndsAfter(r.Key) {
			return nil, false
		}
		deletes, src = append(deletes, r.Range()), src[n:]
	}
	return deletes, true
}
