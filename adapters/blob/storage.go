// Package siftblob keeps sift's backups in a gocloud.dev bucket: S3 and its like, Google Cloud Storage or
// Azure Blob Storage. It imports no driver, so a program pays only for those that it imports itself:
//
//	import _ "gocloud.dev/blob/s3blob"
package siftblob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"strings"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
)

// Storage is a [backup.Storage] in a bucket.
type Storage struct{ bucket *blob.Bucket }

var _ backup.Storage = (*Storage)(nil)

// New takes over an open bucket. Do not give it one of fileblob's, which never syncs.
func New(bucket *blob.Bucket) *Storage { return &Storage{bucket} }

// Open opens a bucket by a URL that [blob.OpenBucket] takes. A path after the bucket's name is a folder
// for the repo, as in s3://bucket/orders?region=eu-west-1.
func Open(ctx context.Context, bucketURL string) (*Storage, error) {
	u, err := url.Parse(bucketURL)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: the bucket's URL: %w", sift.ErrInvalid, errors.Unwrap(err)) // That leaves out any password.
	case u.User != nil:
		return nil, fmt.Errorf("%w: credentials come from the environment, not from the bucket's URL", sift.ErrInvalid)
	case u.Scheme == "" || u.Scheme == "file":
		return nil, fmt.Errorf("%w: %q is not a bucket; for a directory, use backup.Dir or kvcli", sift.ErrInvalid, bucketURL)
	}
	// Objects have checksums of their own, and the SDK would log each reply that lacks one of AWS's.
	if validation := "response_checksum_validation"; u.Scheme == "s3" && !u.Query().Has(validation) {
		u.RawQuery += "&" + validation + "=when_required"
	}
	bucket, err := blob.OpenBucket(ctx, u.Scheme+"://"+u.Host+"?"+u.RawQuery)
	if err != nil {
		return nil, err
	}
	// The drivers ignore a path, which would put every repo at the top.
	if folder := strings.Trim(u.Path, "/"); folder != "" {
		bucket = blob.PrefixedBucket(bucket, folder+"/")
	}
	return New(bucket), nil
}

// Close closes the bucket.
func (s *Storage) Close() error { return s.bucket.Close() }

// Put implements [backup.Storage].
func (s *Storage) Put(ctx context.Context, name string, r io.Reader) error {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	w, err := s.bucket.NewWriter(ctx, name, &blob.WriterOptions{ContentType: "application/octet-stream"})
	if err != nil {
		return err
	}
	if _, err = io.Copy(w, r); err != nil {
		abort() // Or Close would store the part that was read, as Bucket.Upload can.
		_ = w.Close()
		return err
	}
	return w.Close()
}

// Get implements [backup.Storage].
func (s *Storage) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	r, err := s.bucket.NewReader(ctx, name, nil)
	if gcerrors.Code(err) == gcerrors.NotFound {
		return nil, fmt.Errorf("%w: %w", fs.ErrNotExist, err)
	} else if err != nil {
		return nil, err
	}
	return r, nil
}

// List implements [backup.Storage].
func (s *Storage) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for objects := s.bucket.List(&blob.ListOptions{Prefix: prefix}); ; {
			object, err := objects.Next(ctx)
			if err != nil && err != io.EOF { //nolint:errorlint // A wrapped one is a broken connection.
				yield("", err)
			}
			if err != nil || !yield(object.Key, nil) {
				return
			}
		}
	}
}

// Delete implements [backup.Storage].
func (s *Storage) Delete(ctx context.Context, name string) error {
	if err := s.bucket.Delete(ctx, name); gcerrors.Code(err) != gcerrors.NotFound {
		return err
	}
	return nil
}
