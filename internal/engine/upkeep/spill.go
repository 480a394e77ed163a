package upkeep

import (
	"cmp"
	"errors"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

var errNoRoomToSpill = errors.New("the disk has too little room")

// WriteChanges is a read.WriteChanges. No manifest names its tables, so they go with their last
// reader, or after a crash when the store is next opened.
func (u *Upkeep) WriteChanges(changes *memtable.Changes, goOn func() error) (tree *files.Tree, err error) {
	defer u.Limits.flushes.take(u.open)()
	if err := cmp.Or(u.Dir.Health.Err(), goOn()); err != nil {
		return nil, err
	}
	if u.Reserve.FreeBytes() < 2*changes.Newer.Bytes() {
		return nil, errNoRoomToSpill
	}
	t := &task{
		source: changes, deletes: changes.Deletes, keepDead: true, newest: changes.Newer.Commit(),
		format: u.Policy.TableFormat, tableBytes: u.Policy.TableBytes,
	}
	writer := &RunWriter{Files: u.Dir, Yield: goOn}
	run, err := writer.write(t, base.Range{})
	if err == nil {
		tree, err = u.Tables.NewTree(run)
	}
	if err != nil {
		writer.discard(run...)
		u.sweep()
		return nil, err
	}
	u.Views.SpilledBytes.Add(tree.Bytes())
	return tree, nil
}
