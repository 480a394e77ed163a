// Package backup keeps backups of a sift store, and restores it as of any moment that they cover.
//
//	repo := backup.Repo{Storage: backup.Dir("/mnt/backups/orders")}
//	go repo.Follow(ctx, db)                         // every change, within a second
//	err := repo.Restore(ctx, "orders", time.Time{}) // the latest state, or give a time
//
// All calls may run beside each other, in any number of processes. Save and Follow work on a ReadOnly
// store too, so a second process can back up a service. Module adapters/blob has a Storage for S3, Google
// Cloud Storage and Azure.
//
// An object that is missing or damaged gives a [sift.CorruptError] with its name, never an older store.
package backup

import (
	"context"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/tools/newstore"
	"github.com/siftkv/sift/internal/tools/repo"
)

// Storage is a flat set of objects that never change. It must be safe for concurrent use, and each call
// must see the effect of all that have returned. A Repo's names are letters, digits and underscores. It
// puts a name again only after a failure, with the same contents, and takes [fs.ErrExist] for success.
type Storage interface {
	// Put stores all that r gives, durably. If r or the call fails, the object is whole or absent.
	Put(ctx context.Context, name string, r io.Reader) error
	// Get opens an object. If there is none, the error matches [fs.ErrNotExist].
	Get(ctx context.Context, name string) (io.ReadCloser, error)
	// List yields the names that start with prefix, in any order.
	List(ctx context.Context, prefix string) iter.Seq2[string, error]
	// Delete removes an object, which may be absent.
	Delete(ctx context.Context, name string) error
}

// Dir returns a Storage with a file for each object, in a directory that the first Put makes. Only
// their owner can read them.
func Dir(path string) Storage { return &repo.Dir{FS: vfs.OS, Path: repo.Absolute(path)} }

// Repo is the backups of one store, and of the stores that are restored from them.
type Repo struct {
	Storage Storage
	// Key is the store's, if it has one. After a Rekey, earlier backups need the earlier key.
	Key []byte
}

// Point is a state of the store that the repo holds.
type Point struct {
	Time     time.Time
	Position sift.Position
	// Bytes is the size of the files that hold it, and NewBytes that of those which the repo lacked.
	Bytes, NewBytes int64
}

func pointOf(p repo.Point) Point {
	public := Point{Time: p.Time, Bytes: p.Bytes, NewBytes: p.NewBytes}
	_ = public.Position.UnmarshalText([]byte(p.Position.String())) // It is the same text.
	return public
}

func (r Repo) inner() repo.Repo { return repo.Repo{Storage: r.Storage, Key: r.Key} }

func (r Repo) check(ctx context.Context) error {
	switch {
	case ctx == nil:
		return invalid("nil context")
	case r.Storage == nil:
		return invalid("the Repo has no Storage")
	}
	if _, err := base.NewKeys(r.Key); err != nil {
		return err
	}
	return ctx.Err()
}

func (r Repo) checkWith(ctx context.Context, db *sift.DB) error {
	if db == nil {
		return invalid("nil store")
	} else if engine.StoreOf(db) == nil {
		return sift.ErrClosed
	}
	return r.check(ctx)
}

func invalid(reason string) error { return fmt.Errorf("%w: %s", sift.ErrInvalid, reason) }

// Save backs up the store as db shows it now, while writes go on. It sends only what the repo lacks, and
// checks every byte of that. A ReadOnly db is refreshed first only if the repo is ahead of it. If the
// repo is another store's, the error is [sift.ErrInvalid].
func (r Repo) Save(ctx context.Context, db *sift.DB) (Point, error) {
	if err := r.checkWith(ctx, db); err != nil {
		return Point{}, err
	}
	p, err := r.inner().Save(ctx, engine.StoreOf(db))
	return pointOf(p), err
}

// Follow saves, and then sends each change within a second. When ctx ends, it spends up to a second on
// what is left and returns ctx's error. It outlasts any failure of the storage, and reports it to the
// store's Logger. It ends early only if db is closed, is damaged, or does not fit the repo or its key.
//
// With [sift.Options.HistoryBytes], it catches up after an outage or a restart, so every moment can be
// restored. When the changes are gone, it saves again. It refreshes a ReadOnly db as it goes.
func (r Repo) Follow(ctx context.Context, db *sift.DB) error {
	if err := r.checkWith(ctx, db); err != nil {
		return err
	}
	return r.inner().Follow(ctx, engine.StoreOf(db))
}

// Points returns what has been saved, oldest first. If Follow has sent changes since, the last Point is
// the newest of those. After [sift.ErrCorrupt] it still returns the points that it could read. It needs no key.
func (r Repo) Points(ctx context.Context) ([]Point, error) {
	if err := r.check(ctx); err != nil {
		return nil, err
	}
	found, err := r.inner().Points(ctx)
	var points []Point
	for _, p := range found {
		points = append(points, pointOf(p))
	}
	return points, err
}

// Restore makes a store in dir, which must be missing or empty, of the last state at or before a moment.
// The zero time means the latest. For one before the oldest point, the error is [sift.ErrInvalid] and
// names the times that the repo covers. After a crash, dir holds the whole store or no store.
func (r Repo) Restore(ctx context.Context, dir string, at time.Time) error {
	if err := r.check(ctx); err != nil {
		return err
	} else if dir == "" {
		return invalid("no directory given")
	}
	moment := base.TimeOf(at)
	if at.IsZero() {
		moment = repo.Latest
	}
	return r.inner().Restore(ctx, newstore.Destination{Env: engine.Env{FS: vfs.OS}, Path: repo.Absolute(dir)}, moment)
}

// Verify reads every object that any moment needs, and returns the first damage that it finds. What was
// saved under another key it checks against checksums alone; if that is everything, it returns [sift.ErrKey].
// A repo with no backup, as at a wrong path, gives an error that matches [sift.ErrInvalid] and [fs.ErrNotExist].
func (r Repo) Verify(ctx context.Context) error {
	if err := r.check(ctx); err != nil {
		return err
	}
	return r.inner().Verify(ctx)
}

// Prune deletes what only the moments before the given one need. That one and all later ones stay
// restorable, and so the latest state always does. If it is interrupted, the next call finishes its
// work. It needs no key.
func (r Repo) Prune(ctx context.Context, before time.Time) error {
	if err := r.check(ctx); err != nil {
		return err
	}
	return r.inner().Prune(ctx, base.TimeOf(before))
}
