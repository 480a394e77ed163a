package repo

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/golang/snappy"

	"github.com/siftkv/sift/internal/base"
)

// An object is a base.Header, a front frame, any number of data frames and an end frame. Its identity
// comes from its name, so it passes under no other. A frame, little-endian:
//
//	offset  size  field
//	0       12    the checksums and the payload's length n; see base.FrameBytes
//	12      1     kind
//	13      n     payload
//
// The front is in clear. With a key the other payloads are sealed, and the front is in their label.
const (
	objectFile       base.FileKind = "backup"
	frameHeaderBytes               = base.FrameBytes + 1
	dataFrameBytes                 = 256 << 10 // at most, before compression
)

type frameKind uint8

const (
	frontFrame frameKind = 1 + iota
	plainFrame
	snappyFrame
	endFrame
)

// front is what Points and Prune need of an object, so they work whatever key it is under.
type front struct {
	previous        string   // the entry before this one
	files           []string // of a point: the store's files
	tails           []string // of a point: the changes that those lack, oldest first
	bytes, newBytes int64
}

func (h *front) fields(f *base.Fields) {
	nameField(&h.previous, f)
	base.ListField(f, 2, "a file's name", &h.files, nameField)
	base.ListField(f, 3, "a tail's name", &h.tails, nameField)
	base.IntField(f, 4, &h.bytes)
	base.IntField(f, 5, &h.newBytes)
}

// needs returns the file objects that a point or a plan names.
func (h *front) needs() []string { return slices.Concat(h.files, h.tails) }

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
	front
	keys     *base.Keys
	compress bool
	data     func(io.Writer) error // may be nil
}

// putObject returns the object's size.
func (r Repo) putObject(ctx context.Context, name string, c content) (int64, error) {
	w := &objectWriter{id: identityOf(name), compress: c.compress}
	err := r.put(ctx, name, func(out io.Writer) (err error) {
		var header []byte
		header, w.cipher = c.keys.Begin(objectFile, base.Header{Identity: w.id})
		w.out, w.buffer, w.label = out, header, base.AppendFields([]byte{0}, c.fields)
		if err = w.frame(frontFrame, nil, w.label[1:]); err == nil && c.data != nil {
			data := bufio.NewWriterSize(w, dataFrameBytes)
			if err = c.data(data); err == nil {
				err = data.Flush()
			}
		}
		if err != nil {
			return err
		}
		return w.frame(endFrame, w.cipher, nil)
	})
	return w.written, err
}

type objectWriter struct {
	out            io.Writer
	id             base.Identity
	cipher         *base.Cipher
	compress       bool
	label          []byte // a frame's kind, and the front
	written        int64
	buffer, packed []byte
}

func (w *objectWriter) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		kind, payload := plainFrame, p[n:min(len(p), n+dataFrameBytes)]
		if n += len(payload); w.compress {
			w.packed = snappy.Encode(w.packed[:cap(w.packed)], payload)
			kind, payload = snappyFrame, w.packed
		}
		err = w.frame(kind, w.cipher, payload)
	}
	return n, err
}

func (w *objectWriter) frame(kind frameKind, cipher *base.Cipher, payload []byte) error {
	start := len(w.buffer)
	offset := w.written + int64(start)
	w.label[0] = byte(kind)
	w.buffer = append(append(w.buffer, make([]byte, base.FrameBytes)...), byte(kind))
	w.buffer = cipher.Seal(w.buffer, offset, w.label, payload)
	w.id.SealFrame(offset, w.buffer[start:][:frameHeaderBytes], w.buffer[start+frameHeaderBytes:])
	n, err := w.out.Write(w.buffer)
	w.written, w.buffer = w.written+int64(n), w.buffer[:0]
	return err
}

// object reads an object's data. It gives io.EOF only after a sound end.
type object struct {
	front
	name string

	in       io.Reader
	id       base.Identity
	header   []byte
	cipher   *base.Cipher
	label    []byte
	offset   int64
	buffer   bytes.Buffer
	unpacked []byte
	rest     []byte // of the current frame
	ended    bool
}

// read passes use an object whose front has been read.
func (r Repo) read(ctx context.Context, name string, use func(*object) error) error {
	in, err := r.Storage.Get(ctx, name)
	if errors.Is(err, fs.ErrNotExist) || err != nil && r.lacks(ctx, name) {
		return missing(name)
	} else if err != nil {
		return failure("get", name, err)
	}
	defer in.Close()
	o := &object{name: name, in: in, id: identityOf(name)}
	if err := o.begin(); err != nil {
		return err
	}
	return use(o)
}

