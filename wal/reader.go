package wal

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"iter"
	"math"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// Head is what it takes to read a file's frames.
type Head struct {
	Path     string
	Identity base.Identity
	Cipher   *base.Cipher
	Timed    bool
}

// File is the contents of a log or manifest.
type File struct {
	Head
	HasValues bool  // of the records that Records has yielded
	offset    int64 // of data; 0 but in a Tail
	data      []byte
	used      int64 // only zeros follow
}

// Parse checks the header of a file's contents.
func Parse(kind base.FileKind, path string, data []byte, keys *base.Keys) (*File, error) {
	header, cipher, err := keys.Open(kind, path, data)
	if err != nil {
		return nil, err
	}
	return &File{Head: Head{path, header.Identity, cipher, header.Timed}, data: data, used: usedBytes(data)}, nil
}

// usedBytes leaves out the zeros at the end.
func usedBytes(used []byte) int64 {
	for zeros := make([]byte, 512); bytes.HasSuffix(used, zeros); { // Logs reserve megabytes.
		used = used[:len(used)-len(zeros)]
	}
	return int64(len(bytes.TrimRight(used, "\x00")))
}

// Read reads an open file and parses it.
func Read(kind base.FileKind, path string, file vfs.Reader, keys *base.Keys) (*File, error) {
	data, err := vfs.ReadAll(file)
	if err != nil {
		return nil, readError(path, err)
	}
	return Parse(kind, path, data, keys)
}

func readError(path string, err error) error { return fmt.Errorf("sift: read %s: %w", path, err) }

// Start returns the offset of the first record.
func (f *File) Start() int64 { return int64(f.Cipher.HeaderBytes()) }

// Found is a record whose header is sound.
type Found struct {
	Record
	Offset int64
	Start  int64 // of its first piece, or else Offset
	Intact bool  // the payload is sound too; if not, Payload is nil
	// Altered says that the checksums pass and authentication fails, which no crash can cause.
	Altered bool
	kind    frameKind
	end     int64
	sum     uint32 // of the header, which covers that of the payload
}

// End returns the offset after the record.
func (f *Found) End() int64 { return f.end }

// Records yields every record that can be found, searching past damage.
func (f *File) Records() iter.Seq[Found] {
	return func(yield func(Found) bool) {
		found := Found{end: max(f.Start(), f.offset)}
		var piecesStart, piecesEnd int64 // of the sound ones so far
		for at := found.end; at < f.used; {
			// Where a record belongs, even an absurd header counts, or an altered one could pass for torn.
			if !f.parseHeader(at, &found) && (at != found.end || f.Cipher == nil || !f.decodeHeader(at, &found)) {
				at++
				continue
			}
			f.parsePayload(&found)
			if found.kind == firstPiece {
				piecesStart, piecesEnd = at, at
			}
			whole := found.Intact && piecesEnd == at
			if at = found.end; found.kind.isPiece() && !found.Altered {
				if whole {
					piecesEnd = at
				}
				continue
			}
			if found.kind == recordAfterPieces && whole {
				found.Start, f.HasValues = piecesStart, true
			} else if found.kind == recordAfterPieces {
				found.Payload, found.Intact = nil, false
			}
			if !yield(found) {
				return
			}
		}
	}
}

// split returns the header of a record at an offset, and what follows it. Both are nil if the
// header is not within the data.
func (f *File) split(at int64) (header, rest []byte) {
	size := int64(headerBytes(f.Timed))
	if at -= f.offset; at < 0 || at+size > int64(len(f.data)) {
		return nil, nil
	}
	return f.data[at : at+size], f.data[at+size:]
}

// parseHeader sets found if there is a sound header at an offset.
func (f *File) parseHeader(at int64, found *Found) bool {
	header, _ := f.split(at)
	// No frame has a lag of 0 or another kind. That spares a search most checksums.
	return header != nil && binary.LittleEndian.Uint32(header[lagOffset:]) != 0 && frameKind(header[kindOffset]) <= recordAfterPieces &&
		f.decodeHeader(at, found)
}

func (f *File) decodeHeader(at int64, found *Found) bool {
	header, _ := f.split(at)
	if header == nil {
		return false
	}
	lag, number := binary.LittleEndian.Uint32(header[lagOffset:]), binary.LittleEndian.Uint64(header[numberOffset:])&(1<<56-1)
	length, ok := f.Identity.CheckFrame(at, header)
	if !ok {
		return false
	}
	*found = Found{Record: Record{Number: base.Commit(number)}, Offset: at, Start: at, kind: frameKind(header[kindOffset]), end: at + int64(len(header)) + length}
	if found.sum = binary.LittleEndian.Uint32(header); lag != math.MaxUint32 {
		found.Synced = found.Number - min(base.Commit(lag), found.Number)
	}
	if found.HasValues = found.kind == recordAfterPieces; f.Timed {
		found.Time = base.Time(binary.LittleEndian.Uint64(header[RecordHeaderBytes:]))
	}
	return true
}

func (f *File) parsePayload(found *Found) {
	header, rest := f.split(found.Offset)
	length := found.end - found.Offset - int64(len(header))
	if length <= int64(len(rest)) && f.Identity.CheckPayload(found.Offset, header, rest[:length]) {
		found.Payload, found.Intact = f.Cipher.Open(nil, found.Offset, header[lagOffset:], rest[:length])
		found.Altered = !found.Intact
	}
}

// End is where a replay stopped.
type End struct {
	Last base.Commit // the last record applied
	// DroppedBytes is the size of what follows that record, and Path the file in which it starts.
	// A crash tore it, or else it was damaged with nothing after it to say so.
	DroppedBytes int64
	Path         string
	// Mark follows the last record applied, in the file with this index.
	File int
	Mark Mark
}

// Replay passes to apply the records of a chain of files, in order, from the one
// numbered after+1 to the last before a torn tail. A missing record that a later one
// vouches for is an error. So is an altered one, and one that apply calls malformed by returning false.
func Replay(files []*File, after base.Commit, apply func(Record) bool) (End, error) {
	end := End{Last: after}
	tailOffset := files[0].Start()
	// Where the record after the last belongs, as far as is known.
	gapFile, gapOffset := files[0], tailOffset
	for i, file := range files {
		first := true
		for found := range file.Records() {
			if first && (found.Start > file.Start() || found.Number == end.Last+1) {
				gapFile, gapOffset = file, file.Start()
			}
			first = false
			switch {
			case found.Altered:
				return end, base.Corrupt(file.Path, found.Offset, base.Altered)
			case found.Intact && found.Number == end.Last+1:
				if !apply(found.Record) {
					return end, base.Corrupt(file.Path, found.Offset, "malformed record")
				}
				end.Last, end.File, end.Mark, tailOffset = found.Number, i, found.mark(), found.End()
				gapFile, gapOffset = file, tailOffset
			case found.Synced > end.Last:
				return end, base.Corrupt(gapFile.Path, gapOffset,
					fmt.Sprintf("record %d is missing or damaged, though it had been synced", end.Last+1))
			}
		}
	}
	for i, file := range files[end.File:] {
		if i > 0 {
			tailOffset = file.Start()
		}
		if file.used > tailOffset {
			end.DroppedBytes, end.Path = end.DroppedBytes+file.used-tailOffset, cmp.Or(end.Path, file.Path)
		}
	}
	return end, nil
}

// Empty reports whether no record can be found.
func (f *File) Empty() bool {
	for range f.Records() {
		return false
	}
	return true
}

// Size returns the file's size, less the zeros at its end.
func (f *File) Size() int64 { return f.used }
