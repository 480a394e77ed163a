package base

import "encoding/binary"

// FrameBytes is the size of what the headers of log records and stream frames have in
// common. Each adds fields of its own after these, little-endian:
//
//	offset  size  field
//	0       4     checksum of the rest of the header
//	4       4     checksum of the payload
//	8       4     payload length
//
// Both checksums are seeded with the file's identity and the frame's offset, so a frame passes
// only in its own place. The header has its own so that a damaged length is never believed.
const FrameBytes = 12

// SealFrame fills in the start of a header whose own fields are set.
func (id Identity) SealFrame(offset int64, header, payload []byte) {
	binary.LittleEndian.PutUint32(header[4:], id.Checksum(offset, payload))
	binary.LittleEndian.PutUint32(header[8:], uint32(len(payload)))
	binary.LittleEndian.PutUint32(header, id.Checksum(offset, header[4:]))
}

// CheckFrame checks a header, and returns the length of its payload.
func (id Identity) CheckFrame(offset int64, header []byte) (length int64, ok bool) {
	return int64(binary.LittleEndian.Uint32(header[8:])), binary.LittleEndian.Uint32(header) == id.Checksum(offset, header[4:])
}

// CheckPayload reports whether payload is that of a sound header.
func (id Identity) CheckPayload(offset int64, header, payload []byte) bool {
	return PayloadSum(header) == id.Checksum(offset, payload)
}

// PayloadSum returns the checksum that a header has for its payload.
func PayloadSum(header []byte) uint32 { return binary.LittleEndian.Uint32(header[4:]) }
