package main

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/internal/base"
)

const (
	defaultUsageRows = 30
	// A search for prefixes gives up after this many seeks.
	maxSeeks = 4096
	// Estimates are rough for few keys, so these are counted.
	maxCountedKeys = 2000
	// An estimate takes in whole blocks, which is most of a size like this.
	maxMeasuredBytes = 4 << 10

	mainSeparators = ":/"
	allSeparators  = mainSeparators + "|#._- \x00"
)

// A group is the keys with one prefix, or one whole key.
type group struct {
	prefix   []byte
	wholeKey bool
	sift.Size
	counted bool // Keys is exact
}

func (g *group) keys() sift.Range {
	if g.wholeKey {
		return sift.Range{Start: g.prefix, End: base.Successor(g.prefix)}
	}
	return sift.Prefix(g.prefix)
}

// A grouper finds groups by seeking past each, so its work does not grow with their keys.
type grouper struct {
	sift.Reader
	err error // the first, after which it finds no key
}

// list is List, which keeps its error.
func (c *grouper) list(keys sift.Range) iter.Seq[sift.Info] {
	return func(yield func(sift.Info) bool) {
		for info, err := range c.List(keys) {
			if c.err = cmp.Or(c.err, err); c.err != nil || !yield(info) {
				return
			}
		}
	}
}

func (c *grouper) first(keys sift.Range) (key []byte, ok bool) {
	for info := range c.list(keys) {
		return info.Key, true
	}
	return nil, false
}

// groups divides the keys under prefix at their next separator. Where that gives too many
// groups, it joins those that go on with the same byte.
func (c *grouper) groups(prefix []byte) []group {
	if groups, ok := c.split(prefix, maxSeeks, afterSeparator(len(prefix), mainSeparators)); ok {
		return groups
	}
	shared := len(c.commonPrefix(prefix))
	initials, _ := c.split(prefix, -1, func([]byte) int { return shared + 1 })
	var all []group
	for _, initial := range initials {
		groups, ok := []group{initial}, initial.wholeKey
		for _, separators := range []string{mainSeparators, allSeparators} {
			if !ok {
				groups, ok = c.split(initial.prefix, maxSeeks/len(initials), afterSeparator(shared, separators))
			}
		}
		if !ok {
			groups = []group{{prefix: c.commonPrefix(initial.prefix)}}
		}
		all = append(all, groups...)
	}
	return all
}

// afterSeparator cuts a key after its first separator from an offset on, or else past its end.
func afterSeparator(offset int, separators string) func(key []byte) int {
	return func(key []byte) int {
		if i := bytes.IndexAny(key[offset:], separators); i >= 0 {
			return offset + i + 1
		}
		return len(key) + 1
	}
}

// split groups the keys under prefix by their first cut(key) bytes, unless that takes too many
// seeks. A negative number of seeks is no limit.
func (c *grouper) split(prefix []byte, seeks int, cut func(key []byte) int) (groups []group, ok bool) {
	rest := sift.Prefix(prefix)
	for key, more := c.first(rest); more; key, more = c.first(rest) {
		if seeks >= 0 && len(groups) >= max(seeks, 1) {
			return nil, false
		}
		n := cut(key)
		g := group{prefix: bytes.Clone(key[:min(n, len(key))]), wholeKey: n > len(key)}
		groups = append(groups, g)
		if rest.Start = g.keys().End; len(rest.Start) == 0 || !bytes.HasPrefix(rest.Start, prefix) {
			break
		}
	}
	return groups, true
}

// commonPrefix returns all that the keys under prefix share.
func (c *grouper) commonPrefix(prefix []byte) []byte {
	first, _ := c.first(sift.Prefix(prefix))
	for last, err := range c.ScanBackward(sift.Prefix(prefix)) {
		if c.err = cmp.Or(c.err, err); c.err == nil {
			return first[:base.SharedPrefix(first, last.Key)]
		}
	}
	return prefix
}

// countIfSmall replaces the estimate of a small group's keys with their number.
func (c *grouper) countIfSmall(g *group) {
	if g.counted || g.Keys > maxCountedKeys {
		return
	}
	var n, plainBytes int64
	for info := range c.list(g.keys()) {
		plainBytes += int64(len(info.Key) + info.ValueBytes)
		if n++; n > 2*maxCountedKeys {
			g.Keys = n
			return
		}
	}
	if g.Keys, g.counted = n, true; g.DiskBytes <= maxMeasuredBytes {
		g.DiskBytes = min(g.DiskBytes, plainBytes)
	}
}

func (s *session) du(c *call) error {
	var total group
	if len(c.args) > 0 {
		total.prefix = []byte(c.args[0])
	}
	db, err := s.store.open(toRead)
	if err != nil {
		return err
	}
	snapshot, err := db.NewSnapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	finder := &grouper{Reader: snapshot}
	groups := finder.groups(total.prefix)
	for i := range groups {
		g := &groups[i]
		if g.Size, err = db.Estimate(g.keys()); err != nil {
			return err
		}
		if g.DiskBytes <= maxMeasuredBytes {
			finder.countIfSmall(g)
		}
		if g.Keys = max(g.Keys, 1); g.wholeKey {
			g.Keys, g.counted = 1, true
		}
	}
	if total.Size, err = db.Estimate(total.keys()); err != nil {
		return err
	}
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(b.DiskBytes, a.DiskBytes) })
	shown := groups[:min(cmp.Or(c.limit, defaultUsageRows), int64(len(groups)))]
	for i := range shown {
		finder.countIfSmall(&shown[i])
	}
	if finder.countIfSmall(&total); finder.err != nil {
		return finder.err
	}
	if s.json {
		return s.writeGroups(shown)
	}
	s.drawGroups(shown, len(groups)-len(shown), total)
	return nil
}

func (s *session) writeGroups(groups []group) error {
	for _, g := range groups {
		name := "prefix"
		if g.wholeKey {
			name = "key"
		}
		if err := s.write(jsonl.AppendField([]byte{'{'}, name, g.prefix)); err != nil {
			return err
		}
		s.printf(`,"keys":%d,"exact":%t,"disk_bytes":%d}`+"\n", g.Keys, g.counted, g.DiskBytes)
	}
	return nil
}

func (s *session) drawGroups(groups []group, omitted int, total group) {
	keys := func(g group) string {
		if g.counted {
			return counted(g.Keys, "key")
		}
		return "~" + counted(g.Keys, "key")
	}
	t := s.newTable()
	for _, g := range groups {
		t.row(brief(g.prefix), keys(g), size(g.DiskBytes), bar(g.DiskBytes, groups[0].DiskBytes))
	}
	t.end()
	if omitted > 0 {
		s.printf("and %s more; --limit shows them\n", number(omitted))
	}
	s.printf("total: %s, %s\n", keys(total), size(total.DiskBytes))
}
