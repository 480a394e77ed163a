package compaction_test

import (
	"encoding/binary"
	"math"
	"slices"
	"testing"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
)

// The simulated store holds a sample of the keys, each of which stands for thousands. So
// a billion fit in memory, and yet merges meet real duplicates, tombstones and bounds.
const (
	keysPerFlush    = 330_000
	samplesPerFlush = 128
	keysPerSample   = keysPerFlush / samplesPerFlush
	valueBytes      = 73 * keysPerSample
	tombstoneBytes  = 20 * keysPerSample
	flushBytes      = samplesPerFlush * valueBytes
	memtableBytes   = 48 << 20
)

// record is a key above its write's number, inverted so that the newest sorts first.
type record uint64

func newRecord(key uint32, number int) record { return record(key)<<32 | record(^uint32(number)) }
func (r record) key() uint32                  { return uint32(r >> 32) }
func (r record) number() int                  { return int(^uint32(r)) }

type write struct {
	key       uint32
	tombstone bool
	expires   base.Time
}

func (w write) live(now base.Time) bool { return !w.tombstone && (w.expires == 0 || now < w.expires) }

func (w write) bytes() int64 {
	if w.tombstone {
		return tombstoneBytes
	}
	return valueBytes
}

func bound(key uint32) []byte { return binary.BigEndian.AppendUint32(nil, key) }

func span(start, end uint32) base.Range { return base.Range{Start: bound(start), End: bound(end)} }

func numbers(keys base.Range) (start, end uint32) {
	if len(keys.Start) > 0 {
		start = binary.BigEndian.Uint32(keys.Start)
	}
	if end = math.MaxUint32; len(keys.End) > 0 {
		end = binary.BigEndian.Uint32(keys.End)
	}
	return start, end
}

type file struct {
	records []record
	bytes   int64
	pieces  int
	// The edits that named it first and last.
	born, died int
}

// disk does to the manifest what flushes and merges do, through the real edits.
type disk struct {
	tb     testing.TB
	now    base.Time
	tables []*compaction.Table
	runs   []compaction.Run
	edits  int
	writes []write
	files  []*file
	// copies counts each key's records in the tables, to spare most searches.
	copies []int16

	obsolete              []*file
	tableBytes, fileBytes int64
}

func (d *disk) records(t *compaction.Table, keys base.Range) []record {
	all := d.files[t.File].records
	start, end := numbers(t.Bounds.Intersect(keys))
	lo, _ := slices.BinarySearch(all, record(start)<<32)
	hi, _ := slices.BinarySearch(all, record(end)<<32)
	return all[lo:max(lo, hi)]
}

func (d *disk) size(records []record) (bytes int64) {
	for _, r := range records {
		bytes += d.writes[r.number()].bytes()
	}
	return bytes
}

func (d *disk) find(runs []compaction.Run, key uint32) (record, bool) {
	keys := span(key, key+1)
	for _, run := range runs {
		for _, t := range run.Overlapping(keys) {
			if found := d.records(t, keys); len(found) > 0 {
				return found[0], true
			}
		}
	}
	return 0, false
}

// output is a table that is yet to be committed, or nil if nothing was live.
type output struct {
	table      *compaction.Table
	replaces   base.Range
	inputBytes int64
}

// pass is what a flush or a step writes.
type pass struct {
	input      []record
	keys       base.Range
	below      []compaction.Run
	run        compaction.RunID
	newest     base.Commit
	format     base.TableFormat
	tableBytes int64
}

// merge follows Merger: the newest record wins, and a dead one stays as a tombstone only
// over an older record.
func (d *disk) merge(p pass) (outputs []output) {
	slices.Sort(p.input)
	out := output{replaces: p.keys}
	var kept []record
	var bytes, hidden int64
	finish := func(end []byte) {
		if out.replaces.End = end; len(kept) > 0 {
			out.table = d.newTable(p, kept, hidden)
		}
		outputs = append(outputs, out)
		out, kept, bytes, hidden = output{replaces: base.Range{Start: end}}, nil, 0, 0
	}
	for rest := p.input; len(rest) > 0; {
		r, versions := rest[0], 1
		for versions < len(rest) && rest[versions].key() == r.key() {
			versions++
		}
		if bytes >= p.tableBytes {
			finish(bound(r.key()))
			// The keys that were not sampled fill the gap between the tables.
			outputs[len(outputs)-1].table.Bounds.End = out.replaces.Start
		}
		out.inputBytes += d.size(rest[:versions])
		rest = rest[versions:]

		hides := false
		if int(d.copies[r.key()]) > versions {
			var older record
			if older, hides = d.find(p.below, r.key()); hides && !d.writes[older.number()].tombstone {
				hidden += valueBytes
			}
		}
		if w := &d.writes[r.number()]; w.live(d.now) || hides {
			w.tombstone = !w.live(d.now)
			kept, bytes = append(kept, r), bytes+w.bytes()
		}
	}
	finish(p.keys.End)
	return outputs
}

