package engine

import (
	"context"
	"errors"
	"iter"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/siftkv/sift"
)

// Ingester is a Client that loads rows without its log, durably and all at once.
type Ingester interface {
	// Ingest borrows each key and value. Only sift takes them out of order.
	Ingest(rows iter.Seq2[[]byte, []byte]) error
}

func (c *siftClient) Ingest(rows iter.Seq2[[]byte, []byte]) error {
	return c.db.Ingest(context.Background(), func(yield func(sift.Entry, error) bool) {
		for key, value := range rows {
			if !yield(sift.Entry{Key: key, Value: value}, nil) {
				return
			}
		}
	})
}

// Ingest writes one table with the store's own options, as those of its last level.
func (c *pebbleClient) Ingest(rows iter.Seq2[[]byte, []byte]) error {
	path := filepath.Join(c.dir, "to-ingest")
	file, err := vfs.Default.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	options := c.options.Clone()
	options.EnsureDefaults()
	file = vfs.NewSyncingFile(file, vfs.SyncingFileOptions{BytesPerSync: options.BytesPerSync})
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(file), options.MakeWriterOptions(len(options.Levels)-1, c.db.TableFormat()))
	for key, value := range rows {
		if err = w.Set(key, value); err != nil {
			break
		}
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	}
	return c.db.Ingest(context.Background(), []string{path})
}
