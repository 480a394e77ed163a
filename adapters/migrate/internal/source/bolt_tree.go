package source

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"go.etcd.io/bbolt"

	"github.com/siftkv/sift"
)

// sequencesBucket holds, by name, the sequence of each bucket that has one or would otherwise leave no trace.
const sequencesBucket = "bbolt.sequences"

// boltTree lays nested buckets side by side, as sift's are.
type boltTree struct {
	separator string
	buckets   []boltBucket
	sequences []sift.Entry
}

type boltBucket struct {
	path   []string
	prefix []byte
	bucket *bbolt.Bucket // nil for sequencesBucket
}

func bucketPrefix(name string) []byte { return new(sift.Snapshot).Bucket(name).Key(nil) }

// add adds a bucket and those within it.
func (t *boltTree) add(ctx context.Context, path []string, name string, b *bbolt.Bucket) error {
	if len(name) > sift.MaxKeyBytes { // This also ends a cycle in a damaged file.
		return fmt.Errorf("the name of the bucket %.100q has more bytes than sift's limit for a key, %d", name, sift.MaxKeyBytes)
	}
	t.buckets = append(t.buckets, boltBucket{path, bucketPrefix(name), b})
	if first, _ := b.Cursor().First(); first == nil || b.Sequence() != 0 {
		t.sequences = append(t.sequences, sift.Entry{Key: []byte(name), Value: strconv.AppendUint(nil, b.Sequence(), 10)})
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return b.ForEachBucket(func(inner []byte) error {
		return t.add(ctx, append(slices.Clip(path), string(inner)), name+t.separator+string(inner), b.Bucket(inner))
	})
}

// walk goes in sift's order: no prefix starts another, so that is bucket by bucket.
func (t *boltTree) walk(visit func(sift.Entry) error) error {
	if len(t.sequences) > 0 {
		slices.SortFunc(t.sequences, func(a, b sift.Entry) int { return bytes.Compare(a.Key, b.Key) })
		t.buckets = append(t.buckets, boltBucket{prefix: bucketPrefix(sequencesBucket)})
	}
	slices.SortStableFunc(t.buckets, func(a, b boltBucket) int { return bytes.Compare(a.prefix, b.prefix) })
	for i := 1; i < len(t.buckets); i++ {
		if a, b := t.buckets[i-1], t.buckets[i]; !bytes.Equal(a.prefix, b.prefix) {
			continue
		} else if b.bucket == nil {
			return fmt.Errorf("the bucket %.100q has the name under which sequences are kept", a.path)
		} else {
			return fmt.Errorf("the buckets %.100q and %.100q would become one; choose another --separator", a.path, b.path)
		}
	}
	var whole []byte
	for _, b := range t.buckets {
		for key, value := range t.entries(b.bucket) {
			whole = append(append(whole[:0], b.prefix...), key...)
			if err := visit(sift.Entry{Key: whole, Value: value}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *boltTree) entries(b *bbolt.Bucket) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		if b == nil {
			for _, e := range t.sequences {
				if !yield(e.Key, e.Value) {
					return
				}
			}
			return
		}
		c := b.Cursor()
		for key, value := c.First(); key != nil; key, value = c.Next() {
			if isBucket := value == nil && b.Bucket(key) != nil; !isBucket && !yield(key, value) {
				return
			}
		}
	}
}
