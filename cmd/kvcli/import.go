package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/cmd/kvcli/internal/lines"
	"github.com/siftkv/sift/cmd/kvcli/internal/repeats"
	"github.com/siftkv/sift/cmd/kvcli/internal/sheet"
)

// An importTally says how much of a file has been taken.
type importTally struct {
	Records  int64 `json:"imported"`
	Expired  int64 `json:"expired"`           // of Records; each deletes its key
	Replaced int64 `json:"replaced"`          // of Records; each has the key of an earlier one
	Skipped  int64 `json:"skipped,omitempty"` // a sheet's rows that are no data
	LastLine int64 `json:"last_line"`
}

func (t importTally) String() string {
	if t.Records == 0 {
		return "imported nothing"
	}
	text := fmt.Sprintf("imported %s, through line %d", counted(t.Records, "record"), t.LastLine)
	if t.Expired > 0 {
		text += fmt.Sprintf("; %s of them had expired", number(t.Expired))
	}
	if t.Replaced > 0 {
		text += fmt.Sprintf("; %s of them replaced an earlier one with the same key", number(t.Replaced))
	}
	if t.Skipped > 0 {
		text += fmt.Sprintf("; skipped %s above the header or repeating it", counted(t.Skipped, "row"))
	}
	return text
}

// An importer turns lines into entries, and counts them.
type importer struct {
	*call
	key     []byte
	repeats *repeats.Counter
	read    importTally
}

// decode lends each record of the input to visit.
func (im *importer) decode(input io.Reader, visit func(line int64, r jsonl.Record) error) (err error) {
	var unfinished bool
	if separator := im.separator(im.args[0]); separator != 0 {
		ctx, cancel := context.WithCancel(im.ctx)
		defer cancel()
		decoder := sheet.Decoder{Separator: separator, KeyFields: im.keyFields}
		err = decoder.Each(lines.NewReader(ctx, input), visit)
		unfinished, im.read.Skipped = decoder.Unfinished(), decoder.Skipped
	} else {
		decoder := jsonl.Decoder{KeyFields: im.keyFields}
		err = lines.Each(im.ctx, input, lines.Handler{Line: func(number int64, line []byte) error {
			record, err := decoder.Decode(line)
			if err != nil {
				return err
			}
			return visit(number, record)
		}})
		unfinished = decoder.Unfinished()
	}
	if err == nil && unfinished && !im.partial {
		return errors.New(`this export was cut short: no row is marked "last"; if rows were removed on purpose, add --partial`)
	}
	return err
}

func (im *importer) take(number int64, record jsonl.Record) (sift.Entry, error) {
	if im.prefix != "" {
		im.key = append(append(im.key[:0], im.prefix...), record.Key...)
		record.Key = im.key
	}
	im.read.Records++
	im.read.LastLine = number
	if !record.Expires.IsZero() && !record.Expires.After(time.Now()) {
		im.read.Expired++
	}
	if err := checkEntry(len(record.Key), len(record.Value)); err != nil {
		return sift.Entry{}, err
	}
	return sift.Entry(record), im.repeats.Add([]repeats.Hash{repeats.Sum(record.Key)})
}

// entries ends with an error if anything is wrong with the input, so that none of it is stored.
func (im *importer) entries(input io.Reader) iter.Seq2[sift.Entry, error] {
	return func(yield func(sift.Entry, error) bool) {
		errStopped := errors.New("stopped")
		err := im.decode(input, func(number int64, record jsonl.Record) error {
			entry, err := im.take(number, record)
			if err == nil && !yield(entry, nil) {
				return errStopped
			}
			return err
		})
		if err == nil {
			im.read.Replaced, err = im.repeats.Count()
		}
		// A line with a key of its own is a put, and may well follow another. A field that
		// repeats is more likely the wrong field.
		if err == nil && im.read.Replaced > 0 && im.has("key") && !im.lastWins {
			err = fmt.Errorf("field %q repeats, so that %s of %s would replace an earlier one: choose a unique --key, or add --last-wins if that is meant",
				strings.Join(im.keyFields, ","), number(im.read.Replaced), counted(im.read.Records, "record"))
		}
		if err != nil && !errors.Is(err, errStopped) {
			yield(sift.Entry{}, err)
		}
	}
}

// ingest looks at the first entry before it opens the store, so that the wrong file creates none.
func (s *store) ingest(ctx context.Context, entries iter.Seq2[sift.Entry, error]) error {
	next, stop := iter.Pull2(entries)
	defer stop()
	entry, err, more := next()
	if !more || err != nil {
		return err
	}
	db, err := s.open(toCreate)
	if err != nil {
		return err
	}
	return db.Ingest(ctx, func(yield func(sift.Entry, error) bool) {
		for more && yield(entry, err) {
			entry, err, more = next()
		}
	})
}

func (s *session) importFile(c *call) error {
	f, err := s.openInput(c.ctx, c.args[0])
	if err != nil {
		return err
	}
	defer f.Close()
	im := importer{call: c, repeats: repeats.NewCounter(s.store.dir)}
	defer im.repeats.Close()
	err = s.store.ingest(c.ctx, im.entries(c.text(s.track("importing", f))))
	defer s.progress.stop()
	switch {
	case errors.Is(err, sift.ErrFailed):
		return fmt.Errorf("%s: either all of its lines are stored or none: %w", f.Name(), err)
	case err != nil:
		if s.json {
			_ = report(s, importTally{}, nil) // err matters more than a failure to print
		}
		return fmt.Errorf("%s: %w; %v", f.Name(), err, importTally{})
	}
	return report(s, im.read, func() { s.printf("%v\n", im.read) })
}
