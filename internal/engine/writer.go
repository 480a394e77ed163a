package engine

import (
	"errors"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/upkeep"
	"github.com/siftkv/sift/internal/engine/write"
	"github.com/siftkv/sift/internal/engine/write/txn"
)

// Writer is the parts of a store that change it.
type Writer struct {
	*upkeep.Upkeep
	Pipeline     *write.Pipeline
	Transactions *txn.Manager
	Copies       write.Gate // for large values, before they are copied into batches
	member       *member    // nil without a pool
}

// newWriter takes over a reference to the loaded tree. If it fails, it closes the views.
func newWriter(c Config, s *Store, dir *files.Directory, l *files.Listing, found loaded, policy compaction.Policy) (*Writer, error) {
	w, logs := new(Writer), write.NewLogs(dir, found.Logs, found.logs)
	catalog, err := files.NewCatalog(dir, l, found.State, found.Tree)
	if err == nil {
		config := &upkeep.Config{
			Dir: dir, Catalog: catalog, Tables: s.Tables, Reserve: files.OpenReserve(dir), Views: s.Views,
			Logs: logs, Throttle: new(write.Throttle), Policy: policy, MemtableBytes: c.MemtableBytes,
			Flushed: found.Flushed, Logger: c.Logger, ChargeMemtables: s.Cache.SetMemtableBytes,
		}
		if c.Pool != nil {
			// Hundreds of stores cannot each set memory aside, so their memtables are charged as they grow.
			config.Limits, config.ChargeMemtables = c.Pool.limits, func(int64) {}
		}
		w.Upkeep, err = upkeep.New(config)
	}
	if err == nil && !logs.Writable() {
		// A power cut must not take back what readers are about to see. A disk that copies
		// on write may have no room even for this, and the store should still open.
		if err = l.SyncManifests(); vfs.IsFull(err) {
			err = nil
		}
	}
	if err != nil {
		_, _ = logs.Close(), catalog.Close() // The caller has the error that matters.
		s.Views.Stop()
		s.Views.Close()
		catalog.Undo()
		return nil, err
	}
	logs.CompressValues = policy.Snappy
	logs.OpenLog = func(log base.FileNum) error {
		tree := catalog.RetainTree()
		defer tree.Release()
		return tree.Values.OpenLog(log)
	}
	syncBytes := int(max(c.MemtableBytes/8, 64<<10))
	w.Pipeline = write.New(write.Config{Log: logs, Views: s.Views, Health: dir.Health, Admit: w.Admit, SyncBytes: syncBytes}, found.Last)
	w.Transactions = txn.NewManager(s.Views, w.Pipeline, w.commit, w.DiskShort)
	w.Copies.MaxBytes = max(2*syncBytes, 1<<20)
	w.Start(w.Pipeline)
	if c.Pool == nil {
		s.Views.SetBudget(s.Cache)
	} else {
		w.member = c.Pool.join(s.Cache, w.Upkeep)
		s.Views.SetBudget(w.member)
	}
	s.Views.SpillWith(w.WriteChanges)
	return w, nil
}

// Apply commits a write from outside a transaction, once no lease holds it back.
func (w *Writer) Apply(batch *write.Write) error {
	if err := w.Transactions.Yield(batch.Data); err != nil {
		return err
	}
	return w.commit(batch)
}

// commit returns once a write is applied, or has failed.
func (w *Writer) commit(batch *write.Write) error {
	if waited := w.Views.AwaitSpills(); waited > 0 {
		w.Throttle.AddStall(waited)
	}
	w.Delay(len(batch.Data))
	err := w.Pipeline.Commit(batch)
	for tries := 0; err != nil && w.Recover(err) && tries < 2; tries++ {
		err = w.Pipeline.Commit(batch)
	}
	if w.member != nil {
		w.member.wrote()
	}
	return err
}

func (w *Writer) close() error {
	if w.member != nil {
		defer w.member.leave()
	}
	w.Transactions.Close()
	return errors.Join(w.Close(), w.Catalog.Close())
}
