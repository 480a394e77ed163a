package filter

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// What WriteTo writes, little-endian:
//
//	offset  size  field
//	0       4     magic, "sflt"
//	4       1     version, 1
//	5       1     kind: 1 Bloom, 2 Ribbon, 3 Classic
//	6       2     probes; 0 for Ribbon
//	8       8     body length n
//	16      4     CRC-32C of the 16 bytes above
//	20      n     body
//	20+n    4     CRC-32C of the body
const (
	frameMagic       = "sflt"
	frameVersion     = 1
	frameFieldsBytes = 16
	checksumBytes    = 4
)

type frameKind uint8

const (
	frameBloom frameKind = 1 + iota
	frameRibbon
	frameClassic
)

// chunkBytes is the most that a reader allocates before any of the body has arrived.
const chunkBytes = 64 << 10

func checksum(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(nil, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

func writeFrame(w io.Writer, kind frameKind, probes int, body []byte) (int64, error) {
	if len(body) == 0 {
		return 0, fmt.Errorf("%w: a zero filter cannot be written", ErrInvalid)
	}
	fields := append([]byte(frameMagic), frameVersion, byte(kind))
	fields = binary.LittleEndian.AppendUint16(fields, uint16(probes))
	fields = binary.LittleEndian.AppendUint64(fields, uint64(len(body)))
	return writeAll(w, append(fields, checksum(fields)...), body, checksum(body))
}

func writeAll(w io.Writer, parts ...[]byte) (total int64, err error) {
	for _, part := range parts {
		n, err := w.Write(part)
		total += int64(n)
		if err != nil {
			return total, fmt.Errorf("filter: write: %w", err)
		}
	}
	return total, nil
}

// Read reads one filter that WriteTo wrote, and nothing after it. Damaged or missing bytes give
// [ErrCorrupt]. It takes memory only as bytes arrive, so an [io.LimitReader] bounds what a stranger's
// filter can cost.
func Read(r io.Reader) (Filter, error) {
	var header [frameFieldsBytes + checksumBytes]byte
	if err := readFull(r, header[:], "header"); err != nil {
		return nil, err
	}
	switch {
	case string(header[:4]) != frameMagic:
		return nil, fmt.Errorf("%w: not a filter: it starts with %q", ErrCorrupt, header[:4])
	case !bytes.Equal(checksum(header[:frameFieldsBytes]), header[frameFieldsBytes:]):
		return nil, fmt.Errorf("%w: the header fails its checksum", ErrCorrupt)
	case header[4] != frameVersion:
		return nil, fmt.Errorf("%w: format version %d; this program reads %d", ErrCorrupt, header[4], frameVersion)
	}
	body, err := readBody(r, binary.LittleEndian.Uint64(header[8:]))
	if err != nil {
		return nil, err
	}
	var sum [checksumBytes]byte
	if err := readFull(r, sum[:], "checksum"); err != nil {
		return nil, err
	}
	if !bytes.Equal(checksum(body), sum[:]) {
		return nil, fmt.Errorf("%w: the body fails its checksum", ErrCorrupt)
	}
	return fromFrame(frameKind(header[5]), int(binary.LittleEndian.Uint16(header[6:])), body)
}

func fromFrame(kind frameKind, probes int, body bitArray) (Filter, error) {
	switch {
	case kind == frameBloom && len(body)%lineBytes == 0 && probes >= 1 && probes <= maxProbes:
		return &Bloom{probedArray{body, probes}}, nil
	case kind == frameClassic && len(body)%8 == 0 && probes >= 1 && probes <= maxClassicProbes:
		return &Classic{probedArray{body, probes}}, nil
	case kind == frameRibbon && probes == 0:
		ribbon, err := parseRibbon(body)
		if err != nil {
			return nil, err
		}
		return ribbon, nil
	}
	return nil, fmt.Errorf("%w: no filter of kind %d has %d bytes and %d probes", ErrCorrupt, kind, len(body), probes)
}

// readBody reads size bytes into an array that doubles as they arrive.
func readBody(r io.Reader, size uint64) (bitArray, error) {
	if size == 0 || size > maxBytes {
		return nil, fmt.Errorf("%w: a body of %d bytes; want 1 byte to %d GiB", ErrCorrupt, size, maxBytes>>30)
	}
	var body bitArray
	for uint64(len(body)) < size {
		grown := newBitArray(int(min(size, max(2*uint64(len(body)), chunkBytes))))
		if err := readFull(r, grown[copy(grown, body):], "body"); err != nil {
			return nil, err
		}
		body = grown
	}
	return body, nil
}

func readFull(r io.Reader, buf []byte, part string) error {
	switch _, err := io.ReadFull(r, buf); {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: %w in the %s", ErrCorrupt, io.ErrUnexpectedEOF, part)
	default:
		return fmt.Errorf("filter: read the %s: %w", part, err)
	}
}

func marshal(f Filter, bodyBytes int) ([]byte, error) {
	buf := bytes.NewBuffer(make([]byte, 0, frameFieldsBytes+bodyBytes+2*checksumBytes))
	if _, err := f.WriteTo(buf); err != nil {
		return nil, err
	}
	return buf.Bytes(), nil
}

func unmarshal[F Bloom | Classic | Ribbon](dst *F, data []byte) error {
	r := bytes.NewReader(data)
	f, err := Read(r)
	if err != nil {
		return err
	}
	if r.Len() > 0 {
		return fmt.Errorf("%w: %d bytes after the filter", ErrCorrupt, r.Len())
	}
	src, ok := any(f).(*F)
	if !ok {
		return fmt.Errorf("%w: the data holds a %T, not a %T", ErrInvalid, f, dst)
	}
	*dst = *src
	return nil
}
