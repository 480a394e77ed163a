package read

import (
	"bytes"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/memtable"
)

// Changes is a run that, in front of an older clone of a memtable, shows what a newer one does. As
// a merge.Source it can be walked once, forward, from the start, and leaves the range deletes to Deletes.
type Changes struct {
	Deletes base.Ranges
	Newer   *memtable.Memtable

	rest          base.Ranges // that are yet to be compared
	before, after merge.Iter
	was, is       *base.Record // the next of each
	batch         []base.Record
}

func changesBetween(older, newer *memtable.Memtable) *Changes {
	c, deleted := &Changes{Newer: newer}, older.RangeDeletes()
	c.Deletes = slices.DeleteFunc(newer.RangeDeletes(), func(r base.Range) bool {
		covering, ok := deleted.Find(r.Start)
		return ok && covering.Covers(r)
	})
	c.rest = base.Union(append(memtable.Differences(older, newer), c.Deletes...))
	var sources [2]memtable.Source
	sources[0].Reset(older)
	sources[1].Reset(newer)
	c.before.Reset([]merge.Source{&sources[0]})
	c.after.Reset([]merge.Source{&sources[1]})
	return c
}

// Seek implements merge.Source.
func (c *Changes) Seek(base.Range, bool) {}

// more moves on through the ranges until either clone has a record, and reports whether one has.
func (c *Changes) more() bool {
	for ; c.was == nil && c.is == nil && len(c.rest) > 0; c.rest = c.rest[1:] {
		c.was, c.is = c.before.Seek(c.rest[0], false), c.after.Seek(c.rest[0], false)
	}
	return c.was != nil || c.is != nil
}

// Next implements merge.Source.
func (c *Changes) Next() ([]base.Record, error) {
	const batchRecords = 64
	for c.batch = c.batch[:0]; len(c.batch) < batchRecords && c.more(); {
		order := 1
		if c.is == nil {
			order = -1
		} else if c.was != nil {
			order = bytes.Compare(c.was.Key, c.is.Key)
		}
		switch {
		case order < 0:
			c.batch = append(c.batch, base.Record{Kind: base.KindTombstone, Key: c.was.Key})
		case order > 0 || !c.stillShows():
			c.batch = append(c.batch, *c.is)
		}
		if order <= 0 {
			c.was = c.before.Next()
		}
		if order >= 0 {
			c.is = c.after.Next()
		}
	}
	return c.batch, nil
}

// stillShows reports whether the older record of a key that both clones have can stand for the newer.
func (c *Changes) stillShows() bool {
	_, hidden := c.Deletes.Find(c.is.Key)
	return !hidden && c.was.Kind == c.is.Kind && c.was.Large == c.is.Large && c.was.Expires == c.is.Expires &&
		bytes.Equal(c.was.Value, c.is.Value)
}

// HasRangeDeletes implements merge.Source.
func (c *Changes) HasRangeDeletes() bool { return false }

// Deleted implements merge.Source.
func (c *Changes) Deleted([]byte) (base.Range, bool, error) { return base.Range{}, false, nil }
