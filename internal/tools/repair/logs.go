package repair

import (
	"context"
	"errors"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
	"github.com/siftkv/sift/wal"
)

// readLogs takes what Open would if the logs are sound, and otherwise every record in every log.
func (r *repairer) readLogs(ctx context.Context) error {
	if r.state != nil {
		err := r.replayLogs()
		corrupt, damaged := errors.AsType[*base.CorruptError](err)
		if !damaged {
			return err
		}
		r.markDamaged(corrupt.File)
		r.suspectAllKeys()
		// No table has what follows a log's last record, and an obsolete one could bring deleted keys back.
		r.incomplete = r.report.DroppedBytes == 0
	}
	for _, num := range slices.Backward(r.listing.Files[base.LogFile]) {
		if r.referred[num] {
			continue // It was flushed, and its records would bring deleted keys back.
		}
		if err := errors.Join(ctx.Err(), r.salvageLog(num)); err != nil {
			return err
		}
	}
	return nil
}

// replayLogs calls it damage if anything lies beyond the last record. Open must take that for
// the work of a crash, but one who asks for a repair has reason not to.
func (r *repairer) replayLogs() error {
	logs, err := files.ReadLogs(r.dir, r.keys, *r.state, nil)
	if err != nil {
		return err
	}
	var records []wal.Record
	end, err := logs.Replay(r.state.Flushed, func(record wal.Record) { records = append(records, record) })
	if err != nil {
		return err
	}
	for name := range r.dir.unreadable {
		return base.Corrupt(name, 0, "a sector is unreadable") // Its zeros may have passed for the log's end.
	}
	if r.report.DroppedBytes = end.DroppedBytes; end.DroppedBytes > 0 {
		return base.Corrupt(end.Path, 0, "the end of the log is torn or damaged")
	}
	r.addRecords(records)
	return nil
}

func (r *repairer) salvageLog(num base.FileNum) error {
	path := r.path(base.LogFile, num)
	log, err := r.loadLog(num)
	if files.IsLost(err) {
		r.markDamaged(path)
		return nil
	}
	if err != nil {
		return err
	}
	var records []wal.Record
	next := log.Start()
	for found := range log.Records() {
		sound := found.Intact && batch.Valid(found.Payload)
		if !sound || found.Start != next {
			r.markDamaged(path)
		}
		if next = found.End(); sound && (r.state == nil || found.Number > r.state.Flushed) {
			records = append(records, found.Record)
		}
	}
	r.addRecords(records)
	return nil
}

// loadLog gives a log whose header is damaged the identity that the manifest has for it.
func (r *repairer) loadLog(num base.FileNum) (*wal.File, error) {
	log, err := files.ReadLog(r.dir, r.keys, base.LogFile, num)
	if !errors.Is(err, base.ErrCorrupt) || !r.named[num].LiveLog {
		return log, err
	}
	file, err := r.dir.Open(base.LogFile.Name(num))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return wal.Read(base.LogFile, r.path(base.LogFile, num), r.mendHeader(file, r.named[num]), r.keys)
}

func (r *repairer) addRecords(records []wal.Record) {
	if len(records) == 0 {
		return
	}
	mem := memtable.New(0, 0) // It is only walked, so it needs no filter.
	for _, record := range records {
		mem.Apply(record.Number, record.Payload, nil)
	}
	source, clone := new(memtable.Source), mem.Clone()
	source.Reset(clone)
	r.layers = append(r.layers, layer{source, clone.Commit()})
	r.report.LogRecords += int64(len(records))
}
