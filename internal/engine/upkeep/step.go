package upkeep

import (
	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

// carryOut does one step, without the lock.
func (s *Scheduler) carryOut(merger *Merger, j *compaction.Job, step compaction.Step) (done Counts, err error) {
	c := s.config.Catalog
	commit := func(keys base.Range, output *compaction.Table) error {
		var cut int64
		err := c.Install(output != nil, func(edit *manifest.Edit, tree *files.Tree) error {
			if output != nil {
				edit.Added = append(edit.Added, output)
			}
			j.Cut(&edit.Change, compaction.Runs(tree.Tables), keys, step.Action == compaction.Move,
				func(run, table int, part base.Range) (int64, error) { return tree.Runs[run].Share(table, part) })
			cut = int64(len(edit.Removed))
			return nil
		})
		switch {
		case err != nil && output != nil:
			c.DiscardTable(output.File)
		case err != nil:
		case step.Action == compaction.Move:
			done.TablesMoved += cut
		case step.Action == compaction.Drop:
			done.TablesDropped += cut
		case output != nil:
			done.MergeBytes += output.FileBytes
		}
		return err
	}
	if step.Action != compaction.Rewrite {
		err = commit(step.Keys, nil)
		return done, err
	}
	tree := c.Views.RetainTree()
	defer tree.Release()
	err = merger.Rewrite(j, step, tree, c.Views.Clock.Now(), commit)
	return done, err
}
