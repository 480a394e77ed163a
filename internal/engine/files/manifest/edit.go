package manifest

import (
	"encoding/binary"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// An edit is a list of fields, each of which is a tag byte, a uvarint length and that
// many bytes. Keys within a field are also a uvarint length and the bytes. A reader
// refuses a tag that it does not know, and ignores extra bytes at the end of a field.
const (
	tagSummary = 1 // a Summary; required
	tagRemoved = 2 // the start of the bounds, then the run (8 bytes)
	tagAdded   = 3 // the start and the end of the bounds, then a TableInfo
)

func appendSized(dst, p []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(p))), p...)
}

func cutSized(src *[]byte) ([]byte, bool) {
	size, n := binary.Uvarint(*src)
	if n <= 0 || size > uint64(len(*src)-n) {
		return nil, false
	}
	end := n + int(size)
	p := (*src)[n:end:end]
	*src = (*src)[end:]
	return p, true
}

type fixed interface {
	Summary | compaction.RunID | compaction.TableInfo
}

func appendField[T fixed](dst []byte, tag byte, value *T, keys ...[]byte) []byte {
	var field []byte
	for _, key := range keys {
		field = appendSized(field, key)
	}
	field, _ = binary.Append(field, binary.LittleEndian, value) // It fails only for types of no fixed size.
	return appendSized(append(dst, tag), field)
}

func parseField[T fixed](field []byte, value *T, keys ...*[]byte) (ok bool) {
	for _, key := range keys {
		if *key, ok = cutSized(&field); !ok {
			return false
		}
	}
	_, err := binary.Decode(field, binary.LittleEndian, value)
	return err == nil
}

// Encode returns the edit as a log record's payload.
func (e *Edit) Encode() []byte {
	dst := appendField(nil, tagSummary, &e.Summary)
	for _, t := range e.Removed {
		dst = appendField(dst, tagRemoved, &t.Run, t.Bounds.Start)
	}
	for _, t := range e.Added {
		dst = appendField(dst, tagAdded, &t.TableInfo, t.Bounds.Start, t.Bounds.End)
	}
	return dst
}

// DecodeEdit is the inverse of Encode. Its result shares no memory with src.
func DecodeEdit(src []byte) (*Edit, bool) {
	e := new(Edit)
	for len(src) > 0 {
		tag := src[0]
		src = src[1:]
		field, ok := cutSized(&src)
		if !ok || !e.parse(tag, field) {
			return nil, false
		}
	}
	return e, e.Settings.Valid()
}

func (e *Edit) parse(tag byte, field []byte) (ok bool) {
	if tag == tagSummary {
		return parseField(field, &e.Summary)
	}
	t := new(compaction.Table)
	switch tag {
	case tagRemoved:
		ok = parseField(field, &t.Run, &t.Bounds.Start)
		e.Removed = append(e.Removed, t)
	case tagAdded:
		ok = parseField(field, &t.TableInfo, &t.Bounds.Start, &t.Bounds.End) &&
			t.FileBytes >= 2*base.HeaderBytes && t.Props.Format.Valid()
		e.Added = append(e.Added, t)
	}
	t.Bounds = t.Bounds.Clone()
	return ok
}
