package memtable

import (
	"bytes"
	"slices"

	"github.com/siftkv/sift/internal/base"
)

// Changes is a run that, in front of an older clone of a memtable, shows what a newer one does. As
// a merge.Source it can be walked once, forward, from the start, and leaves the range deletes to Deletes.
type Changes struct {
	Deletes base.Ranges
	Newer   *Memtable

	older   *Memtable
	rest    base.Range // that is yet to be compared
	more    bool       // rest is not empty
	was, is []item     // memory for a page of each
	records []base.Record
}

// ChangesSince compares a clone with an older one of the same memtable, or with an empty one.
func (m *Memtable) ChangesSince(older *Memtable) *Changes {
	deleted := older.RangeDeletes()
	added := slices.DeleteFunc(m.RangeDeletes(), func(r base.Range) bool {
		covering, ok := deleted.Find(r.Start)
		return ok && covering.Covers(r)
	})
	return &Changes{Deletes: added, Newer: m, older: older, more: true}
}

// Seek implements merge.Source.
func (c *Changes) Seek(base.Range, bool) {}

// Next implements merge.Source.
func (c *Changes) Next() ([]base.Record, error) {
	for c.records = c.records[:0]; len(c.records) == 0 && c.more; {
		c.compare(c.nextPages())
	}
	return c.records, nil
}

// nextPages returns both clones' items for the next range that lies in one page of each. It
// returns none if that is a page which they share, as they do all that no write has touched.
func (c *Changes) nextPages() (was, is []item) {
	older, newer := c.older, c.Newer
	now, part := firstLeaf(newer.fixed.pages, c.rest, false)
	then, part := firstLeaf(older.fixed.pages, part, false)
	c.rest, c.more = c.rest.Beyond(part)
	shared := then.page == now.page && len(then.page.upTo(older.fixed.limit)) == len(now.page.upTo(newer.fixed.limit))
	if shared && len(older.waitingIn(part))+len(newer.waitingIn(part))+len(c.Deletes.Overlapping(part)) == 0 {
		return nil, nil
	}
	return older.itemsIn(then.page, part, &c.was), newer.itemsIn(now.page, part, &c.is)
}

// compare adds the newer records, but for those that show through from the older clone, and a
// tombstone for each key that has gone.
func (c *Changes) compare(was, is []item) {
	a := c.Newer.arena
	a.prefetchKeys(is)
	for len(was)+len(is) > 0 {
		if len(is) == 0 || len(was) > 0 && bytes.Compare(a.key(was[0].at), a.key(is[0].at)) < 0 {
			c.records = append(c.records, base.Record{Kind: base.KindTombstone, Key: a.key(was[0].at)})
			was = was[1:]
			continue
		}
		var record base.Record
		a.read(is[0].at, &record)
		if _, hidden := c.Deletes.Find(record.Key); hidden || len(was) == 0 || was[0].at != is[0].at {
			c.records = append(c.records, record)
		}
		if is = is[1:]; len(was) > 0 && bytes.Equal(a.key(was[0].at), record.Key) {
			was = was[1:]
		}
	}
}

// HasRangeDeletes implements merge.Source.
func (c *Changes) HasRangeDeletes() bool { return false }

// Deleted implements merge.Source.
func (c *Changes) Deleted([]byte) (base.Range, bool, error) { return base.Range{}, false, nil }
