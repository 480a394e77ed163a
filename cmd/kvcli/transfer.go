package main

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/cmd/kvcli/internal/lines"
)

// loadBatchBytes is large enough to hide the cost of a commit, and small enough to stay
// in the processor's cache.
const loadBatchBytes = 128 << 10

func (s *session) export(c *call) error {
	if _, err := s.store.existing(); err != nil {
		return err
	}
	var n int64
	writeAll := func(write func([]byte) error) (err error) {
		var line []byte
		n, err = s.walk(c, "exporting", func(cursor *sift.Cursor) error {
			line = jsonl.Append(line[:0], recordAt(cursor))
			return write(line)
		})
		return err
	}
	if len(c.args) == 0 || c.args[0] == "-" {
		return writeAll(s.writeJSON)
	}
	err := createFile(c.args[0], c.force, func(w io.Writer) error {
		return writeAll(func(line []byte) error {
			_, err := w.Write(line)
			return err
		})
	})
	if err != nil {
		return err
	}
	return report(s, map[string]int64{"exported": n}, func() { s.printf("exported %s\n", counted(n, "key")) })
}

// An importTally says how much of a file has been taken.
type importTally struct {
	Records  int64 `json:"imported"`
	Expired  int64 `json:"expired"` // of Records; each deletes its key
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
	return text
}

// An importer parses one batch of lines while the store applies the one before.
type importer struct {
	store   *store
	decoder jsonl.Decoder
	prefix  string
	key     []byte
	batch   sift.Batch
	read    importTally

	applying sync.WaitGroup // until it is done, the store and the fields below are taken
	previous sift.Batch
	applied  importTally
	err      error // the store's; nothing is applied after it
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
	read := im.read
	im.applying.Go(func() {
		if im.err = im.store.apply(toCreate, &im.previous); im.err == nil {
			im.applied = read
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
	im := importer{store: &s.store, prefix: c.prefix}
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
	if err != nil {
		if s.json {
			_ = report(s, im.applied, nil) // err matters more than a failure to print
		}
		return fmt.Errorf("%s: %w; %v", f.Name(), err, im.applied)
	}
	return report(s, im.applied, func() { s.printf("%v\n", im.applied) })
}
