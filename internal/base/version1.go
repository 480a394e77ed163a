package base

// Format version 1 wrote each struct's fields end to end, at fixed sizes. This file holds those
// layouts, which must never change, and turns them into tagged fields, so that nothing else reads
// two formats. Each function returns nil if its source is malformed.

// UpgradeProperties converts a table's properties.
func UpgradeProperties(src []byte) []byte { return upgrade(nil, src, version1.properties) }

// UpgradePreamble converts a stream's first frame.
func UpgradePreamble(src []byte) []byte { return upgrade(nil, src, version1.preamble) }

// UpgradeEdit converts a manifest's edit. One of version 1 starts with tag 1, and has only tags
// 1 to 3, which became 4 to 6. Any other is returned as it is.
func UpgradeEdit(src []byte) (edit []byte) {
	if len(src) == 0 || src[0] != 1 {
		return src
	}
	layouts := map[byte]func(version1, *Fields){1: version1.summary, 2: version1.removed, 3: version1.added}
	for len(src) > 0 {
		tag, layout := Tag(src[0]), layouts[src[0]]
		contents, rest, ok := cutSized(src[1:])
		if !ok || layout == nil {
			return nil
		}
		edit = upgrade(edit, contents, func(v version1, f *Fields) { f.Struct(tag+3, "", func(f *Fields) { layout(v, f) }) })
		if src = rest; edit == nil {
			return nil
		}
	}
	return edit
}

func (v version1) tableFormat(f *Fields) {
	v.integers(f, 1, 1, 8) // bits a key
	v.integers(f, 2, 1, 2) // prefix length
	v.integers(f, 3, 2, 1) // filter, compression
}

func (v version1) settings(f *Fields) {
	f.Struct(1, "", v.tableFormat)
	v.integers(f, 2, 1, 1) // compaction
}

func (v version1) preamble(f *Fields) { f.Struct(1, "", v.settings) }

func (v version1) properties(f *Fields) {
	f.Struct(1, "", v.tableFormat)
	v.integers(f, 2, 19, 8)
}

func (v version1) summary(f *Fields) {
	f.Struct(1, "", v.settings)
	v.integers(f, 2, 2, 8) // last flushed commit, next file
	for range 2 {
		f.Struct(4, "", func(f *Fields) { v.integers(f, 1, 2, 8) }) // a log's number and identity
	}
}

func (v version1) removed(f *Fields) {
	v.key(f, 1)
	v.integers(f, 2, 1, 8) // run
}

func (v version1) added(f *Fields) {
	v.key(f, 1)
	v.key(f, 2)
	v.integers(f, 3, 6, 8) // run, file, identity and three sizes
	f.Struct(9, "", v.properties)
}

// version1 reads a struct of that version.
type version1 struct{ rest *[]byte }

func upgrade(dst, src []byte, layout func(version1, *Fields)) []byte {
	f := Fields{data: dst}
	if layout(version1{&src}, &f); f.err != nil {
		return nil
	}
	return f.data
}

// integers moves count integers of one size to the fields from first on.
func (v version1) integers(f *Fields, first Tag, count, size int) {
	if len(*v.rest) < count*size {
		f.err = ErrMalformed
		return
	}
	for i := range Tag(count) {
		contents := (*v.rest)[:size]
		f.Bytes(first+i, &contents)
		*v.rest = (*v.rest)[size:]
	}
}

func (v version1) key(f *Fields, tag Tag) {
	key, rest, ok := cutSized(*v.rest)
	if *v.rest = rest; !ok {
		f.err = ErrMalformed
	}
	f.Bytes(tag, &key)
}
