package inspect

import (
	"context"
	"errors"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// log describes a write-ahead log or a manifest, which share their framing.
func (in *Inspector) log(kind base.FileKind, file vfs.Reader, path string) error {
	log, err := wal.Read(kind, path, file, in.Keys)
	if err != nil {
		return err
	}
	in.emit(0, string(kind), number("bytes", file.Size()), identity("identity", log.Identity))
	describe, valid := in.commit, batch.Valid
	var refusal error
	if kind == base.ManifestFile {
		describe = in.edit
		valid = func(payload []byte) bool {
			_, err := manifest.DecodeEdit(payload)
			if errors.As(err, new(base.Unknown)) {
				refusal = base.Locate(path, 0, err)
			}
			return err == nil
		}
	}

	var before base.Commit // the number that the file's first record follows
	end, first := log.Start(), true
	for found := range log.Records() {
		if !in.going() {
			return nil
		}
		if first {
			before, first = found.Number-1, false
			if found.Start > end && before > 0 {
				before-- // at least one record was lost before it
			}
		}
		if end >= 0 && found.Start > end {
			in.emit(1, "unreadable", number("offset", end), number("bytes", found.Start-end))
		}
		if found.Start < found.Offset {
			in.emit(1, "pieces", number("offset", found.Start), number("bytes", found.Offset-found.Start))
		}
		head := []field{number("number", found.Number), number("offset", found.Offset)}
		if end = found.End(); !found.Intact || !valid(found.Payload) {
			if refusal != nil {
				return refusal
			}
			in.emit(1, "damaged", head...)
			end = -1 // not known
			continue
		}
		if head = append(head, number("synced", found.Synced)); log.Timed {
			head = append(head, text("time", found.Time.Std().UTC().Format(time.RFC3339Nano)))
		}
		describe(head, found.Payload)
	}
	// Whether a bad record is damage or only a torn tail is for recovery's rule to say.
	_, err = wal.Replay([]*wal.File{log}, before, func(r wal.Record) bool { return valid(r.Payload) })
	return err
}

// values checks a value file. Only the tables know its keys, and where one value ends.
func (in *Inspector) values(file vfs.Reader, path string) error {
	values, err := wal.OpenValues(base.ValueFile, path, file, in.Keys)
	if err != nil {
		return err
	}
	in.emit(0, "values", number("bytes", file.Size()), identity("identity", values.Identity))
	return values.Check(context.Background(), file.Size())
}

func (in *Inspector) commit(head []field, payload []byte) {
	writes := 0
	for r := (batch.Reader{Rest: payload}); r.Next(); {
		writes++
	}
	in.emit(1, "commit", append(head, number("writes", writes), number("bytes", len(payload)))...)
	for r := (batch.Reader{Rest: payload}); r.Next(); {
		in.entry(2, r.Record)
	}
}

func (in *Inspector) edit(head []field, payload []byte) {
	e, _ := manifest.DecodeEdit(payload) // the caller has checked it
	head = append(head, number("flushed", e.Flushed),
		text("log", base.LogFile.Name(e.Logs[0].File)), text("next_log", base.LogFile.Name(e.Logs[len(e.Logs)-1].File)))
	if e.Lineage != 0 {
		head = append(head, identity("lineage", e.Lineage))
	}
	in.emit(1, "edit", head...)
	for _, log := range e.Logs[1 : len(e.Logs)-1] {
		in.emit(2, "later_log", text("file", base.LogFile.Name(log.File)))
	}
	if e.Settings != in.settings {
		in.settings = e.Settings
		in.emit(2, "settings", append(formatFields(e.Settings.TableFormat), text("compaction", sift.Strategy(e.Settings.Strategy).String()))...)
	}
	for _, log := range e.Kept {
		in.emit(2, "keep", text("file", base.LogFile.Name(log.File)), number("first", log.First), number("bytes", log.Bytes))
	}
	if e.Dropped > 0 {
		in.emit(2, "drop_kept", number("logs", e.Dropped))
	}
	for _, t := range e.Removed {
		in.emit(2, "remove", number("run_id", t.Run), text("from", t.Bounds.Start))
	}
	for _, t := range e.Added {
		in.emit(2, "add", number("run_id", t.Run), text("from", t.Bounds.Start), text("to", t.Bounds.End),
			text("file", base.TableFile.Name(t.File)), number("bytes", t.Bytes))
	}
	for _, f := range e.RemovedValues {
		in.emit(2, "remove_values", number("file", f.File))
	}
	for _, f := range e.AddedValues {
		in.emit(2, "add_values", text("file", f.Name()), number("bytes", f.FileBytes), number("value_bytes", f.ValueBytes))
	}
}
