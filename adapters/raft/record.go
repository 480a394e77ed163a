package siftraft

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
)

// A log entry's value, little-endian. Its index is in the key.
//
//	offset  size  field
//	0       1     version
//	1       1     type
//	2       8     term
//	10      8     AppendedAt, Unix seconds
//	18      4     AppendedAt, nanoseconds
//	22      4     length n of the data
//	26      n     data
//	26+n          extensions, to the end
const (
	recordVersion     = 1
	recordHeaderBytes = 26
)

func appendRecord(dst []byte, entry *raft.Log) []byte {
	dst = append(dst, recordVersion, byte(entry.Type))
	dst = binary.LittleEndian.AppendUint64(dst, entry.Term)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(entry.AppendedAt.Unix()))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(entry.AppendedAt.Nanosecond()))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(entry.Data)))
	return append(append(dst, entry.Data...), entry.Extensions...)
}

// parseRecord returns an entry whose slices point into record.
func parseRecord(index uint64, record []byte) (raft.Log, error) {
	if len(record) > 0 && record[0] != recordVersion {
		return raft.Log{}, fmt.Errorf("siftraft: log entry %d has unsupported version %d", index, record[0])
	}
	if len(record) < recordHeaderBytes {
		return raft.Log{}, fmt.Errorf("siftraft: log entry %d has a short header: %w", index, sift.ErrCorrupt)
	}
	body, dataBytes := record[recordHeaderBytes:], binary.LittleEndian.Uint32(record[22:])
	if uint64(dataBytes) > uint64(len(body)) {
		return raft.Log{}, fmt.Errorf("siftraft: log entry %d has short data: %w", index, sift.ErrCorrupt)
	}
	seconds, nanoseconds := binary.LittleEndian.Uint64(record[10:]), binary.LittleEndian.Uint32(record[18:])
	return raft.Log{
		Index:      index,
		Type:       raft.LogType(record[1]),
		Term:       binary.LittleEndian.Uint64(record[2:]),
		AppendedAt: time.Unix(int64(seconds), int64(nanoseconds)).UTC(),
		Data:       nilIfEmpty(body[:dataBytes:dataBytes]),
		Extensions: nilIfEmpty(body[dataBytes:]),
	}, nil
}

func nilIfEmpty(b []byte) []byte {
	if len(b) == 0 {
		return nil
	}
	return b
}

const numberBytes = 8

// encodeNumber is big-endian, so that numbers within keys sort.
func encodeNumber(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

func decodeNumber(b []byte) (uint64, error) {
	if len(b) != numberBytes {
		return 0, fmt.Errorf("siftraft: %d bytes in place of an 8-byte number: %w", len(b), sift.ErrCorrupt)
	}
	return binary.BigEndian.Uint64(b), nil
}

// readNumber returns 0 for a missing key.
func readNumber(db *sift.DB, key []byte) (uint64, error) {
	value, err := db.Get(key)
	if errors.Is(err, sift.ErrNotFound) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return decodeNumber(value)
}
