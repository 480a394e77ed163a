package repair

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/wal"
)

// fetcher is a merge.Source, forward only, of each key's newest record, with large values in place
// of their handles. It leaves out a key whose value is lost, since any older one is out of date.
type fetcher struct {
	*repairer
	sources []merge.Source
	files   map[base.FileNum]*wal.Values // nil for one that is lost

	iter   merge.Iter
	next   func() *base.Record
	record [1]base.Record
	value  []byte
}

func (f *fetcher) Seek(keys base.Range, _ bool) {
	f.iter.Reset(f.sources)
	f.next = func() *base.Record {
		f.next = f.iter.Next
		return f.iter.Seek(keys, false)
	}
}

func (f *fetcher) Next() ([]base.Record, error) {
	for r := f.next(); r != nil; r = f.next() {
		if f.record[0] = *r; !r.Large {
			return f.record[:], nil
		}
		err := f.fetch(r.Handle())
		if err == nil {
			f.record[0].Value, f.record[0].Large = f.value, false
			return f.record[:], nil
		}
		corrupt, damaged := errors.AsType[*base.CorruptError](err)
		if !damaged {
			return nil, err
		}
		f.blame(corrupt.File)
		f.report.Suspect = append(f.report.Suspect, base.Range{Start: r.Key, End: base.Successor(r.Key)}.Clone())
	}
	f.report.Suspect = base.Union(f.report.Suspect)
	return nil, f.iter.Err()
}

func (*fetcher) HasRangeDeletes() bool                    { return false }
func (*fetcher) Deleted([]byte) (base.Range, bool, error) { return base.Range{}, false, nil }

func (f *fetcher) fetch(h base.Handle) (err error) {
	file, tried := f.files[h.File]
	if !tried {
		if file, err = f.openValues(f.entryOf(h.File)); err != nil && !errors.Is(err, base.ErrCorrupt) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		f.files[h.File] = file
	}
	if file == nil {
		return base.Corrupt(f.entryOf(h.File).Name(), 0, "the file is lost")
	}
	if cap(f.value) < h.Bytes {
		f.value = make([]byte, h.Bytes)
	}
	f.value = f.value[:h.Bytes]
	return file.Read(f.value, h, 0)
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
	r.blame(path)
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