func (r Repo) readFront(ctx context.Context, name string) (h front, err error) {
	err = r.read(ctx, name, func(o *object) error {
		h = o.front
		return nil
	})
	return h, err
}

func (o *object) corrupt(reason string) error { return base.Corrupt(o.name, o.offset, reason) }

// fill adds n bytes to the buffer, which grows only as they arrive.
func (o *object) fill(n int64) error {
	got, err := io.CopyN(&o.buffer, o.in, n)
	if o.offset += got; err == io.EOF { //nolint:errorlint // A broken connection is not damage.
		return o.corrupt("the object is cut short")
	}
	return failure("get", o.name, err)
}

func (o *object) begin() error {
	if err := o.fill(base.HeaderBytes); err != nil {
		return err
	}
	h, err := objectFile.ParseHeader(o.name, o.buffer.Bytes())
	if err == nil && h.Identity != o.id {
		return o.corrupt("another object has taken its name")
	}
	if err == nil && h.Encrypted {
		if err = o.fill(base.ExtensionLengthBytes); err == nil {
			err = o.fill(int64(base.ExtensionBytes(o.buffer.Bytes()[base.HeaderBytes:]) - base.ExtensionLengthBytes))
		}
		if all := o.buffer.Bytes(); err == nil && o.id.Checksum(base.HeaderBytes, all[base.HeaderBytes:len(all)-4]) != binary.LittleEndian.Uint32(all[len(all)-4:]) {
			err = o.corrupt("header checksum mismatch")
		}
	}
	if err != nil {
		return err
	}
	o.header = bytes.Clone(o.buffer.Bytes())
	kind, payload, err := o.frame()
	if err != nil {
		return err
	} else if kind != frontFrame {
		return o.corrupt("the front is missing")
	}
	o.label = append([]byte{0}, payload...)
	if err := base.ParseFields(payload, "an object's front", o.fields); err != nil {
		return base.Locate(o.name, o.offset, err)
	}
	return nil
}

// unlock must come before the first Read of an object that was put with keys.
func (o *object) unlock(keys *base.Keys) (err error) {
	_, o.cipher, err = keys.Open(objectFile, o.name, o.header)
	return err
}

func (o *object) frame() (frameKind, []byte, error) {
	start := o.offset
	o.buffer.Reset()
	if err := o.fill(frameHeaderBytes); err != nil {
		return 0, nil, err
	}
	length, ok := o.id.CheckFrame(start, o.buffer.Bytes())
	if ok {
		if err := o.fill(length); err != nil {
			return 0, nil, err
		}
	}
	header, payload := o.buffer.Bytes()[:frameHeaderBytes], o.buffer.Bytes()[frameHeaderBytes:]
	kind := frameKind(header[base.FrameBytes])
	switch {
	case !ok || !o.id.CheckPayload(start, header, payload):
		return 0, nil, base.Corrupt(o.name, start, "frame checksum mismatch")
	case kind > endFrame:
		return 0, nil, base.Locate(o.name, start, base.Unknown(fmt.Sprintf("frame kind %d", kind)))
	case kind == endFrame:
		if n, _ := io.CopyN(io.Discard, o.in, 1); n > 0 { // Any error comes too late to matter.
			return 0, nil, o.corrupt("bytes follow the end")
		}
		o.ended = true
	}
	return kind, payload, nil
}

// skim checks the rest of the object against its checksums alone, which takes no key.
func (o *object) skim() (err error) {
	for !o.ended && err == nil {
		_, _, err = o.frame()
	}
	return err
}

func (o *object) Read(p []byte) (int, error) {
	for len(o.rest) == 0 {
		if o.ended {
			return 0, io.EOF
		}
		if err := o.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, o.rest)
	o.rest = o.rest[n:]
	return n, nil
}

func (o *object) next() error {
	start := o.offset
	kind, payload, err := o.frame()
	if err != nil {
		return err
	}
	o.label[0] = byte(kind)
	payload, ok := o.cipher.Open(payload, start, o.label, payload)
	if !ok {
		return base.Corrupt(o.name, start, base.Altered)
	}
	if kind == snappyFrame {
		size, err := snappy.DecodedLen(payload)
		if ok = err == nil && size <= dataFrameBytes; ok {
			o.unpacked, err = snappy.Decode(o.unpacked[:cap(o.unpacked)], payload)
			payload, ok = o.unpacked, err == nil
		}
	}
	if !ok || kind < plainFrame {
		return base.Corrupt(o.name, start, "malformed frame")
	}
	o.rest = payload
	return nil
}
