package sift

import (
	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/filter"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
)

// Stats returns the store's state and counters. It does no I/O. After Close, only the
// counters remain.
func (db *DB) Stats() Stats {
	if db.store == nil {
		return Stats{}
	}
	store, views := db.store, db.store.Views
	current, reads, usage, pinned := views.Current(), views.Counts(), store.Cache.Usage(), views.Pinned()
	settings, historyBytes := store.Settings()
	s := Stats{
		Options: storedOptions(settings),
		Disk:    DiskStats{HistoryBytes: historyBytes},
		Reads:   ReadStats{reads.Gets, reads.BlocksRead, reads.EntriesSkipped, reads.TablesSkipped, reads.TablesPerRead},
		Filter: FilterStats{
			Probes:    reads.Negatives + reads.TruePositives + reads.FalsePositives,
			Negatives: reads.Negatives, FalsePositives: reads.FalsePositives,
			ObservedRate: ratio(reads.FalsePositives, reads.FalsePositives+reads.Negatives),
		},
		Cache:    CacheStats{reads.CacheHits, reads.CacheMisses, usage.Admitted},
		Memory:   MemoryStats{BudgetBytes: usage.BudgetBytes, IndexBytes: usage.IndexBytes, CacheBytes: usage.DataBytes, ReadAheadBytes: usage.LentBytes, IngestBytes: usage.IngestBytes},
		Views:    ViewStats{pinned.Readers, pinned.MemtableBytes, pinned.OldestAge, views.SpilledBytes.Load()},
		Recovery: RecoveryStats{int64(store.Replayed.Last - store.Opened.Flushed), store.Replayed.DroppedBytes},
	}
	for _, m := range current.Memtables {
		s.Memory.MemtableBytes += m.Bytes()
		s.Memory.MemtableOverheadBytes += max(m.HeapBytes()-m.Bytes(), 0)
		s.Disk.LogBytes += m.BatchBytes()
	}
	s.addTables(current.Tree)
	s.Encryption = encryptionStats(store.Keys, current.Tree)
	s.Disk.ValueBytes, s.Disk.DeadBytes = current.Tree.ValueBytes(), current.Tree.DeadBytes(views.Clock.Now())
	s.Disk.TableBytes = current.Tree.Bytes() - s.Disk.ValueBytes
	s.Disk.PinnedBytes = max(store.Tables.Bytes()-current.Tree.Bytes(), 0)
	s.Disk.Bytes = current.Tree.Bytes() + s.Disk.LogBytes + s.Disk.HistoryBytes + s.Disk.PinnedBytes
	if db.options.ReadOnly {
		s.Disk.ReserveBytes = store.ReservedBytes
		return s
	}
	s.Disk.ReserveBytes = store.Writer.Reserve.Bytes()
	work := store.Writer.Counts()
	s.Compaction = CompactionStats{work.Flushes, work.Merges, work.TablesMoved, work.TablesDropped, work.DebtBytes, work.BudgetBytes}
	w := &s.Writes
	*w = WriteStats{
		Batches: int64(store.Writer.Pipeline.Last() - store.Replayed.Last), Conflicts: store.Writer.Transactions.Conflicts(),
		FlushBytes: work.FlushBytes, MergeBytes: work.MergeBytes, Stall: store.Writer.Throttle.Stall(),
		Ingests: work.Ingests, IngestBytes: work.IngestBytes,
	}
	w.UserBytes, w.LogBytes, w.Syncs = store.Writer.Pipeline.Counts()
	w.UserBytes += work.IngestUserBytes
	w.Amplification = ratio(w.LogBytes+w.FlushBytes+w.MergeBytes+w.IngestBytes, w.UserBytes)
	return s
}

func (s *Stats) addTables(tree *files.Tree) {
	rates := map[base.TableFormat]float64{} // Each takes microseconds to work out.
	var filterKeys int64
	for _, run := range tree.Runs {
		var sum RunStats
		for i, t := range run.Run {
			stats, format := tableStats(t, run.Files[i].Reads()), t.Props.Format
			if _, known := rates[format]; !known {
				if rates[format] = 1; format.Filter != base.NoFilter {
					rates[format] = filter.Rate(format.Filter, format.BitsPerKey)
				}
			}
			stats.DesignedRate = rates[format]
			sum = RunStats{sum.Bytes + stats.Bytes, sum.Keys + stats.Keys, append(sum.Tables, stats)}
			s.Filter.Bytes += stats.FilterBytes
			filterKeys += t.Scale(t.Props.FilterKeys)
		}
		s.Runs = append(s.Runs, sum)
	}
	s.Filter.BitsPerKey = ratio(8*s.Filter.Bytes, filterKeys)
}

func encryptionStats(keys *base.Keys, tree *files.Tree) EncryptionStats {
	s, current := EncryptionStats{Enabled: keys != nil}, keys.Current()
	for _, t := range tree.Tables {
		if t.Props.DataKey != current {
			s.OldKeyBytes += t.Bytes
		}
	}
	for _, f := range tree.ValueFiles {
		if f.DataKey != current {
			s.OldKeyBytes += f.FileBytes
		}
	}
	return s
}

func tableStats(t *compaction.Table, reads compaction.Debt) TableStats {
	p := &t.Props
	return TableStats{
		File: base.TableFile.Name(t.File), Range: Range(t.Bounds.Clone()), Bytes: t.Bytes,
		Keys: t.Scale(p.Keys), Tombstones: t.Scale(p.Tombstones), RangeDeletes: p.RangeDeletes,
		Filter: FilterKind(p.Format.Filter), FilterBytes: t.Scale(p.FilterBlockBytes),
		BitsPerKey: ratio(8*p.FilterBlockBytes, p.FilterKeys), PrefixBytes: int(p.Format.PrefixBytes),
		Negatives: reads.Negatives, FalsePositives: reads.FalsePositives,
		ObservedRate: ratio(reads.FalsePositives, reads.FalsePositives+reads.Negatives),
	}
}

// ratio is 0 where it would be NaN, which JSON cannot hold.
func ratio(n, of int64) float64 {
	if of == 0 {
		return 0
	}
	return float64(n) / float64(of)
}
