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

// A file is a base.Header, then records, then perhaps zeros. A record is a frame, little-endian:
//
//	offset  size  field
//	0       12    the checksums and the payload's length n; see base.FrameBytes
//	12      4     lag: the record's number less the last synced one; all ones if more
//	16      7     number
//	23      1     frameKind
//	24      8     time; only if the file's header says so
//	        n     payload; in an encrypted file, sealed with all from the lag on as its label
const (
	lagOffset         = base.FrameBytes
	numberOffset      = lagOffset + 4
	kindOffset        = numberOffset + 7
	RecordHeaderBytes = kindOffset + 1 // without a time
	timeBytes         = 8
)

// frameKind tells a record from the pieces of its large values, which come just before it and
// have its number. A record is sound only if they all are.
type frameKind uint8

const (
	recordAlone frameKind = iota
	firstPiece
	laterPiece
	recordAfterPieces
)

func (k frameKind) isPiece() bool { return k == firstPiece || k == laterPiece }

func headerBytes(timed bool) int {
	if timed {
		return RecordHeaderBytes + timeBytes
	}
	return RecordHeaderBytes
}

// Record is one entry of a log.
type Record struct {
	Number    base.Commit
	Synced    base.Commit // every record up to this one was durable before this was written
	Payload   []byte
	Time      base.Time // of the commit; 0 in a file without times
	HasValues bool      // as read: its batch has handles, to pieces in the same file
}

// appendHeader leaves the start of the header for base.Identity.SealFrame.
func (r *Record) appendHeader(dst []byte, kind frameKind, timed bool) []byte {
	dst = append(dst, make([]byte, RecordHeaderBytes)...)
	h := dst[len(dst)-RecordHeaderBytes:]
	binary.LittleEndian.PutUint32(h[lagOffset:], uint32(min(r.Number-r.Synced, math.MaxUint32)))
	binary.LittleEndian.PutUint64(h[numberOffset:], uint64(r.Number))
	h[kindOffset] = byte(kind)
	if timed {
		return binary.LittleEndian.AppendUint64(dst, uint64(r.Time))
	}
	return dst
}
