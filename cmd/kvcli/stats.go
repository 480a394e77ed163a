package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/siftkv/sift"
)

// totals sums the runs.
func totals(runs []sift.RunStats) (tables int, entries, bytes int64) {
	for _, run := range runs {
		tables, entries, bytes = tables+len(run.Tables), entries+run.Keys, bytes+run.Bytes
	}
	return tables, entries, bytes
}

func describeRuns(runs []sift.RunStats) string {
	tables, keys, bytes := totals(runs)
	return fmt.Sprintf("%s, %s, %s, %s", counted(len(runs), "run"), counted(tables, "table"), counted(keys, "key"), size(bytes))
}

func (s *session) tree(c *call) error {
	db, err := s.store.open(toRead)
	if err != nil {
		return err
	}
	stats := db.Stats()
	result := struct {
		MemtableBytes int64
		Runs          []sift.RunStats
	}{stats.Memory.MemtableBytes, stats.Runs}
	return report(s, result, func() { s.drawTree(stats, c.tables) })
}

func (s *session) drawTree(stats sift.Stats, withTables bool) {
	_, _, totalBytes := totals(stats.Runs)
	s.printf("%s\n", bold(describeRuns(stats.Runs)))
	t := s.newTable()
	t.row(branch(0, len(stats.Runs)+1)+"memtable", "", "", size(stats.Memory.MemtableBytes), "in memory")
	for i, run := range stats.Runs {
		var filterBytes int64
		for _, table := range run.Tables {
			filterBytes += table.FilterBytes
		}
		t.row(fmt.Sprint(branch(i, len(stats.Runs)), "run ", i), counted(len(run.Tables), "table"), counted(run.Keys, "key"),
			size(run.Bytes), bitsPerKey(8*float64(filterBytes)/float64(max(run.Keys, 1))), bar(run.Bytes, totalBytes))
		if !withTables {
			continue
		}
		trunk := "│  "
		if i == len(stats.Runs)-1 {
			trunk = "   "
		}
		for j, table := range run.Tables {
			t.row(trunk+branch(j, len(run.Tables))+table.File, "", counted(table.Keys, "key"), size(table.Bytes),
				bitsPerKey(table.BitsPerKey), describeRange(table.Range))
		}
	}
	t.end()
}

func bitsPerKey(bits float64) string { return fmt.Sprintf("%.1f bits/key", bits) }

func (s *session) stats(*call) error {
	db, err := s.store.open(toRead)
	if err != nil {
		return err
	}
	result := struct {
		sift.Stats
		Counters string // what they cover
		Error    string `json:",omitempty"`
	}{Stats: db.Stats(), Counters: "this process only, since it opened the store"}
	if s.mode == modeShell && !s.store.writable {
		result.Counters = "this process only; without the lock, they restart at each command"
	}
	if err := db.Err(); err != nil {
		result.Error = err.Error()
	}
	return report(s, result, func() {
		s.drawState(result.Stats)
		if result.Error != "" {
			s.printf("  %s %q\n", red("failing:"), result.Error)
		}
		s.printf("%s (%s)\n", bold("Counters"), result.Counters)
		s.drawCounters(result.Stats)
		s.drawTablesPerRead(result.Reads)
	})
}

func (s *session) figure(name, format string, args ...any) {
	s.printf("  %-8s %s\n", name, fmt.Sprintf(format, args...))
}

func (s *session) drawState(st sift.Stats) {
	disk, memory := st.Disk, st.Memory
	s.printf("%s\n", bold("Store"))
	s.figure("tree", "%s; %v compaction", describeRuns(st.Runs), st.Options.Compaction)
	s.figure("filters", "%v, %s, %s", st.Options.Filter.Kind, size(st.Filter.Bytes), bitsPerKey(st.Filter.BitsPerKey))
	stored := "tables " + size(disk.TableBytes)
	if disk.ValueBytes > 0 {
		stored += " and large values " + size(disk.ValueBytes)
	}
	s.figure("disk", "%s: %s (%s dead), logs %s, pinned %s; %s more in reserve", size(disk.Bytes),
		stored, size(disk.DeadBytes), size(disk.LogBytes), size(disk.PinnedBytes), size(disk.ReserveBytes))
	s.figure("memory", "of %s: memtables %s, indexes %s, cache %s",
		size(memory.BudgetBytes), size(memory.MemtableBytes), size(memory.IndexBytes), size(memory.CacheBytes))
	if views := st.Views; views.MemtableBytes > 0 || views.SpilledBytes > 0 {
		s.figure("views", "%s of flushed memtables kept, %s spilled to disk", size(views.MemtableBytes), size(views.SpilledBytes))
	}
	if wanted := st.Options.HistoryBytes; wanted > 0 {
		s.figure("history", "%s kept; the option asks for %s", size(disk.HistoryBytes), size(wanted))
	}
	if st.Encryption.Enabled {
		s.figure("encrypted", "AES-256-GCM; %s under older keys", size(st.Encryption.OldKeyBytes))
	}
	if dropped := st.Recovery.DroppedBytes; dropped > 0 {
		s.figure("dropped", "%s", describeDropped(dropped))
	}
}

func (s *session) drawCounters(st sift.Stats) {
	writes, merges := st.Writes, st.Compaction
	s.figure("reads", "%s, %s read, %s dead entries skipped",
		counted(st.Reads.Gets, "get"), counted(st.Reads.BlocksRead, "block"), number(st.Reads.EntriesSkipped))
	s.figure("filters", "%s, %s spared, %s (%s)", counted(st.Filter.Probes, "probe"), counted(st.Filter.Negatives, "read"),
		counted(st.Filter.FalsePositives, "false positive"), percent(st.Filter.ObservedRate))
	s.figure("cache", "%s, %s missed, %s admitted", counted(st.Cache.Hits, "hit"), number(st.Cache.Misses), number(st.Cache.Admitted))
	s.figure("writes", "%s in %s, %s, amplification %.1f, stalled %v", size(writes.UserBytes), counted(writes.Batches, "commit"),
		counted(writes.Syncs, "sync"), writes.Amplification, writes.Stall.Round(time.Millisecond))
	if writes.Ingests > 0 || writes.Conflicts > 0 {
		s.figure("", "%s that wrote %s, %s", counted(writes.Ingests, "ingest"), size(writes.IngestBytes), counted(writes.Conflicts, "conflict"))
	}
	s.figure("merges", "%s flushed, %s, %s moved, %s dropped, %s owed, %s of write budget", counted(merges.Flushes, "memtable"),
		counted(merges.Merges, "merge"), counted(merges.TablesMoved, "table"), number(merges.TablesDropped), size(merges.DebtBytes), size(merges.BudgetBytes))
}

func (s *session) drawTablesPerRead(reads sift.ReadStats) {
	s.printf("%s\n", bold("Tables per read"))
	counts := reads.TablesPerRead[:]
	if slices.Max(counts) == 0 {
		s.printf("  no gets yet\n")
		return
	}
	for counts[len(counts)-1] == 0 {
		counts = counts[:len(counts)-1]
	}
	t := s.newTable()
	for tables, n := range counts {
		label := fmt.Sprint("  ", tables)
		if tables == len(reads.TablesPerRead)-1 {
			label += "+"
		}
		t.row(label, counted(n, "get"), bar(n, slices.Max(counts)))
	}
	t.end()
}
