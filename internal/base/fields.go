package base

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// Tag names a field within its struct. Tags are never reused.
type Tag int

// A reader skips a field that it does not know if the tag is Ignorable or greater, and otherwise
// refuses the file.
const (
	Ignorable Tag = 128
	endOfTags Tag = 256
)

// Fields encodes or decodes a struct, so that it can gain fields from one release to the next.
// One function lists the struct's fields, by ascending tag, for both directions. A field:
//
//	size     field
//	1        tag
//	uvarint  length n
//	n        bytes, a struct's fields, or a little-endian integer without its high zero bytes
//
// Zero is left out, and a list repeats its tag.
type Fields struct {
	data     []byte // what has been encoded, or is left to decode
	decoding bool
	name     string // of the struct being decoded, for errors
	minTag   Tag    // a lower one would be repeated or out of order
	err      error
}

// AppendFields appends the encoding of the fields that list names.
func AppendFields(dst []byte, list func(*Fields)) []byte {
	f := Fields{data: dst}
	list(&f)
	return f.data
}

// ParseFields sets the fields that list names, which must be zero. Its error is for Locate.
func ParseFields(src []byte, name string, list func(*Fields)) error {
	f := Fields{decoding: true}
	f.parse(src, name, list)
	return f.err
}

func (f *Fields) parse(src []byte, name string, list func(*Fields)) {
	outer := *f
	f.data, f.name, f.minTag = src, name, 1
	list(f)
	f.take(endOfTags)
	f.data, f.name, f.minTag = outer.data, outer.name, outer.minTag
}

// take returns the contents of the next field with this tag, after passing those with lower ones.
func (f *Fields) take(want Tag) ([]byte, bool) {
	for f.err == nil && len(f.data) > 0 && Tag(f.data[0]) <= want {
		tag := Tag(f.data[0])
		contents, rest, ok := cutSized(f.data[1:])
		switch f.data = rest; {
		case ok && tag == want:
			f.minTag = tag + 1
			return contents, true
		case !ok || tag < f.minTag:
			f.err = ErrMalformed
		case tag < Ignorable:
			f.err = Unknown(fmt.Sprintf("field %d of %s", tag, f.name))
		}
		f.minTag = tag
	}
	return nil, false
}

// cutSized splits src after a uvarint length and that many bytes.
func cutSized(src []byte) (contents, rest []byte, ok bool) {
	size, n := binary.Uvarint(src)
	if n <= 0 || size > uint64(len(src)-n) {
		return nil, nil, false
	}
	end := n + int(size)
	return src[n:end:end], src[end:], true
}

// Bytes lists a string of bytes. Once decoded, it points into the source.
func (f *Fields) Bytes(tag Tag, p *[]byte) {
	if f.decoding {
		*p, _ = f.take(tag)
	} else if len(*p) > 0 {
		f.data = append(binary.AppendUvarint(append(f.data, byte(tag)), uint64(len(*p))), *p...)
	}
}

// Struct lists a struct within this one.
func (f *Fields) Struct(tag Tag, name string, list func(*Fields)) {
	if !f.decoding {
		start := len(f.data)
		list(f)
		f.data = slices.Insert(f.data, start, binary.AppendUvarint([]byte{byte(tag)}, uint64(len(f.data)-start))...)
	} else if contents, found := f.take(tag); found {
		f.parse(contents, name, list)
	}
}

// ListField lists a slice of structs.
func ListField[T any](f *Fields, tag Tag, name string, items *[]T, list func(*T, *Fields)) {
	if !f.decoding {
		for i := range *items {
			f.Struct(tag, name, func(f *Fields) { list(&(*items)[i], f) })
		}
		return
	}
	for contents, found := f.take(tag); found; contents, found = f.take(tag) {
		*items = append(*items, *new(T))
		f.parse(contents, name, func(f *Fields) { list(&(*items)[len(*items)-1], f) })
	}
}

// IntField lists an integer.
func IntField[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int64](f *Fields, tag Tag, n *T) {
	var bytes [8]byte
	if f.decoding {
		contents, _ := f.take(tag)
		copied := copy(bytes[:], contents)
		wide := binary.LittleEndian.Uint64(bytes[:])
		if *n = T(wide); copied < len(contents) || uint64(*n) != wide {
			f.err = ErrMalformed
		}
	} else if size := (bits.Len64(uint64(*n)) + 7) / 8; size > 0 {
		binary.LittleEndian.PutUint64(bytes[:], uint64(*n))
		f.data = append(append(f.data, byte(tag), byte(size)), bytes[:size]...)
	}
}

// ChoiceField lists an enumeration. A value after last comes from a later release.
func ChoiceField[T ~uint8](f *Fields, tag Tag, choice *T, last T) {
	if IntField(f, tag, choice); *choice > last && f.err == nil {
		f.err = Unknown(fmt.Sprintf("value %d in field %d of %s", *choice, tag, f.name))
	}
}

// Bool lists an enumeration that has two values so far.
func (f *Fields) Bool(tag Tag, b *bool) {
	var choice uint8
	if *b {
		choice = 1
	}
	if ChoiceField(f, tag, &choice, 1); f.decoding {
		*b = choice == 1
	}
}

// Float lists an IEEE 754 double, as the integer that has its bits.
func (f *Fields) Float(tag Tag, x *float64) {
	n := math.Float64bits(*x)
	if IntField(f, tag, &n); f.decoding {
		*x = math.Float64frombits(n)
	}
}
