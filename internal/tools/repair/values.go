package repair

import (
	"cmp"
	"errors"
	"slices"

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
		if file, err = r.openValues(h.File); err != nil && !files.IsLost(err) {
			return err
		}
		r.values[h.File] = file
	}
	if file == nil {
		return base.Corrupt(r.valueKind(h.File).Name(h.File), 0, "the file is lost")
	}
	*whole = base.Record{Kind: large.Kind, Key: large.Key, Expires: large.Expires, Value: slices.Grow(whole.Value[:0], h.Bytes)[:h.Bytes]}
	return file.Read(whole.Value, h, 0)
}

// valueKind returns the kind of a file that handles lead to.
func (r *repairer) valueKind(num base.FileNum) base.FileKind {
	if slices.Contains(r.listing.Files[base.LogFile], num) {
		return cmp.Or(r.named[num].Kind, base.LogFile)
	}
	return cmp.Or(r.named[num].Kind, base.ValueFile)
}

// openValues goes by the identity in the manifest, if there is one, whatever the file's header says.
// Another file under its name then passes no checksum.
func (r *repairer) openValues(num base.FileNum) (*wal.Values, error) {
	kind, identity := r.valueKind(num), r.named[num].Identity
	file, err := r.dir.Map(kind.Name(num))
	if err != nil {
		return nil, err
	}
	r.open = append(r.open, file)
	path := r.path(kind, num)
	values, err := wal.OpenValues(kind, path, file, r.keys)
	if identity == 0 || err == nil && values.Identity == identity || err != nil && !errors.Is(err, base.ErrCorrupt) {
		return values, err
	}
	return wal.OpenValues(kind, path, r.mendHeader(file, r.named[num]), r.keys)
}

// mendHeader reports a log or value file as damaged, and gives it the header that the manifest implies.
func (r *repairer) mendHeader(file vfs.Reader, named files.Stored) vfs.Reader {
	r.markDamaged(named.Name())
	timed := named.Kind == base.LogFile && r.state.Settings.HistoryBytes > 0
	return withHeader{file, named.Kind.AppendHeader(nil, base.Header{Identity: named.Identity, Encrypted: r.keys != nil, Timed: timed})}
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
