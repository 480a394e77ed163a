package main

import (
	"cmp"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/cmd/kvcli/internal/lines"
	"github.com/siftkv/sift/cmd/kvcli/internal/repeats"
)

// loadBatchBytes is large enough to hide the cost of a commit, and small enough to stay
// in the processor's cache.
const loadBatchBytes = 128 << 10

func (s *session) export(c *call) error {
	if _, err := s.store.existing(); err != nil {
		return err
	}
	path := "-"
	if len(c.args) > 0 {
		path = c.args[0]
	}
	var n int64
	return s.writeOutput(c, path, func(w io.Writer) (err error) {
		var line []byte
		n, err = s.walk(c, "exporting", func(cursor *sift.Cursor) error {
			line = jsonl.Append(line[:0], recordAt(cursor))
			_, err := w.Write(line)
			return err
		})
		return err
	}, func() error {
		return report(s, map[string]int64{"exported": n}, func() { s.printf("exported %s\n", counted(n, "key")) })
	})
}

// An importTally says how much of a file has been taken.
type importTally struct {
	Records  int64 `json:"imported"`
	Expired  int64 `json:"expired"`  // of Records; each deletes its key
	Replaced int64 `json:"replaced"` // of Records; each has the key of an earlier one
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
	return text
}

// An importBatch is some records, and the hashes of their keys.
type importBatch struct {
	sift.Batch
	keys []repeats.Hash
}

// An importer parses one batch of lines while the store applies the one before.
type importer struct {
	store   *store
	decoder jsonl.Decoder
	prefix  string
	key     []byte
	batch   importBatch
	read    importTally

	applying sync.WaitGroup // until it is done, the store and the fields below are taken
	previous importBatch
	repeats  *repeats.Counter
	applied  importTally
	err      error // nothing is applied after it
}

func (im *importer) add(number int64, line []byte) error {
	record, err := im.decoder.Decode(line)
	if err != nil {
		return err
	}
	if im.prefix != "" {
		im.key = append(append(im.key[:0], im.prefix...), record.Key...)
		record.Key = im.key
	}
	if err := checkEntry(len(record.Key), len(record.Value)); err != nil {
		return err
	}
	im.batch.PutEntry(sift.Entry(record))
	im.batch.keys = append(im.batch.keys, repeats.Sum(record.Key))
	im.read.Records++
	im.read.LastLine = number
	if !record.Expires.IsZero() && !record.Expires.After(time.Now()) {
		im.read.Expired++
	}
	if im.batch.Size() < loadBatchBytes {
		return nil
	}
	return im.handOver()
}

// handOver starts to apply the batch.
func (im *importer) handOver() error {
	im.applying.Wait()
	if im.err != nil || im.batch.Len() == 0 {
		return im.err
	}
	im.batch, im.previous = im.previous, im.batch
	im.batch.Reset()
	im.batch.keys = im.batch.keys[:0]
	read := im.read
	im.applying.Go(func() {
		if im.err = im.store.apply(toCreate, &im.previous.Batch); im.err == nil {
			im.applied, im.err = read, im.repeats.Add(im.previous.keys)
		}
	})
	return nil
}

// drain returns when every line so far is in the store.
func (im *importer) drain() error {
	if err := im.handOver(); err != nil {
		return err
	}
	im.applying.Wait()
	return im.err
}

func (s *session) importFile(c *call) error {
	if c.has("key") && c.keyField == "" {
		return usagef("--key needs a field's name")
	}
	f, err := s.openInput(c.ctx, c.args[0])
	if err != nil {
		return err
	}
	defer f.Close()
	im := importer{store: &s.store, prefix: c.prefix, repeats: repeats.NewCounter(s.store.dir)}
	defer im.repeats.Close()
	im.decoder.KeyField = c.keyField
	err = lines.Each(c.ctx, s.track("importing", f), lines.Handler{Line: im.add, Idle: im.drain})
	defer s.progress.stop()

	// The good lines before a bad one are kept, and synced before they are reported.
	if applyErr := im.drain(); applyErr != nil {
		err = applyErr
	}
	if syncErr := s.store.sync(); syncErr != nil {
		return fmt.Errorf("%s: any of its lines may be missing: %w", f.Name(), syncErr)
	}
	var countErr error
	im.applied.Replaced, countErr = im.repeats.Count()
	err = cmp.Or(err, countErr)
	// A line with a key of its own is a put, and may well follow another. A field that
	// repeats is more likely the wrong field.
	if err == nil && im.applied.Replaced > 0 && c.has("key") && !c.lastWins {
		err = fmt.Errorf("field %q repeats: choose a unique --key, or add --last-wins if that is meant", c.keyField)
	}
	if err != nil {
		if s.json {
			_ = report(s, im.applied, nil) // err matters more than a failure to print
		}
		return fmt.Errorf("%s: %w; %v", f.Name(), err, im.applied)
	}
	return report(s, im.applied, func() { s.printf("%v\n", im.applied) })
}
