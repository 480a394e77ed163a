package sift

import (
	"context"
	"path/filepath"

	"github.com/siftkv/sift/internal/tools/repair"
	"github.com/siftkv/sift/internal/tools/verify"
)

// Verify rereads the manifest, the logs and every byte of every table from their files, and
// returns the first damage that it finds. Besides checksums it checks the order of the keys,
// and that each is in its index and passes its filter. Reads and writes go on meanwhile.
func (db *DB) Verify(ctx context.Context) error {
	if err := db.readable(ctx); err != nil {
		return err
	}
	err := verify.Store(ctx, db.store.Dir, db.store.Keys, db.store.Views)
	if err == nil && !db.options.ReadOnly {
		err = db.store.Writer.Catalog.VerifyManifest()
	}
	if err != nil && !db.open.Load() {
		return ErrClosed // Close has taken the directory away.
	}
	return err
}

// RepairReport says what [Repair] saved, and what it could not.
type RepairReport struct {
	// Suspect is the ranges, sorted and disjoint, in which values may be missing or stale and
	// deleted keys may be back. Every other key is right. After the loss of the manifest or of
	// a log record, it is the one range of all keys, though most are likely to be right.
	Suspect []Range
	// Damaged names the files that were damaged or missing. A missing manifest is "sift-*.manifest".
	Damaged []string
	// DroppedBytes is the size of a torn or damaged end of the log, as in [RecoveryStats].
	DroppedBytes int64

	Keys       int64 // in the new store
	Tables     int64 // that were read
	Blocks     int64 // sound data blocks in those tables
	LogRecords int64 // batches saved from the logs
}

// Repair writes all that can be read of the store in src to a new store in dst, which must be
// missing or empty. It saves every sound block and log record, even if the manifest is gone.
// It never changes src, and gives [ErrLocked] if a writer has that open. The new store is as
// private as the old. After a crash, dst holds the whole store or no store.
func Repair(ctx context.Context, src, dst string) (RepairReport, error) {
	return Options{}.Repair(ctx, src, dst)
}

// Repair is [Repair], with those of o's options that a store remembers in place of src's.
// o.Key must be src's key, and becomes the new store's.
func (o Options) Repair(ctx context.Context, src, dst string) (RepairReport, error) {
	to, err := o.destination(ctx, dst)
	if err != nil {
		return RepairReport{}, err
	}
	if src, err = absolute(to.FS, src); err != nil {
		return RepairReport{}, err
	}
	if path, err := filepath.Rel(src, to.Path); err == nil && filepath.IsLocal(path) {
		return RepairReport{}, invalid("the repaired store must lie outside the damaged one")
	}
	found, err := repair.Store(ctx, src, to)
	report := RepairReport{
		Damaged: found.Damaged, DroppedBytes: found.DroppedBytes,
		Keys: found.Keys, Tables: found.Tables, Blocks: found.Blocks, LogRecords: found.LogRecords,
	}
	for _, keys := range found.Suspect {
		report.Suspect = append(report.Suspect, Range(keys))
	}
	return report, err
}
