// Package stream writes and reads a snapshot as a stream of bytes.
package stream

import (
	"encoding/binary"

	"github.com/siftkv/sift/internal/base"
)

// A stream is a base.Header, a settings frame, any number of record frames and an end frame.
// A frame, little-endian:
//
//	offset  size  field
//	0       4     checksum of the next 9 bytes
//	4       4     checksum of the payload
//	8       4     payload length n
//	12      1     kind
//	13      n     payload
//
// Both checksums are seeded with the stream's identity and the frame's offset, so a frame
// passes only in its own place in its own stream.
const frameHeaderBytes = 13

type frameKind uint8

const (
	settingsFrame frameKind = 1 // the fields of base.Settings, in order; later versions may add more
	recordsFrame  frameKind = 2 // base.Records, all values, in ascending order across the stream
	endFrame      frameKind = 3 // the number of records, in 8 bytes
)

const (
	targetFrameBytes = 256 << 10
	maxPayloadBytes  = targetFrameBytes + base.MaxRecordHeaderBytes + base.MaxKeyBytes + base.MaxValueBytes
)

// seal fills in the header of a frame that belongs at offset.
func seal(frame []byte, kind frameKind, id base.Identity, offset int64) {
	payload := frame[frameHeaderBytes:]
	binary.LittleEndian.PutUint32(frame[4:], id.Checksum(offset, payload))
	binary.LittleEndian.PutUint32(frame[8:], uint32(len(payload)))
	frame[12] = byte(kind)
	binary.LittleEndian.PutUint32(frame, id.Checksum(offset, frame[4:frameHeaderBytes]))
}
