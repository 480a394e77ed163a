package sift

import (
	"bytes"
	"strings"

	"github.com/siftkv/sift/internal/base"
)

// prefix is what all of a bucket's keys start with: its escaped name and a slash. The store's
// own is empty.
type prefix string

var (
	escapeName   = strings.NewReplacer("%", "%25", "/", "%2F")
	unescapeName = strings.NewReplacer("%25", "%", "%2F", "/")
)

func bucketPrefix(name string) prefix { return prefix(escapeName.Replace(name) + "/") }

// prefixOf returns key up to its first slash, or the empty prefix if it has none.
func prefixOf(key []byte) prefix { return prefix(key[:bytes.IndexByte(key, '/')+1]) }

// name returns the name of the bucket with this prefix. There is none if a percent sign in it
// is not an escape.
func (p prefix) name() (name string, ok bool) {
	name = unescapeName.Replace(strings.TrimSuffix(string(p), "/"))
	return name, bucketPrefix(name) == p
}

// key returns the whole key. It is inlined, so one of ordinary length stays on the caller's stack.
func (p prefix) key(key []byte) []byte {
	if p == "" {
		return key
	}
	return append(append(make([]byte, 0, 128), p...), key...)
}

func (p prefix) keys(keys [][]byte) [][]byte {
	if p == "" {
		return keys
	}
	whole := make([][]byte, len(keys))
	var memory slab
	for i, key := range keys {
		whole[i] = memory.clone(p.key(key))
	}
	return whole
}

// span returns the range of whole keys. An open end stops at the end of the bucket.
func (p prefix) span(keys Range) base.Range {
	if p == "" {
		return base.Range(keys)
	}
	whole := base.Range{Start: append([]byte(p), keys.Start...), End: append([]byte(p), keys.End...)}
	if len(keys.End) == 0 {
		whole.End[len(p)-1] = '/' + 1
	}
	return whole
}
