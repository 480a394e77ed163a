package source

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/siftkv/sift"
)

var boltEngine = engine{"bbolt", openBolt}

// isBolt looks for the magic number in both meta pages, since a crash may have torn one.
func isBolt(path string) bool {
	const magic, magicOffset = 0xED0CDAED, 16
	file, err := os.Open(path)
	if err != nil {
		return errors.Is(err, os.ErrPermission) // It may be, and opening it says why not.
	}
	defer file.Close()
	return slices.ContainsFunc([]int64{0, 4 << 10, 16 << 10, 64 << 10}, func(page int64) bool {
		var found [4]byte
		_, err := file.ReadAt(found[:], page+magicOffset)
		return err == nil && binary.LittleEndian.Uint32(found[:]) == magic
	})
}

func openBolt(ctx context.Context, s *Store, _ string) (Walk, io.Closer, error) {
	db, err := bbolt.Open(s.path(s.Main), 0, &bbolt.Options{ReadOnly: true, Timeout: time.Nanosecond})
	if errors.Is(err, bolterrors.ErrTimeout) {
		err = ErrInUse
	}
	if err != nil {
		return nil, nil, err
	}
	if err := db.View(func(tx *bbolt.Tx) error { return readAhead(ctx, db.Path(), tx.Size()) }); err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return func(visit func(sift.Entry) error) (notes []string, _ error) {
		err := db.View(func(tx *bbolt.Tx) error {
			tree := boltTree{separator: s.Separator}
			err := tx.ForEach(func(name []byte, b *bbolt.Bucket) error {
				return tree.add(ctx, []string{string(name)}, string(name), b)
			})
			if err != nil {
				return err
			}
			if n := len(tree.sequences); n > 0 {
				notes = append(notes, fmt.Sprintf("sequences and empty buckets, recorded in the bucket %q: %d", sequencesBucket, n))
			}
			return tree.walk(visit)
		})
		return notes, err
	}, db, nil
}

// readAhead reads a file's first size bytes into the system's cache, where bbolt would fetch them a page at a time.
func readAhead(ctx context.Context, path string, size int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer := make([]byte, 1<<20)
	for at := int64(0); at < size && ctx.Err() == nil; {
		n, err := file.Read(buffer)
		if at += int64(n); errors.Is(err, io.EOF) {
			return fmt.Errorf("it is cut short, to %d bytes of %d", at, size)
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}
