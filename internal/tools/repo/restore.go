package repo

import (
	"context"
	"io"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/upkeep"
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
	to    newstore.Destination
	state manifest.State

	dir    *files.Directory
	writer *upkeep.RunWriter
	mem    *memtable.Memtable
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
	s := &restorer{Repo: r, to: to, state: c.state}
	all := files.StoredFiles(s.state)
	to.Values = s.state.Values
	for i, f := range all {
		all[i].Path, s.state.NextFile = meta.files[i], max(s.state.NextFile, f.Num+1)
	}
	// The store keeps its position, but whatever it does next is not what the original did.
	for _, e := range chain[1:] {
		if e.from.Commit < end && !s.state.Holds(e.to) {
			s.state.Fork(e.from.Commit)
			s.state.Lineage = e.to.Lineage
		}
	}
	s.state.Flushed = end
	s.state.Fork(end)
	return to.Build(ctx, s.state.Summary, c.access, func(dir *files.Directory, writer *upkeep.RunWriter) ([]*compaction.Table, error) {
		s.dir, s.writer, s.mem = dir, writer, memtable.New(replayBytes, 0)
		err := base.InParallel(ctx, transfers, all, s.fetch)
		if err == nil {
			err = s.replay(ctx, meta.tails, chain, end)
		}
		return s.state.Tables, err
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
	return s.dir.Copy(ctx, f, func(w io.Writer) error {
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
		err := s.readChanges(ctx, name, s.dir.Keys, func(c change) error {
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
		err := s.readChunk(ctx, e, s.dir.Keys, func(c change) error {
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
	tree, err := files.NewTables(s.dir, s.dir.Keys, nil).NewTree(s.state.Tables)
	if err != nil {
		return err
	}
	defer tree.Release()
	run, err := s.writer.Flush(s.to.Policy(s.state.Settings), compaction.Situation{Runs: compaction.Runs(tree.Tables)}, tree, nil, clone)
	s.state.Tables, s.mem = append(run, s.state.Tables...), memtable.New(replayBytes, clone.Commit())
	return err
}
