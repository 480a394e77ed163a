// Package repo keeps a store's backups in a flat set of objects that never change.
//
// A point is a catalogue of files, which points share. A chunk is the changes from one position to
// another. A floor says that all before it is pruned. These three are entries, whose names say enough
// to find any moment from a listing alone.
//
// There is no lock. Each call is a session, which writes only names of its own, in this order: a plan,
// any files, the entry, a head that names the entry. Then it deletes the plan, or its previous head.
// So the loss of even the newest entry shows. A Save puts its plan and then looks for a new floor,
// while a Prune puts its floor and then looks for plans, so one of them always sees the other.
package repo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"

	"github.com/siftkv/sift/internal/base"
)

// Storage is backup.Storage.
type Storage interface {
	Put(ctx context.Context, name string, r io.Reader) error
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	List(ctx context.Context, prefix string) iter.Seq2[string, error]
	Delete(ctx context.Context, name string) error
}

// Repo is backup.Repo.
type Repo struct {
	Storage Storage
	Key     []byte
}

// put stores what write writes.
func (r Repo) put(ctx context.Context, name string, write func(io.Writer) error) error {
	in, out := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(out)
		out.CloseWithError(err)
		written <- err
	}()
	err := r.Storage.Put(ctx, name, in)
	in.Close()
	switch cause := <-written; {
	case errors.Is(err, fs.ErrExist): // An earlier try got through.
		return nil
	case cause != nil && (err == nil || !errors.Is(cause, io.ErrClosedPipe)):
		return cause
	}
	return failure("put", name, err)
}

func (r Repo) remove(ctx context.Context, name string) error {
	if err := r.Storage.Delete(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return failure("delete", name, err)
	}
	return nil
}

func (r Repo) list(ctx context.Context, prefix string, visit func(name string)) error {
	for name, err := range r.Storage.List(ctx, prefix) {
		if err != nil {
			return failure("list", prefix+"*", err)
		}
		visit(name)
	}
	return ctx.Err()
}

// lacks reports whether an object is known to be absent. S3, for one, may answer a Get with a refusal.
func (r Repo) lacks(ctx context.Context, name string) bool {
	found := false
	return r.list(ctx, name, func(listed string) { found = found || listed == name }) == nil && !found
}

// cancellable is a reader that ends with a context.
type cancellable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := c.r.Read(p)
	if err == io.ErrUnexpectedEOF { //nolint:errorlint // Bare, it would pass for an object that is cut short.
		err = fmt.Errorf("the transfer broke off: %w", err)
	}
	return n, err
}

func failure(action, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sift: backup: %s %s: %w", action, name, err)
}

const missingReason = "the repo lacks this object"

func missing(name string) error { return base.Corrupt(name, 0, missingReason) }

func isMissing(err error) bool {
	damage, ok := errors.AsType[*base.CorruptError](err)
	return ok && damage.Reason == missingReason
}

// untilStable calls try again if an object is missing, unless the same one was the last time.
// Another session may have deleted it since the listing.
func untilStable(try func() error) error {
	for previous := ""; ; {
		err := try()
		if !isMissing(err) || err.Error() == previous {
			return err
		}
		previous = err.Error()
	}
}

// transfers is how many requests a call makes at once, to hide a distant storage's delay.
const transfers = 4
