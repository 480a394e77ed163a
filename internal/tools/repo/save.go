package repo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

// maxTails bounds the objects that hold what a point's tables lack.
const maxTails = 64

// Point is backup.Point.
type Point struct {
	Time            time.Time
	Position        base.Position
	Bytes, NewBytes int64
	entry           entry
}

func pointOf(e entry, meta metadata) Point {
	return Point{e.last.Std(), e.to, meta.bytes, meta.newBytes, e}
}

var errNewFloor = errors.New("a Prune has begun")

// Save makes a point of the store as it is now.
func (r Repo) Save(ctx context.Context, store *engine.Store) (Point, error) {
	return r.save(ctx, store, false)
}

func (r Repo) save(ctx context.Context, store *engine.Store, fresh bool) (Point, error) {
	for {
		s := &saver{session: r.newSession(), store: store}
		err := s.run(ctx, fresh)
		if err == nil {
			return pointOf(s.entry, s.metadata), nil
		}
		if s.marker != "" && !s.publishing {
			_ = r.remove(ctx, s.marker) // Failing that, a Prune will.
		}
		if !errors.Is(err, errNewFloor) {
			return Point{}, err
		}
	}
}

// keysOf returns the store's keys as they are now, provided that the repo has the same user's key.
func (r Repo) keysOf(store *engine.Store) (*base.Keys, error) {
	keys := store.Keys.Clone()
	if !keys.Match(r.Key) {
		return nil, fmt.Errorf("%w: the repo must be given the store's key, or none if that has none", base.ErrKey)
	}
	return keys, nil
}

// checkOwner refuses a store that is neither the repo's own nor a copy of it. One of format version 1
// has no identity, and so claims nothing.
func (x *index) checkOwner(store base.Identity) error {
	if i := slices.IndexFunc(x.live, func(e entry) bool { return e.store != 0 }); i >= 0 && x.live[i].store != store {
		return fmt.Errorf("%w: the repo holds the backups of another store; give each store its own", base.ErrInvalid)
	}
	return nil
}

// positionOf returns where a store is now, and what names its past.
func positionOf(store *engine.Store) (base.Position, manifest.Summary, error) {
	snapshot, summary, err := store.Snapshot()
	if err != nil {
		return base.Position{}, summary, err
	}
	defer snapshot.Close()
	return summary.At(snapshot.Commit()), summary, nil
}

// hasPassed reports whether a store that is now at one position has been at another.
func hasPassed(summary manifest.Summary, now, earlier base.Position) bool {
	return earlier.Commit <= now.Commit && summary.Holds(earlier)
}

// saver is one try at a Save.
type saver struct {
	*session
	store      *engine.Store
	keys       *base.Keys
	entry      entry
	metadata   metadata
	publishing bool // the point may exist
}

func (s *saver) run(ctx context.Context, fresh bool) error {
	x, err := s.load(ctx, point)
	if err != nil {
		return err
	}
	previous := newest(slices.DeleteFunc(slices.Clone(x.live), func(e entry) bool { return e.kind == floor }))
	begun := s.store.Views.Clock.Now() // What the snapshot lacks comes later, and what it holds is before now.
	// A stale view must not take the place of a later backup.
	if at, summary, err := positionOf(s.store); fresh || err == nil && !hasPassed(summary, at, previous.to) {
		if err := s.store.Refresh(); err != nil {
			return err
		}
	}
	snapshot, summary, err := s.store.Snapshot()
	if err != nil {
		return err
	}
	defer snapshot.Close()
	now, at := s.store.Views.Clock.Now(), summary.At(snapshot.Commit())
	if s.keys, err = s.keysOf(s.store); err != nil {
		return err
	}
	if err = x.checkOwner(summary.Store); err != nil {
		return err
	}
	s.entry = entry{point, max(begun, newest(x.live).order+1), s.id, summary.Store, summary.Lineage, s.keys.Current(), now, now, at, at}
	if previous.kind != "" {
		s.metadata.previous = previous.name()
	}
	memtables, tree := snapshot.Contents()
	c := catalogue{manifest.State{Summary: summary, Tables: tree.Tables, Values: tree.ValueFiles}, files.AccessOf(s.store.Dir)}
	if err = s.send(ctx, x, summary, tree, memtables); err != nil {
		return err
	}
	if len(x.live) == 0 { // Another store may have found the repo empty too.
		if x, err = s.load(ctx, point); err != nil {
			return err
		} else if err = x.checkOwner(summary.Store); err != nil {
			return err
		}
	}
	s.publishing = true
	return s.publish(ctx, s.entry, content{s.metadata, s.keys, true, c.write})
}

