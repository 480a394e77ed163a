package repo

import (
	"context"
	"io"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/tools/newstore"
	"github.com/siftkv/sift/memtable"
)

// Latest is the moment for the newest state.
const Latest = ^base.Time(0)

const replayBytes = 64 << 20 // the memtable in which changes become a run

// Restore makes a store of the last state at or before a moment.
func (r Repo) Restore(ctx context.Context, to newstore.Destination, at base.Time) error {
	if err := to.Check(); err != nil {
		return err
	}
	return untilStable(func() (err error) {
		if to.Keys, err = base.NewKeys(r.Key); err != nil {
			return err
		}
		x, err := r.loadAll(ctx)
		if err != nil {
			return err
		}
		// The next point tells if one has been lost together with its head.
		if i := slices.IndexFunc(x.live, func(e entry) bool { return e.kind == point && e.first > at }); i >= 0 {
			if err := x.findPrevious(ctx, x.live[i]); err != nil {
				return err
			}
		}
		chain, err := x.resolve(at)
		if err != nil {
			return err
		} else if chain == nil {
			return x.errNotCovered(at)
		}
		return r.restore(ctx, to, chain, at)
	})
}

// restorer builds a store from a point and chunks.
type restorer struct {
	Repo
	*newstore.Draft
	mem *memtable.Memtable
}

func (r Repo) restore(ctx context.Context, to newstore.Destination, chain []entry, at base.Time) error {
	c, meta, err := r.readPoint(ctx, chain[0], to.Keys)
	if err == nil {
		err = r.checkFiles(ctx, meta)
	}
	if err != nil {
		return err
	}
	end, err := r.endOf(ctx, chain, at, to.Keys)
	if err != nil {
		return err
	}
	state, all := c.state, files.StoredFiles(c.state)
	for i, f := range all {
		all[i].Path, state.NextFile = meta.files[i], max(state.NextFile, f.Num+1)
	}
	// The store keeps its position, but whatever it does next is not what the original did.
	for _, e := range chain[1:] {
		if e.from.Commit < end && !state.Holds(e.to) {
			state.Fork(e.from.Commit)
			state.Lineage = e.to.Lineage
		}
	}
	state.Flushed = end
	state.Fork(end)
	return to.Build(ctx, state, c.access, func(draft *newstore.Draft) error {
		s := &restorer{r, draft, memtable.New(replayBytes, 0)}
		if err := base.InParallel(ctx, transfers, all, s.fetch); err != nil {
			return err
		}
		return s.replay(ctx, meta.tails, chain, end)
	})
}

// endOf returns the commit before the chain's first change that is later than a moment.
func (r Repo) endOf(ctx context.Context, chain []entry, at base.Time, keys *base.Keys) (base.Commit, error) {
	last := newest(chain)
	if last.last <= at || last.kind == point {
		return last.to.Commit, nil
	}
	end := max(chain[0].to.Commit, last.from.Commit)
	err := r.readChunk(ctx, last, keys, func(c change) error {
		if c.commit == end+1 && c.time <= at {
			end++
		}
		return nil
	})
	return end, err
}

// fetch copies in a file whose Path is its object's name.
func (s *restorer) fetch(ctx context.Context, f files.Stored) error {
	return s.Dir.Copy(ctx, f, func(w io.Writer) error {
		return s.read(ctx, f.Path, func(o *object) error {
			_, err := io.CopyBuffer(w, o, make([]byte, dataFrameBytes))
			return err
		})
	})
}

// replay turns a point's tails, and the changes after it, into runs.
func (s *restorer) replay(ctx context.Context, tails []string, chain []entry, end base.Commit) error {
	applied, chunks := chain[0].to.Commit, chain[1:]
	for _, name := range tails {
		err := s.readChanges(ctx, name, s.Dir.Keys, func(c change) error {
			s.mem.Apply(applied, c.batch, nil)
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	for i, e := range chunks {
		// Two sessions' chunks may overlap, and may part ways after the overlap.
		through := end
		if i+1 < len(chunks) {
			through = min(end, chunks[i+1].from.Commit)
		}
		err := s.readChunk(ctx, e, s.Dir.Keys, func(c change) error {
			if c.commit <= applied || c.commit > through {
				return nil
			}
			applied = c.commit
			if s.mem.Apply(c.commit, c.batch, nil); s.mem.Bytes() >= replayBytes {
				return s.flush()
			}
			return ctx.Err()
		})
		if err != nil {
			return err
		}
	}
	return s.flush()
}

// flush keeps what has expired, for the new store's clock to judge.
func (s *restorer) flush() error {
	clone := s.mem.Clone()
	if clone.Empty() {
		return nil
	}
	tree, err := files.NewTables(s.Dir, s.Dir.Keys, nil).NewTree(s.Tables)
	if err != nil {
		return err
	}
	defer tree.Release()
	s.mem = memtable.New(replayBytes, clone.Commit())
	return s.Flush(tree, 0, clone)
}