func (d *disk) newTable(p pass, records []record, hidden int64) *compaction.Table {
	t := &compaction.Table{Bounds: span(records[0].key(), records[len(records)-1].key()+1)}
	t.Run, t.File, t.HiddenBytes = p.run, base.FileNum(len(d.files)), hidden
	props := &t.Props
	props.Format, props.Commit, props.Keys = p.format, p.newest, int64(len(records))*keysPerSample
	var expiries []base.Time
	for _, r := range records {
		w := d.writes[r.number()]
		if props.RawBytes += w.bytes(); w.tombstone {
			props.Tombstones += keysPerSample
			props.TombstoneBytes += tombstoneBytes
		} else if w.expires != 0 {
			props.ExpiringKeys += keysPerSample
			props.ExpiringBytes += valueBytes
			expiries = append(expiries, w.expires)
		}
	}
	if slices.Sort(expiries); len(expiries) > 0 {
		for i := range props.Expiries {
			props.Expiries[i] = expiries[(i*(len(expiries)-1)+7)/8]
		}
	}
	t.FileBytes, t.Bytes = props.RawBytes, props.RawBytes
	d.files = append(d.files, &file{records: records, bytes: t.FileBytes})
	return t
}

func (d *disk) flush(policy compaction.Policy, situation compaction.Situation, from int) (bytes int64) {
	p := pass{below: d.runs, run: compaction.RunID(len(d.writes)), newest: base.Commit(len(d.writes))}
	for i, w := range d.writes[from:] {
		p.input = append(p.input, newRecord(w.key, from+i))
	}
	slices.Sort(p.input)
	p.input = slices.CompactFunc(p.input, func(a, b record) bool { return a.key() == b.key() })
	keys := span(p.input[0].key(), p.input[len(p.input)-1].key()+1)
	p.format, p.tableBytes = policy.FlushFormat(d.runs, keys, int64(len(p.input))*keysPerSample), policy.FlushTableBytes(situation, keys)
	d.count(p.input, 1)
	var edit compaction.Change
	outputs := d.merge(p)
	d.count(p.input, -1)
	for _, out := range outputs {
		if out.table != nil {
			edit.Added, bytes = append(edit.Added, out.table), bytes+out.table.Bytes
			d.count(d.files[out.table.File].records, 1)
		}
	}
	d.apply(&edit)
	return bytes
}

func (d *disk) count(records []record, by int16) {
	for _, r := range records {
		d.copies[r.key()] += by
	}
}

// prepare works out what a step will commit.
func (d *disk) prepare(job *compaction.Job, step compaction.Step) []output {
	if step.Action != compaction.Rewrite {
		return []output{{replaces: step.Keys}}
	}
	p := pass{keys: step.Keys, run: job.Oldest, format: job.Format, tableBytes: step.TableBytes}
	for i, run := range d.runs {
		if run.ID() < job.Oldest {
			p.below = d.runs[i:]
			break
		}
		if job.Owns(run.ID()) {
			for _, t := range run.Overlapping(step.Keys) {
				p.input, p.newest = append(p.input, d.records(t, step.Keys)...), max(p.newest, t.Props.Commit)
			}
		}
	}
	return d.merge(p)
}

func (d *disk) commit(job *compaction.Job, action compaction.Action, out output) {
	var edit compaction.Change
	if out.table != nil {
		edit.Added = append(edit.Added, out.table)
		d.count(d.files[out.table.File].records, 1)
	}
	job.Cut(&edit, d.runs, out.replaces, action == compaction.Move, func(run, table int, keys base.Range) (int64, error) {
		t := d.runs[run][table]
		return int64(len(d.records(t, keys))) * t.FileBytes / int64(len(d.files[t.File].records)), nil
	})
	if action != compaction.Move {
		for _, t := range edit.Removed {
			d.count(d.records(t, out.replaces), -1)
		}
	}
	d.apply(&edit)
}

func (d *disk) apply(edit *compaction.Change) {
	var ok bool
	if d.tables, ok = edit.Apply(d.tables); !ok {
		d.tb.Fatalf("edit %d does not fit the manifest", d.edits)
	}
	d.runs = compaction.Runs(d.tables)
	d.edits++
	for _, t := range edit.Added {
		f := d.files[t.File]
		if d.tableBytes += t.Bytes; f.pieces == 0 {
			f.born, d.fileBytes = d.edits, d.fileBytes+f.bytes
		}
		f.pieces++
	}
	for _, t := range edit.Removed {
		f := d.files[t.File]
		d.tableBytes -= t.Bytes
		if f.pieces--; f.pieces == 0 {
			f.died, f.records, d.obsolete = d.edits, nil, append(d.obsolete, f)
		}
	}
}

// sweep deletes the obsolete files that were in the tree after none of the given edits.
func (d *disk) sweep(pinned []int) {
	d.obsolete = slices.DeleteFunc(d.obsolete, func(f *file) bool {
		if slices.ContainsFunc(pinned, func(edit int) bool { return f.born <= edit && edit < f.died }) {
			return false
		}
		d.fileBytes -= f.bytes
		return true
	})
}

// verify checks that the tables give every key its last write.
func (d *disk) verify(last []int) {
	found := make([]int, len(last))
	for _, t := range slices.Backward(d.tables) {
		for _, r := range d.records(t, base.Range{}) {
			found[r.key()] = r.number()
		}
	}
	for key, number := range last {
		if found[key] != number && (d.writes[number].live(d.now) || d.writes[found[key]].live(d.now)) {
			d.tb.Fatalf("key %d has write %d, want %d", key, found[key], number)
		}
	}
}
