package behaviour

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// A keyShape turns a random id into a key. Progress grows by one with each step of a run.
type keyShape struct {
	name string
	key  func(id, progress int) []byte
}

var keyShapes = []keyShape{
	{"short", func(id, _ int) []byte { return strconv.AppendInt(nil, int64(id), 10) }},
	{"binary", func(id, _ int) []byte { return binaryKey(id) }},
	{"shared", sharedPrefixKey},
	{"padded", paddedKey},
	{"rising", func(id, progress int) []byte {
		return binary.BigEndian.AppendUint64(nil, uint64(progress*8+id/16))
	}},
}

// binaryKey counts through all strings of 0x00, 0x01 and 0xff, from the empty one.
func binaryKey(id int) []byte {
	key := []byte{}
	for ; id > 0; id = (id - 1) / 3 {
		key = append(key, "\x00\x01\xff"[(id-1)%3])
	}
	return key
}

// sharedPrefixKey makes keys that agree for a long way, and now and then one that parts early.
func sharedPrefixKey(id, _ int) []byte {
	const prefix = "com.example.accounts/tenants/0000000042/"
	switch {
	case id%499 == 0:
		return fmt.Appendf(nil, "%s%d", prefix[:id%len(prefix)], id)
	case id%101 == 0:
		return fmt.Appendf(nil, "%s%s%d", prefix, strings.Repeat("long", 300), id)
	}
	return fmt.Appendf(nil, "%s%c/documents/by-creation-time/%06d", prefix, 'a'+id%3, id)
}

// paddedKey makes keys that differ only in a run of 0x00 or 0xff, which is where an
// abbreviation to eight bytes cannot tell them apart.
func paddedKey(id, _ int) []byte {
	padding := bytes.Repeat([]byte{"\x00\xff"[id%2]}, id/2%12)
	return append(binaryKey(id/24), padding...)
}
