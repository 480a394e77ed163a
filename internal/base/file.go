package base

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"strings"
)

// FileNum numbers a store's files. No number that a manifest has named is used again.
type FileNum uint64

// FileKind is a file's extension.
type FileKind string

// The kinds of file.
const (
	LogFile      FileKind = "log"
	TableFile    FileKind = "sst"
	ValueFile    FileKind = "val"
	ManifestFile FileKind = "manifest"
	StreamFile   FileKind = "snapshot"
	// PartialFile is a manifest, with a manifest's header, until it is whole and is renamed.
	// Number 0 marks a store that is still being made.
	PartialFile FileKind = "partial"
	// KeysFile is a spare copy of an encrypted store's data keys, for when its manifest is lost.
	KeysFile FileKind = "keys"
)

// ReserveName is the file that holds spare disk space. It has no number and no header.
const ReserveName = "sift.reserve"

// Name returns the name of a file of this kind.
func (k FileKind) Name(num FileNum) string { return fmt.Sprintf("sift-%06d.%s", num, k) }

// ParseFileName is the inverse of FileKind.Name, for the files of a store.
func ParseFileName(name string) (kind FileKind, num FileNum, ok bool) {
	digits, extension, _ := strings.Cut(strings.TrimPrefix(name, "sift-"), ".")
	n, err := strconv.ParseUint(digits, 10, 63)
	kind, num = FileKind(extension), FileNum(n)
	known := kind == LogFile || kind == TableFile || kind == ValueFile || kind == ManifestFile || kind == PartialFile || kind == KeysFile
	return kind, num, err == nil && known && kind.Name(num) == name
}

// Identity is a file's random number. It seeds the file's checksums, so that bytes
// from another file, or from elsewhere in this one, never pass.
type Identity uint64

// NewIdentity draws an identity.
func NewIdentity() Identity { return Identity(rand.Uint64()) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum returns the CRC-32C of the bytes that belong at offset in this file.
func (id Identity) Checksum(offset int64, p []byte) uint32 { return Extend(id.Seed(offset), p) }

// Seed returns the checksum of no bytes at offset.
func (id Identity) Seed(offset int64) uint32 {
	seed := uint64(id) ^ uint64(offset)
	return uint32(seed ^ seed>>32)
}

// Extend returns the checksum of the bytes that gave sum, followed by p.
func Extend(sum uint32, p []byte) uint32 { return crc32.Update(sum, castagnoli, p) }

// FormatVersion is the disk format that this code writes. It reads every earlier one too.
const FormatVersion = 2

// HeaderBytes is the size of the header that starts every file, little-endian:
//
//	offset  size  field
//	0       8     magic: "sift" and the kind's first four letters, padded with zeros
//	8       2     format version
//	10      2     flags, each of which a reader must know: 1 says that an extension follows, and 4
//	              that a log's records have times
//	12      8     identity
//	20      8     a field that only tables use; otherwise 0
//	28      4     CRC-32C of the rest
const HeaderBytes = 32

// Header is the variable part of a file's header.
type Header struct {
	Identity  Identity
	Field     uint64
	Encrypted bool
	Timed     bool
}

const (
	encryptedFlag = 0x1
	timedFlag     = 0x4
)

func (k FileKind) magic() string { return ("sift" + string(k) + "\x00")[:8] }

// AppendHeader appends a header for a file of this kind.
func (k FileKind) AppendHeader(dst []byte, h Header) []byte {
	start := len(dst)
	dst = append(dst, k.magic()...)
	dst = binary.LittleEndian.AppendUint16(dst, FormatVersion)
	var flags uint16
	if h.Encrypted {
		flags |= encryptedFlag
	}
	if h.Timed {
		flags |= timedFlag
	}
	dst = binary.LittleEndian.AppendUint16(dst, flags)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(h.Identity))
	dst = binary.LittleEndian.AppendUint64(dst, h.Field)
	return binary.LittleEndian.AppendUint32(dst, crc32.Checksum(dst[start:], castagnoli))
}

// ParseHeader reads the header at the start of src, which is from the named file.
func (k FileKind) ParseHeader(file string, src []byte) (Header, error) {
	switch {
	case len(src) < HeaderBytes:
		return Header{}, Corrupt(file, 0, "too short for a header")
	case string(src[:8]) != k.magic():
		return Header{}, Corrupt(file, 0, fmt.Sprintf("not a sift %s file", k))
	case binary.LittleEndian.Uint32(src[28:]) != crc32.Checksum(src[:28], castagnoli):
		return Header{}, Corrupt(file, 0, "header checksum mismatch")
	}
	if version := binary.LittleEndian.Uint16(src[8:]); version == 0 || version > FormatVersion {
		return Header{}, fmt.Errorf("%w: %s has format version %d, and this release of sift reads versions 1 to %d",
			ErrInvalid, file, version, FormatVersion)
	}
	flags := binary.LittleEndian.Uint16(src[10:])
	if unknown := flags &^ (encryptedFlag | timedFlag); unknown != 0 {
		return Header{}, Locate(file, 0, Unknown(fmt.Sprintf("header flags %#x", unknown)))
	}
	return Header{
		Identity: Identity(binary.LittleEndian.Uint64(src[12:])), Field: binary.LittleEndian.Uint64(src[20:]),
		Encrypted: flags&encryptedFlag != 0, Timed: flags&timedFlag != 0,
	}, nil
}
