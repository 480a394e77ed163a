// Package stream writes and reads a snapshot as a stream of bytes.
package stream

import (
	"io/fs"

	"github.com/siftkv/sift/internal/base"
)

// A stream is a base.Header, a preamble frame, any number of record frames and an end frame.
// A frame, little-endian:
//
//	offset  size  field
//	0       12    the checksums and the payload's length n; see base.FrameBytes
//	12      1     kind
//	13      n     payload; in an encrypted stream, sealed with the kind as its label
const frameHeaderBytes = base.FrameBytes + 1

type frameKind uint8

const (
	version1Frame frameKind = 1 // what format version 1 had for a preamble
	recordsFrame  frameKind = 2 // base.Records, all values, in ascending order across the stream
	endFrame      frameKind = 3 // the number of records, in 8 bytes
	preambleFrame frameKind = 4 // a Preamble's fields
)

// Preamble describes the store that a stream came from.
type Preamble struct {
	Settings base.Settings
	// The permission bits of its directory and of its files, or 0 if they are not known.
	DirMode, FileMode fs.FileMode
}

func (p *Preamble) fields(f *base.Fields) {
	f.Struct(1, "the settings", p.Settings.Fields)
	base.IntField(f, base.Ignorable, &p.DirMode)
	base.IntField(f, base.Ignorable+1, &p.FileMode)
}

// keepPermissions drops the other bits of the modes, so that a stream cannot ask for setuid files.
func (p *Preamble) keepPermissions() { p.DirMode, p.FileMode = p.DirMode.Perm(), p.FileMode.Perm() }

const (
	targetFrameBytes = 256 << 10
	maxPayloadBytes  = targetFrameBytes + base.MaxRecordHeaderBytes + base.MaxKeyBytes + base.MaxValueBytes + base.SealBytes
)

// seal fills in the header of a frame that belongs at offset.
func seal(frame []byte, kind frameKind, id base.Identity, offset int64) {
	frame[base.FrameBytes] = byte(kind)
	id.SealFrame(offset, frame[:frameHeaderBytes], frame[frameHeaderBytes:])
}
