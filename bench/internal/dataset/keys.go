package dataset

import (
	"encoding/binary"
	"strings"
)

// KeyShape is a family of keys.
type KeyShape string

// The key shapes.
const (
	Random     KeyShape = "random" // 16 random bytes
	Integer    KeyShape = "int"    // a big-endian uint64, with leading zeros
	LongPrefix KeyShape = "prefix" // 50 bytes, in 256 groups that share 39
	UUID       KeyShape = "uuid"   // 36 bytes of text
	URL        KeyShape = "url"    // 58 to 86 bytes
)

// A layout is binary, or a template whose '#'s take a key's hexadecimal digits.
type layout struct {
	template        string
	endings         []string
	prefixBytes     int
	bitsBelowPrefix uint
}

var layouts = map[KeyShape]layout{
	Random:     {prefixBytes: 2, bitsBelowPrefix: 48},
	Integer:    {prefixBytes: 6, bitsBelowPrefix: 16},
	LongPrefix: textLayout("acme/prod/tenant-0#/table/orders-#/row/###########"),
	UUID:       textLayout("########-####-4###-a###-############"),
	URL: textLayout("https://www.site-###.example.com/articles/###/######/",
		"index", "comments?page=2", "how-to-choose-a-storage-engine", "print.html",
		"photos/large.jpg", "amp?utm_source=newsletter&lang=en", "share", "related-stories"),
}

func textLayout(template string, endings ...string) layout {
	l := layout{template: template, endings: endings, bitsBelowPrefix: 48}
	for range 4 {
		l.prefixBytes += strings.IndexByte(template[l.prefixBytes:], '#') + 1
	}
	return l
}

// KeyMaker makes keys for one goroutine.
type KeyMaker struct {
	set    *Set
	buffer []byte
	fields []field
}

// A field is a run of '#' in a template.
type field struct{ start, end int }

// NewKeyMaker returns a maker with a buffer of its own.
func (s *Set) NewKeyMaker() *KeyMaker {
	template := s.layout.template
	// The size keeps two goroutines' buffers out of one cache line.
	m := &KeyMaker{set: s, buffer: make([]byte, 128)}
	copy(m.buffer, template)
	for i := range len(template) {
		switch {
		case template[i] != '#':
		case i > 0 && template[i-1] == '#':
			m.fields[len(m.fields)-1].end++
		default:
			m.fields = append(m.fields, field{i, i + 1})
		}
	}
	return m
}

// Key returns a key, which the next call overwrites.
func (m *KeyMaker) Key(id ID) []byte {
	position, noise := m.set.position(id)
	if m.fields == nil {
		binary.BigEndian.PutUint64(m.buffer, position)
		if m.set.stride == 1 {
			return m.buffer[:8]
		}
		binary.BigEndian.PutUint64(m.buffer[8:], noise)
		return m.buffer[:16]
	}
	var digits [32]byte
	binary.BigEndian.PutUint64(digits[0:], hexDigits(uint32(position>>32)))
	binary.BigEndian.PutUint64(digits[8:], hexDigits(uint32(position)))
	binary.BigEndian.PutUint64(digits[16:], hexDigits(uint32(noise>>32)))
	binary.BigEndian.PutUint64(digits[24:], hexDigits(uint32(noise)))
	used := 0
	for _, f := range m.fields {
		used += copy(m.buffer[f.start:f.end], digits[used:])
	}
	l := &m.set.layout
	key := m.buffer[:len(l.template)]
	if l.endings != nil {
		key = append(key, l.endings[noise%uint64(len(l.endings))]...)
	}
	return key
}

// hexDigits returns x's eight hexadecimal digits, the first in the top byte.
func hexDigits(x uint32) uint64 {
	const ones = 0x0101010101010101
	n := uint64(x)
	n = (n | n<<16) & 0x0000ffff0000ffff
	n = (n | n<<8) & 0x00ff00ff00ff00ff
	n = (n | n<<4) & (0x0f * ones)
	letters := (n + 6*ones) >> 4 & ones
	return n + '0'*ones + letters*('a'-'9'-1)
}
