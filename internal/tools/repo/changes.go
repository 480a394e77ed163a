package repo

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/merge"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/memtable"
)

// The data of a chunk or a tail is changes end to end. A change, little-endian:
//
//	offset  size  field
//	0       8     commit number
//	8       8     time; 0 in a tail
//	16      4     batch length n
//	20      n     batch
const changeHeaderBytes = 20

type change struct {
	commit base.Commit
	time   base.Time
	batch  []byte
}

func (c change) write(w io.Writer) error {
	header := binary.LittleEndian.AppendUint64(make([]byte, 0, changeHeaderBytes), uint64(c.commit))
	header = binary.LittleEndian.AppendUint64(header, uint64(c.time))
	_, err := w.Write(binary.LittleEndian.AppendUint32(header, uint32(len(c.batch))))
	if err == nil {
		_, err = w.Write(c.batch)
	}
	return err
}

// readChanges lends each change of a chunk or a tail to use.
func (r Repo) readChanges(ctx context.Context, name string, keys *base.Keys, use func(change) error) error {
	return r.read(ctx, name, func(o *object) error {
		if err := o.Unlock(keys); err != nil {
			return err
		}
		err := decodeChanges(o, use)
		if errors.Is(err, base.ErrMalformed) {
			return o.Corrupt("malformed changes")
		}
		return err
	})
}

func decodeChanges(data io.Reader, use func(change) error) error {
	in := bufio.NewReader(data)
	var buffer bytes.Buffer // grows only as bytes arrive
	for {
		buffer.Reset()
		_, err := io.CopyN(&buffer, in, changeHeaderBytes)
		if err == nil {
			_, err = io.CopyN(&buffer, in, int64(binary.LittleEndian.Uint32(buffer.Bytes()[16:])))
		}
		p := buffer.Bytes()
		switch ended := err == io.EOF; { //nolint:errorlint // A broken connection is not the end.
		case ended && len(p) == 0:
			return nil
		case ended, err == nil && !batch.Valid(p[changeHeaderBytes:]):
			return base.ErrMalformed
		case err == nil:
			err = use(change{base.Commit(binary.LittleEndian.Uint64(p)), base.Time(binary.LittleEndian.Uint64(p[8:])), p[changeHeaderBytes:]})
		}
		if err != nil {
			return err
		}
	}
}

// readChunk also checks that the changes are those that the chunk's name promises.
func (r Repo) readChunk(ctx context.Context, e entry, keys *base.Keys, use func(change) error) error {
	last := e.from.Commit
	err := r.readChanges(ctx, e.name(), keys, func(c change) error {
		if last++; c.commit != last || last > e.to.Commit {
			return base.ErrMalformed
		}
		return use(c)
	})
	if err == nil && last != e.to.Commit {
		return base.Corrupt(e.name(), 0, "its last changes are missing")
	}
	return err
}

// writeMemtables writes what clones hold, newest first, as changes that all have the newest commit.
func writeMemtables(w io.Writer, clones []*memtable.Memtable, values files.Values) error {
	c := change{commit: clones[0].Commit()}
	add := func(r *base.Record) error {
		if c.batch = r.Append(c.batch[:0], 0); r.Large {
			log, err := values.Open(r.Handle())
			if err == nil {
				c.batch, err = log.Inflate(c.batch)
			}
			if err != nil {
				return err
			}
		}
		return c.write(w)
	}
	var sources []merge.Source
	for _, clone := range clones {
		// These go first, since the records that they leave are newer.
		for _, keys := range clone.RangeDeletes() {
			if err := add(new(base.RangeDelete(keys))); err != nil {
				return err
			}
		}
		source := new(memtable.Source)
		source.Reset(clone)
		sources = append(sources, source)
	}
	var records merge.Iter
	records.Reset(sources)
	for r := records.Seek(base.Range{}, false); r != nil; r = records.Next() {
		if err := add(r); err != nil {
			return err
		}
	}
	return records.Err()
}
