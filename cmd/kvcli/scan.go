package main

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
)

// A page is where the shell's last scan stopped.
type page struct {
	options       // of a scan for the rest
	shown   int64 // keys on the pages so far
}

func (s *session) scan(c *call) error {
	if err := c.atMostOne("json", "null", "hex", "pretty"); err != nil {
		return err
	}
	switch err := c.atMostOne("null", "long"); {
	case err != nil:
		return err
	case c.null && s.terminal:
		return usagef("--null writes raw bytes, which would garble the terminal; pipe them to a program")
	case c.values && (!c.null || c.keysOnly):
		return usagef("--values goes with --null, and not with --keys-only")
	}
	c.keysOnly = c.keysOnly || c.null && !c.values
	return s.scanPage(c, 0)
}

func (s *session) more(c *call) error {
	if s.nextPage == nil {
		return usagef("no scan is waiting; more follows one that filled the shell's screen")
	}
	c.options, s.json = s.nextPage.options, s.nextPage.json
	return s.scanPage(c, s.nextPage.shown)
}

// scanPage lists a screenful in the shell, and otherwise everything. The next page is a scan of
// its own, so that a waiting one holds nothing open, and never takes a pasted line for an answer.
func (s *session) scanPage(c *call, shown int64) error {
	s.nextPage = nil
	columns, rows := s.screenSize()
	paged := rows > 0 && s.mode == modeShell && c.limit == 0 && !c.all
	rowsLeft := max(rows-3, 1) // The command, the count and the prompt have one each.
	lister := lister{options: &c.options, terminal: s.terminal, columns: columns}
	var line, last []byte
	n, err := s.walk(c, "scanning", need(!c.keysOnly), func(r *row) (err error) {
		if rowsLeft <= 0 {
			s.nextPage = &page{options: c.options}
			if c.reverse {
				s.nextPage.to = string(last)
			} else {
				s.nextPage.from = string(r.key)
			}
			return errEnough
		}
		if line, err = lister.append(line[:0], r); err != nil {
			return err
		}
		if paged {
			rowsLeft, last = rowsLeft-bytes.Count(line, []byte("\n")), append(last[:0], r.key...)
		}
		return s.write(line)
	})
	if err != nil || s.nextPage == nil {
		return s.acknowledge(err, "("+counted(shown+n, "key")+")")
	}
	s.nextPage.shown = shown + n
	s.printf("%s\n", faint("("+counted(shown+n, "key")+" so far; more shows the next page, and --all has no pages)"))
	return nil
}

// A lister turns rows into the lines of a scan.
type lister struct {
	*options
	terminal bool
	columns  int // 0 is no limit
}

func (l *lister) append(line []byte, r *row) ([]byte, error) {
	switch {
	case l.json:
		return l.appendJSON(line, r), nil
	case !l.null:
		return l.appendText(line, r), nil
	case slices.Contains(r.key, 0) || l.values && slices.Contains(r.value, 0):
		return nil, fmt.Errorf("the entry %s holds a NUL byte, so --null cannot list it; without --null any bytes can be", brief(r.key))
	case l.values:
		return append(append(append(append(line, r.key...), 0), r.value...), 0), nil
	}
	return append(append(line, r.key...), 0), nil
}

func (l *lister) appendJSON(line []byte, r *row) []byte {
	line = jsonl.AppendField(append(line, '{'), "key", r.key)
	if !l.keysOnly {
		line = jsonl.AppendField(append(line, ','), "value", r.value)
	}
	if l.long {
		line = strconv.AppendInt(append(line, `,"bytes":`...), int64(r.valueBytes), 10)
	}
	if l.long || !l.keysOnly {
		line = jsonl.AppendExpiry(line, r.expires)
	}
	return append(line, "}\n"...)
}

func (l *lister) appendText(line []byte, r *row) []byte {
	if l.terminal {
		return l.appendForTerminal(line, r)
	}
	if l.long {
		line = append(strconv.AppendInt(line, int64(r.valueBytes), 10), '\t')
		if r.expires.IsZero() {
			line = append(line, "never\t"...)
		} else {
			line = append(r.expires.UTC().AppendFormat(line, time.RFC3339), '\t')
		}
	}
	if line = l.appendWord(line, r.key); !l.keysOnly {
		line = l.appendValue(append(line, '\t'), r.value, 0)
	}
	return append(line, '\n')
}

// appendForTerminal parts cells by spaces, since a pasted tab would ask for completion.
func (l *lister) appendForTerminal(line []byte, r *row) []byte {
	key, facts := string(l.appendWord(nil, r.key)), ""
	if l.long {
		facts = fmt.Sprintf("%8s  %6s  ", size(int64(r.valueBytes)), timeLeft(r.expires))
		line = append(line, faint(facts)...)
	}
	if line = append(line, cyan(key)...); !l.keysOnly {
		const leastColumns = 40 // A long key may wrap the line, but not hide the value.
		room := 0
		if l.columns > 0 {
			room = max(l.columns-len(facts)-runewidth.StringWidth(key)-2, leastColumns)
		}
		line = l.appendValue(append(line, "  "...), r.value, room)
	}
	return append(line, '\n')
}

// timeLeft gives the two largest units, in a form that --ttl takes.
func timeLeft(expires time.Time) string {
	const day = 24 * time.Hour
	left := max(time.Until(expires).Round(time.Second), time.Second)
	switch {
	case expires.IsZero():
		return "never"
	case left >= day:
		return fmt.Sprintf("%dd%dh", left/day, left%day/time.Hour)
	case left >= time.Hour:
		return fmt.Sprintf("%dh%dm", left/time.Hour, left%time.Hour/time.Minute)
	}
	return left.String()
}
