package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/siftkv/sift"
)

func (s *session) flush(*call) error {
	db, err := s.store.open(toChange)
	if err != nil {
		return err
	}
	return s.acknowledge(s.await("flushing", db.Flush), "OK")
}

func (s *session) compact(c *call) error {
	keys, err := c.keyRange()
	if err != nil {
		return err
	}
	db, err := s.store.open(toChange)
	if err != nil {
		return err
	}
	if err := s.await("compacting", func() error { return db.Compact(c.ctx, keys) }); err != nil {
		return err
	}
	return s.summarize("compacted", db, 0)
}

// mergeAfterLoad merges the many runs that a large load leaves. Read-only commands
// cannot, and would each have to ask them all.
func (s *session) mergeAfterLoad(ctx context.Context) error {
	const fewRuns = 3
	if !s.store.writable || s.store.db.Stats().Compaction.Flushes <= fewRuns {
		return nil
	}
	return s.await("merging (Ctrl-C skips it)", func() error { return s.store.db.WaitIdle(ctx) })
}

// describeDropped tells of bytes that follow the log's last sound record.
func describeDropped(bytes int64) string {
	return fmt.Sprintf("%s at the end of the log: a write that a crash cut short, or damage to the last writes", size(bytes))
}

func (s *session) drawDropped(bytes int64) {
	if bytes > 0 {
		s.printf("%s %s\n", yellow("dropped:"), describeDropped(bytes))
	}
}

// summarize reports a success with the shape of the store.
func (s *session) summarize(outcome string, db *sift.DB, droppedBytes int64) error {
	runs := db.Stats().Runs
	tables, keys, bytes := totals(runs)
	result := map[string]int64{"runs": int64(len(runs)), "tables": int64(tables), "keys": keys, "bytes": bytes}
	if droppedBytes > 0 {
		result["dropped_bytes"] = droppedBytes
	}
	return report(s, result, func() {
		s.drawDropped(droppedBytes)
		s.printf("%s: %s\n", outcome, describeRuns(runs))
	})
}

func (s *session) checkpoint(c *call) error {
	db, err := s.store.existing()
	if err != nil {
		return err
	}
	return s.acknowledge(s.await("copying", func() error { return db.Checkpoint(c.ctx, c.args[0]) }), "OK")
}

func (s *session) repair(c *call) error {
	var droppedAtOpen int64 // If this session writes, the files no longer show it.
	if s.store.writable {
		droppedAtOpen = s.store.db.Stats().Recovery.DroppedBytes
	}
	// Repair must not run beside a writer, and this session may be one.
	if err := s.store.close(); err != nil {
		s.complain(err)
	}
	var result sift.RepairReport
	err := s.await("repairing", func() (err error) {
		result, err = sift.Options{Key: s.store.options.Key}.Repair(c.ctx, s.store.dir, c.args[0])
		return err
	})
	if errors.Is(err, sift.ErrLocked) {
		return fmt.Errorf("%w (another process is writing)", err)
	} else if err != nil {
		return err
	}
	if droppedAtOpen > 0 {
		result.DroppedBytes, result.Suspect = droppedAtOpen, []sift.Range{{}}
	}
	if err := report(s, result, func() { s.drawRepair(c.args[0], result) }); err != nil {
		return err
	}
	if len(result.Suspect) > 0 {
		return errPartlyRepaired
	}
	return nil
}

func (s *session) drawRepair(dst string, result sift.RepairReport) {
	s.printf("saved %s to %s, from %s and %s\n", counted(result.Keys, "key"), brief([]byte(dst)),
		counted(result.Tables, "table"), counted(result.LogRecords, "log record"))
	for _, file := range result.Damaged {
		s.printf("%s %s\n", red("damaged:"), brief([]byte(file)))
	}
	s.drawDropped(result.DroppedBytes)
	if len(result.Suspect) == 0 {
		s.printf("nothing was lost\n")
	}
	for _, r := range result.Suspect {
		s.printf("%s %s\n", yellow("may be missing or stale:"), describeRange(r))
	}
}

func (s *session) config(c *call) error {
	db, err := s.configured(c.stored)
	if err != nil {
		return err
	}
	stored := db.Stats().Options
	return report(s, stored, func() {
		t := s.newTable()
		t.row("filter", stored.Filter.Kind.String())
		t.row("bits-per-key", fmt.Sprint(stored.Filter.BitsPerKey))
		t.row("prefix-bytes", strconv.Itoa(max(stored.Filter.PrefixBytes, 0)))
		t.row("compaction", stored.Compaction.String())
		t.row("compression", stored.Compression.String())
		history := "off"
		if stored.HistoryBytes > 0 {
			history = size(stored.HistoryBytes)
		}
		t.row("history", history)
		t.end()
	})
}

// configured opens the store with the changes, which it then remembers.
func (s *session) configured(changes sift.StoredOptions) (*sift.DB, error) {
	if changes == (sift.StoredOptions{}) {
		return s.store.open(toRead)
	}
	options := s.store.options
	options.Filter, options.Compaction, options.Compression = changes.Filter, changes.Compaction, changes.Compression
	options.HistoryBytes = changes.HistoryBytes
	return s.store.reopen(toCreate, options)
}
