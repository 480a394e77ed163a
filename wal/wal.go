// Package wal writes and replays a log of numbered, checksummed records. A store's
// writes use it, and so does its manifest.
//
// Each record says how far the log had been synced when it was written. That tells
// the two kinds of bad record apart. One that a later record vouches for was on disk
// and has been damaged, which is an error. Any other may never have reached the disk,
// so it and all that follows are dropped. Numbers have no gaps, so the same rule holds
// across a chain of files.
//
// This package is a part of the engine. Only package sift, package filter and the
// disk formats are stable.
package wal

import (
	"encoding/binary"
	"math"

	"github.com/siftkv/sift/internal/base"
)

// A file is a base.Header, then records, then perhaps zeros. A record, little-endian:
//
//	offset  size  field
//	0       4     checksum of the next 20 bytes
//	4       4     checksum of the payload
//	8       4     payload length n
//	12      4     lag: the record's number less the last synced one; all ones if more
//	16      8     number
//	24      n     payload
//
// Both checksums are seeded with the file's identity and the record's offset. The
// header has its own so that a search for records after a bad one takes linear time.
const RecordHeaderBytes = 24

// Record is one entry of a log.
type Record struct {
	Number  base.Commit
	Synced  base.Commit // every record up to this one was durable before this was written
	Payload []byte
}

func (r *Record) appendHeader(dst []byte, id base.Identity, offset int64) []byte {
	dst = append(dst, make([]byte, RecordHeaderBytes)...)
	h := dst[len(dst)-RecordHeaderBytes:]
	binary.LittleEndian.PutUint32(h[4:], id.Checksum(offset, r.Payload))
	binary.LittleEndian.PutUint32(h[8:], uint32(len(r.Payload)))
	binary.LittleEndian.PutUint32(h[12:], uint32(min(r.Number-r.Synced, math.MaxUint32)))
	binary.LittleEndian.PutUint64(h[16:], uint64(r.Number))
	binary.LittleEndian.PutUint32(h, id.Checksum(offset, h[4:]))
	return dst
}
