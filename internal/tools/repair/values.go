package repair

import (
	"cmp"
	"errors"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/wal"
)

// newestValues passes add the value of each key that has one, with a large value in place of its
// handle. It leaves out a key whose value is lost, since any older one is out of date.
func (r *repairer) newestValues(add func(*base.Record) error) error {
	slices.SortStableFunc(r.layers, func(a, b layer) int { return cmp.Compare(b.newest, a.newest) })
	sources := make([]merge.Source, len(r.layers))
	for i, l := range r.layers {
		sources[i] = l.Source
	}
	var iter merge.Iter
	var whole base.Record
	iter.Reset(sources)
	for record := iter.Seek(base.Range{}, false); record != nil; record = iter.Next() {
		if record.Outcome(0) != base.Live {
			continue
		}
		if record.Large {
			err := r.fetch(&whole, record)
			if corrupt, damaged := errors.AsType[*base.CorruptError](err); damaged {
				r.markDamaged(corrupt.File)
				r.report.Suspect = append(r.report.Suspect, base.Range{Start: record.Key, End: base.Successor(record.Key)}.Clone())
				continue
			} else if err != nil {
				return err
			}
			record = &whole
		}
		if err := add(record); err != nil {
			return err
		}
	}
	r.report.Suspect = base.Union(r.report.Suspect)
	return iter.Err()
}

// fetch sets whole to a large record with its value. It reuses the memory of the last.
func (r *repairer) fetch(whole, large *base.Record) (err error) {
	h := large.Handle()
	file, tried := r.values[h.File]
	if !tried {
		if file, err = r.openValues(r.entryOf(h.File)); err != nil && !files.IsLost(err) {
			return err
		}
		r.values[h.File] = file
	}
	if file == nil {
		return base.Corrupt(r.entryOf(h.File).Name(), 0, "the file is lost")
	}
	*whole = base.Record{Kind: large.Kind, Key: large.Key, Expires: large.Expires, Value: slices.Grow(whole.Value[:0], h.Bytes)[:h.Bytes]}
	return file.Read(whole.Value, h, 0)
}

// entryOf returns what is known of a file that handles lead to.
func (r *repairer) entryOf(num base.FileNum) *compaction.ValueFile {
	if r.state != nil {
		for _, f := range r.state.Values {
			if f.File == num {
				return f
			}
		}
		for _, log := range r.state.Logs {
			if log.File == num {
				return &compaction.ValueFile{File: num, Identity: log.Identity, Log: true}
			}
		}
	}
	return &compaction.ValueFile{File: num, Log: slices.Contains(r.listing.Files[base.LogFile], num)}
}

// openValues goes by the identity in the manifest, if there is one, whatever the file's header says.
// Another file under its name then passes no checksum.
func (r *repairer) openValues(entry *compaction.ValueFile) (*wal.Values, error) {
	file, err := r.dir.Map(entry.Name())
	if err != nil {
		return nil, err
	}
	r.open = append(r.open, file)
	path := r.path(entry.Kind(), entry.File)
	values, err := wal.OpenValues(entry.Kind(), path, file, r.keys)
	if entry.Identity == 0 || err == nil && values.Identity == entry.Identity || err != nil && !errors.Is(err, base.ErrCorrupt) {
		return values, err
	}
	r.markDamaged(path)
	header := base.Header{Identity: entry.Identity, Encrypted: r.keys != nil, Timed: entry.Log && r.state.Settings.HistoryBytes > 0}
	return wal.OpenValues(entry.Kind(), path, withHeader{file, entry.Kind().AppendHeader(nil, header)}, r.keys)
}

// withHeader is a file with other bytes at its start.
type withHeader struct {
	vfs.Reader
	header []byte
}

func (f withHeader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.Reader.ReadAt(p, offset)
	if offset == 0 {
		copy(p, f.header)
	}
	return n, err
}
