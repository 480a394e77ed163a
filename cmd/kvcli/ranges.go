package main

import (
	"bytes"

	"github.com/siftkv/sift"
)

// takeBounds makes sure that a delrange says, in one way only, what it is to delete.
func takeBounds(c *call) error {
	bounded := c.has("prefix") || c.has("from") || c.has("to")
	if len(c.args) == 2 && !bounded {
		c.from, c.to, bounded = c.args[0], c.args[1], true
		c.args, c.given = nil, append(c.given, "from", "to")
	}
	switch {
	case len(c.args) > 0 || bounded == c.all:
		return usagef("usage: delrange FROM TO, or with --prefix, --from and --to, or delrange --all")
	case c.has("prefix") && c.prefix == "" || c.has("from") && c.from == "" || c.has("to") && c.to == "":
		return usagef("a bound is empty; leave its flag out to keep that end open, or use --all")
	}
	return nil
}

func (s *session) delrange(c *call) error {
	if err := takeBounds(c); err != nil {
		return err
	}
	verb := "would delete"
	if !c.dryRun {
		verb = "deleted"
		// Take the lock first, so that what is counted is what is deleted.
		if _, err := s.store.open(toChange); err != nil {
			return err
		}
	}
	var first, last []byte
	n, err := s.walk(c, "counting", withoutValues, func(r *row) error {
		if last = append(last[:0], r.key...); first == nil {
			first = append([]byte{}, last...)
		}
		return nil
	})
	if err == nil && n > 0 && !c.dryRun && c.all {
		err = s.confirm(c, "Delete all "+counted(n, "key")+"?")
	}
	if err == nil && n > 0 && !c.dryRun {
		err = s.deleteThrough(first, last)
	}
	if err != nil {
		return err
	}
	result := struct {
		Keys   int64 `json:"keys"`
		DryRun bool  `json:"dry_run"`
	}{n, c.dryRun}
	return report(s, result, func() {
		s.printf("%s %s", verb, counted(n, "key"))
		if n > 0 {
			s.printf(", from %s to %s", brief(first), brief(last))
		}
		s.printf("\n")
	})
}

// deleteThrough includes last, and so serves open ranges too, which DeleteRange refuses.
func (s *session) deleteThrough(first, last []byte) error {
	return s.store.write(toChange, func(b *sift.Batch) {
		if !bytes.Equal(first, last) {
			b.DeleteRange(sift.Range{Start: first, End: last})
		}
		b.Delete(last)
	})
}
