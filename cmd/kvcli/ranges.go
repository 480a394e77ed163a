package main

import (
	"bytes"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

// walk visits the entries that c's flags choose, and returns how many there were.
func (s *session) walk(c *call, label string, visit func(*sift.Cursor) error) (n int64, err error) {
	keys, err := c.keyRange()
	if err != nil {
		return 0, err
	}
	r, err := s.store.reader()
	if err != nil {
		return 0, err
	}
	cursor, err := r.NewCursor(keys)
	if err != nil {
		return 0, err
	}
	defer cursor.Close()
	first, next := cursor.First, cursor.Next
	if c.reverse {
		first, next = cursor.Last, cursor.Prev
	}
	progress := s.startProgress(label, 0, func(n int64) string { return counted(n, "key") })
	defer progress.stop()
	for ok := first(); ok; ok = next() {
		if err := visit(cursor); err != nil {
			return n, err
		}
		if n++; n == c.limit {
			break
		}
		progress.add(1)
		if err := c.ctx.Err(); err != nil {
			return n, err
		}
	}
	return n, cursor.Err()
}

func (s *session) countKeys(c *call) (int64, error) {
	return s.walk(c, "counting", func(*sift.Cursor) error { return nil })
}

func recordAt(cursor *sift.Cursor) jsonl.Record {
	return jsonl.Record{Key: cursor.Key(), Value: cursor.Value(), Expires: cursor.Expires()}
}

func (s *session) scan(c *call) error {
	separator := "\t"
	if s.terminal {
		separator = "  " // a pasted tab would ask for completion
	}
	var line []byte
	n, err := s.walk(c, "scanning", func(cursor *sift.Cursor) error {
		switch {
		case s.json && c.keysOnly:
			line = append(jsonl.AppendField(append(line[:0], '{'), "key", cursor.Key()), "}\n"...)
			return s.write(line)
		case s.json:
			line = jsonl.Append(line[:0], recordAt(cursor))
			return s.write(line)
		}
		line = words.AppendQuote(line[:0], cursor.Key())
		if s.terminal {
			line = append(line[:0], cyan(string(line))...)
		}
		if !c.keysOnly {
			line = words.AppendQuote(append(line, separator...), cursor.Value())
		}
		line = append(line, '\n')
		return s.write(line)
	})
	return s.acknowledge(err, "("+counted(n, "key")+")")
}

func (s *session) count(c *call) error {
	n, err := s.countKeys(c)
	if err != nil {
		return err
	}
	return report(s, map[string]int64{"count": n}, func() { s.printf("%d\n", n) })
}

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
	n, err := s.walk(c, "counting", func(cursor *sift.Cursor) error {
		if last = append(last[:0], cursor.Key()...); first == nil {
			first = append([]byte{}, last...)
		}
		return nil
	})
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
	before, several := sift.Range{Start: first, End: last}, !bytes.Equal(first, last)
	return s.store.write(toChange, func(b *sift.Batch) {
		if several {
			b.DeleteRange(before)
		}
		b.Delete(last)
	}, func(t *sift.Txn) error {
		if several {
			if err := t.DeleteRange(before); err != nil {
				return err
			}
		}
		return t.Delete(last)
	})
}
