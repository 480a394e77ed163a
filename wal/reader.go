package wal

import (
	"encoding/binary"
	"fmt"
	"iter"
	"math"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// File is the contents of a log or manifest.
type File struct {
	Path     string
	Identity base.Identity
	data     []byte
}

// Parse checks the header of a file's contents.
func Parse(kind base.FileKind, path string, data []byte) (*File, error) {
	header, err := kind.ParseHeader(path, data)
	if err != nil {
		return nil, err
	}
	return &File{path, header.Identity, data}, nil
}

// Read reads an open file and parses it.
func Read(kind base.FileKind, path string, file vfs.Reader) (*File, error) {
	if file.Size() > math.MaxInt32 && math.MaxInt == math.MaxInt32 {
		return nil, fmt.Errorf("%w: %s is too large for a 32-bit process", base.ErrInvalid, path)
	}
	data := make([]byte, file.Size())
	if n, err := file.ReadAt(data, 0); n < len(data) {
		return nil, fmt.Errorf("sift: read %s: %w", path, err)
	}
	return Parse(kind, path, data)
}

// Load opens, reads and parses a file.
func Load(fs vfs.FS, kind base.FileKind, path string) (*File, error) {
	file, err := fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Read(kind, path, file)
}

// Found is a record whose header is sound.
type Found struct {
	Record
	Offset int64
	Intact bool // the payload is sound too; if not, Payload is nil
}

// End returns the offset after an intact record.
func (f *Found) End() int64 { return f.Offset + RecordHeaderBytes + int64(len(f.Payload)) }

// Records yields every record that can be found, searching past damage.
func (f *File) Records() iter.Seq[Found] {
	return func(yield func(Found) bool) {
		for at := base.HeaderBytes; at+RecordHeaderBytes <= len(f.data); {
			h := f.data[at:]
			lag := binary.LittleEndian.Uint32(h[12:])
			if lag == 0 {
				at += 1 + zerosAhead(h[16:]) // No record has a lag of 0, so cross reserved space quickly.
				continue
			}
			// No store lives for 2^56 commits; testing that first spares most checksums.
			if h[23] != 0 || binary.LittleEndian.Uint32(h) != f.Identity.Checksum(int64(at), h[4:RecordHeaderBytes]) {
				at++
				continue
			}
			found := Found{Offset: int64(at)}
			found.Number = base.Commit(binary.LittleEndian.Uint64(h[16:]))
			if lag != math.MaxUint32 {
				found.Synced = found.Number - min(base.Commit(lag), found.Number)
			}
			payload := h[RecordHeaderBytes:]
			payload = payload[:min(int64(binary.LittleEndian.Uint32(h[8:])), int64(len(payload)))]
			if len(payload) == int(binary.LittleEndian.Uint32(h[8:])) &&
				binary.LittleEndian.Uint32(h[4:]) == f.Identity.Checksum(int64(at), payload) {
				found.Payload, found.Intact = payload, true
			}
			if !yield(found) {
				return
			}
			at += RecordHeaderBytes + len(payload)
		}
	}
}

func zerosAhead(p []byte) (n int) {
	for n+8 <= len(p) && binary.LittleEndian.Uint64(p[n:]) == 0 {
		n += 8
	}
	return n
}

// Replay passes to apply the records of a chain of files, in order, from the one
// numbered after+1 to the last before a torn tail. It returns the last one's number.
// A missing record that a later one vouches for is an error, and so is one that
// apply calls malformed by returning false.
func Replay(files []*File, after base.Commit, apply func(Record) bool) (base.Commit, error) {
	last := after
	// Where the record after last belongs, as far as is known.
	gapFile, gapOffset := files[0], int64(base.HeaderBytes)
	for _, file := range files {
		first := true
		for found := range file.Records() {
			if first && (found.Offset > base.HeaderBytes || found.Number == last+1) {
				gapFile, gapOffset = file, base.HeaderBytes
			}
			first = false
			switch {
			case found.Intact && found.Number == last+1:
				if !apply(found.Record) {
					return last, base.Corrupt(file.Path, found.Offset, "malformed record")
				}
				last, gapFile, gapOffset = found.Number, file, found.End()
			case found.Synced > last:
				return last, base.Corrupt(gapFile.Path, gapOffset,
					fmt.Sprintf("record %d is missing or damaged, though it had been synced", last+1))
			}
		}
	}
	return last, nil
}