// parent returns the newest point in the store's past, if it can be read.
func (s *saver) parent(ctx context.Context, x *index, summary manifest.Summary) (entry, metadata, error) {
	for _, e := range slices.Backward(x.ofKind(point)) {
		if !hasPassed(summary, s.entry.to, e.to) {
			continue
		}
		// Damage to the repo must not stop a backup.
		if meta, err := s.readMetadata(ctx, e.name()); !errors.Is(err, base.ErrCorrupt) {
			return e, meta, err
		}
	}
	return entry{}, metadata{}, nil
}

// send puts what the repo lacks, and fills in the metadata.
func (s *saver) send(ctx context.Context, x *index, summary manifest.Summary, tree *files.Tree, memtables []*memtable.Memtable) error {
	parent, inherited, err := s.parent(ctx, x, summary)
	if err != nil {
		return err
	}
	present, err := s.listFiles(ctx)
	if err != nil {
		return err
	}
	lacking := s.chooseFiles(tree.Stored(), reusable(present, inherited, x.floor))
	unflushed := slices.ContainsFunc(memtables, func(m *memtable.Memtable) bool { return !m.Empty() })
	// Until the tables change, each Save adds to the last one's tails, or it would send the memtable again.
	extends := unflushed && parent.writer != 0 && parent.dataKey == s.entry.dataKey && slices.Equal(inherited.files, s.metadata.files) &&
		len(inherited.tails) < maxTails && present.check(inherited.tails) == nil
	if extends {
		s.metadata.tails = inherited.tails
	}
	if err := s.announce(ctx, s.entry, s.metadata); err != nil {
		return err
	}
	if floors, err := s.entries(ctx, floor); err != nil {
		return err
	} else if newest(floors) != x.floor {
		return errNewFloor
	}
	// The tail goes first, while the logs are still there.
	if extends && s.sendChanges(ctx, parent.to) == nil {
		s.metadata.bytes = inherited.bytes + s.metadata.newBytes
	} else if s.metadata.tails = nil; unflushed {
		if err := s.sendTail(ctx, func(w io.Writer) error { return writeMemtables(w, memtables, tree.Values) }); err != nil {
			return err
		}
	}
	for _, f := range lacking {
		s.metadata.newBytes += f.Bytes
	}
	return base.InParallel(ctx, transfers, lacking, s.sendFile)
}

// reusable returns the objects that no Prune up to this floor deletes: a live point's, and recent ones,
// such as an interrupted Save left.
func reusable(present fileObjects, live metadata, floor entry) map[base.Identity]string {
	names := map[base.Identity]string{}
	for name, f := range present {
		if f.order >= floor.order {
			names[f.identity] = name
		}
	}
	for _, name := range live.files {
		if f, ok := present[name]; ok {
			names[f.identity] = name
		}
	}
	return names
}

// chooseFiles names an object for each file, and returns those that have to be sent.
func (s *saver) chooseFiles(all []files.Stored, reusable map[base.Identity]string) (lacking []files.Stored) {
	for _, f := range all {
		name, ok := reusable[f.Identity]
		if !ok {
			name, lacking = fileObject{f.Identity, s.entry.order}.name(), append(lacking, f)
		}
		s.metadata.files, s.metadata.bytes = append(s.metadata.files, name), s.metadata.bytes+f.Bytes
	}
	return lacking
}

// sendFile needs no key, since an encrypted store's files are sealed already.
func (s *saver) sendFile(ctx context.Context, f files.Stored) error {
	if err := f.Verify(ctx, s.keys); err != nil {
		return err
	}
	_, err := s.putObject(ctx, fileObject{f.Identity, s.entry.order}.name(), content{
		data: func(w io.Writer) error { return f.CopyTo(ctx, w) },
	})
	return err
}

// sendChanges fails if the logs no longer reach back to the given position.
func (s *saver) sendChanges(ctx context.Context, after base.Position) error {
	if after == s.entry.to {
		return nil
	}
	return s.sendTail(ctx, func(w io.Writer) (failed error) {
		feed := s.store.NewFeed(after)
		defer feed.Close()
		err := feed.Read(ctx, s.entry.to.Commit, func(_ base.Position, r wal.Record) bool {
			failed = change{commit: r.Number, batch: r.Payload}.write(w)
			return failed == nil
		})
		return errors.Join(failed, err)
	})
}

func (s *saver) sendTail(ctx context.Context, data func(io.Writer) error) error {
	name := fileObject{base.NewIdentity(), s.entry.order}.name()
	size, err := s.putObject(ctx, name, content{keys: s.keys, compress: true, data: data})
	if err == nil {
		s.metadata.tails, s.metadata.bytes, s.metadata.newBytes = append(s.metadata.tails, name), s.metadata.bytes+size, size
	}
	return err
}
