package repo

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/golang/snappy"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/tools/frame"
)

// An object is a base.Header, a metadata frame, any number of data frames and an end frame; see
// frame.HeaderBytes. Its identity comes from its name, so it passes under no other.
const (
	metadataFrame frame.Kind = 1 // the fields of metadata, in clear
	plainFrame    frame.Kind = 2 // data
	snappyFrame   frame.Kind = 3 // data, in Snappy's block format
	endFrame      frame.Kind = 4 // empty
)

const dataFrameBytes = 256 << 10 // at most, before compression

var objectFormat = frame.Format{File: "backup", Last: endFrame, MaxPayloadBytes: 1 << 30}

// metadata is what Points and Prune need of an object, so they work whatever key it is under.
type metadata struct {
	previous        string   // the entry before this one
	files           []string // of a point: the store's files
	tails           []string // of a point: the changes that those lack, oldest first
	bytes, newBytes int64
}

func (meta *metadata) fields(f *base.Fields) {
	nameField(&meta.previous, f)
	base.ListField(f, 2, "a file's name", &meta.files, nameField)
	base.ListField(f, 3, "a tail's name", &meta.tails, nameField)
	base.IntField(f, 4, &meta.bytes)
	base.IntField(f, 5, &meta.newBytes)
}

// needs returns the file objects that a point or a plan names.
func (meta *metadata) needs() []string { return slices.Concat(meta.files, meta.tails) }

func nameField(name *string, f *base.Fields) {
	text := []byte(*name)
	f.Bytes(1, &text)
	if string(text) != *name { // Encoding must not write to what others are reading.
		*name = string(text)
	}
}

func identityOf(name string) base.Identity {
	sum := sha256.Sum256([]byte(name))
	return base.Identity(binary.LittleEndian.Uint64(sum[:]))
}

// content is what to put in an object.
type content struct {
	metadata
	keys     *base.Keys
	compress bool
	data     func(io.Writer) error // may be nil
}

// putObject returns the object's size.
func (r Repo) putObject(ctx context.Context, name string, c content) (int64, error) {
	var frames *frame.Writer
	err := r.put(ctx, name, func(out io.Writer) error {
		frames = objectFormat.NewWriter(name, out, identityOf(name), c.keys)
		frames.Buffer = base.AppendFields(frames.Buffer, c.fields)
		if err := frames.EndInClear(metadataFrame); err != nil {
			return err
		}
		if c.data != nil {
			data := bufio.NewWriterSize(dataWriter{frames, c.compress}, dataFrameBytes)
			if err := cmp.Or(c.data(data), data.Flush()); err != nil {
				return err
			}
		}
		return frames.End(endFrame)
	})
	return frames.Written, err
}

// dataWriter writes data frames.
type dataWriter struct {
	*frame.Writer
	compress bool
}

func (w dataWriter) Write(p []byte) (int, error) {
	for data := range slices.Chunk(p, dataFrameBytes) {
		kind := plainFrame
		if w.compress {
			w.Buffer = slices.Grow(w.Buffer, snappy.MaxEncodedLen(len(data)))
			kind, data = snappyFrame, snappy.Encode(w.Buffer[len(w.Buffer):cap(w.Buffer)], data)
		}
		w.Buffer = append(w.Buffer, data...)
		if err := w.End(kind); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// object reads an object's data. It gives io.EOF only after a sound end.
type object struct {
	metadata
	*frame.Reader

	in       io.Reader
	unpacked []byte
	rest     []byte // of the current frame
	ended    bool
}

// read passes use an object whose metadata has been read.
func (r Repo) read(ctx context.Context, name string, use func(*object) error) error {
	in, err := r.Storage.Get(ctx, name)
	if errors.Is(err, fs.ErrNotExist) || err != nil && r.lacks(ctx, name) {
		return missing(name)
	} else if err != nil {
		return failure("get", name, err)
	}
	defer in.Close()
	o, err := openObject(name, cancellable{ctx, in})
	if err != nil {
		return err
	}
	return use(o)
}

func (r Repo) readMetadata(ctx context.Context, name string) (meta metadata, err error) {
	err = r.read(ctx, name, func(o *object) error {
		meta = o.metadata
		return nil
	})
	return meta, err
}

func openObject(name string, in io.Reader) (*object, error) {
	frames, err := objectFormat.NewReader(name, in)
	if err != nil {
		return nil, err
	} else if frames.Identity != identityOf(name) {
		return nil, frames.Corrupt("another object has taken its name")
	}
	kind, payload, err := frames.NextInClear()
	if err != nil {
		return nil, err
	} else if kind != metadataFrame {
		return nil, frames.Corrupt("the metadata is missing")
	}
	o := &object{Reader: frames, in: in}
	if err := base.ParseFields(payload, "an object's metadata", o.fields); err != nil {
		return nil, o.Locate(err)
	}
	return o, nil
}

// skim checks the rest of the object against its checksums alone, which takes no key.
func (o *object) skim() error {
	for {
		if kind, _, err := o.Next(); err != nil {
			return err
		} else if kind == endFrame {
			return o.end()
		}
	}
}

func (o *object) end() error {
	if n, _ := io.CopyN(io.Discard, o.in, 1); n > 0 { // Any error comes too late to matter.
		return o.Corrupt("bytes follow the end")
	}
	o.ended = true
	return nil
}

func (o *object) Read(p []byte) (n int, err error) {
	for len(o.rest) == 0 && err == nil {
		if o.ended {
			return 0, io.EOF
		}
		o.rest, err = o.nextData()
	}
	n = copy(p, o.rest)
	o.rest = o.rest[n:]
	return n, err
}

func (o *object) nextData() ([]byte, error) {
	kind, payload, err := o.Next()
	switch {
	case err != nil || kind == plainFrame:
		return payload, err
	case kind == endFrame:
		return nil, o.end()
	case kind == snappyFrame:
		if size, err := snappy.DecodedLen(payload); err == nil && size <= dataFrameBytes {
			if o.unpacked, err = snappy.Decode(o.unpacked[:cap(o.unpacked)], payload); err == nil {
				return o.unpacked, nil
			}
		}
	}
	return nil, o.Corrupt("malformed frame")
}
