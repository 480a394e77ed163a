package repair

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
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
		r.blame(corrupt.File)
		r.doubtEverything()
	}
	for _, num := range slices.Backward(r.dir.Files[base.LogFile]) {
		if err := errors.Join(ctx.Err(), r.salvageLog(num)); err != nil {
			return err
		}
	}
	return nil
}

func (r *repairer) replayLogs() (err error) {
	logs := make([]vfs.Reader, len(r.state.Logs))
	for i, log := range r.state.Logs {
		path := r.dir.PathOf(base.LogFile, log.File)
		if logs[i], err = r.fs.Open(path); err != nil {
			return files.Missing(path, err)
		}
		defer logs[i].Close()
	}
	var records []wal.Record
	if err := r.dir.Replay(*r.state, logs, func(record wal.Record) { records = append(records, record) }); err != nil {
		return err
	}
	for path := range r.fs.unreadable {
		return base.Corrupt(path, 0, "a sector is unreadable") // Its zeros may have passed for the log's end.
	}
	if err := r.checkNoneLeft(logs, r.state.Flushed+base.Commit(len(records))); err != nil {
		return err
	}
	r.addRecords(records)
	return nil
}

// checkNoneLeft calls it damage if a sound record lies beyond the last one replayed. Open must
// take a gap among unsynced records for a crash, but one who asks for a repair has reason not to.
func (r *repairer) checkNoneLeft(logs []vfs.Reader, last base.Commit) error {
	for i, file := range logs {
		log, err := wal.Read(base.LogFile, r.dir.PathOf(base.LogFile, r.state.Logs[i].File), file)
		if err != nil {
			return err
		}
		for found := range log.Records() {
			if found.Intact && found.Number > last {
				return base.Corrupt(log.Path, found.Offset, "an earlier record is missing")
			}
		}
	}
	return nil
}

func (r *repairer) salvageLog(num base.FileNum) error {
	path := r.dir.PathOf(base.LogFile, num)
	log, err := r.loadLog(num, path)
	if errors.Is(err, base.ErrCorrupt) || errors.Is(err, fs.ErrNotExist) {
		r.blame(path)
		return nil
	}
	if err != nil {
		return err
	}
	var records []wal.Record
	next := int64(base.HeaderBytes)
	for found := range log.Records() {
		sound := found.Intact && batch.Valid(found.Payload)
		if !sound || found.Offset != next {
			r.blame(path)
		}
		if next = found.End(); sound && (r.state == nil || found.Number > r.state.Flushed) {
			records = append(records, found.Record)
		}
	}
	r.addRecords(records)
	return nil
}

// loadLog gives a log whose header is damaged the identity that the manifest has for it.
func (r *repairer) loadLog(num base.FileNum, path string) (*wal.File, error) {
	log, damage := wal.Load(r.fs, base.LogFile, path)
	if !errors.Is(damage, base.ErrCorrupt) || r.state == nil {
		return log, damage
	}
	i := slices.IndexFunc(r.state.Logs, func(named manifest.Log) bool { return named.File == num })
	if i < 0 {
		return nil, damage
	}
	r.blame(path)
	file, err := r.fs.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, file.Size())
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil, err
	}
	copy(data, base.LogFile.AppendHeader(nil, base.Header{Identity: r.state.Logs[i].Identity}))
	return wal.Parse(base.LogFile, path, data)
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
