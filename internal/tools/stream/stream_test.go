package stream

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/formattest"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/tools/frame"
)

const testIdentity, frameHeaderBytes = 0x1122334455667788, frame.HeaderBytes

var testPreamble = Preamble{Settings: base.DefaultSettings, Access: files.Access{Dir: vfs.Access{Mode: 0o750}, File: vfs.Access{Mode: 0o640}}}

func value(key string, size int) base.Record {
	return base.Record{Kind: base.KindValue, Key: []byte(key), Value: bytes.Repeat([]byte("v"), size)}
}

func encode(t testing.TB, id base.Identity, records ...base.Record) []byte {
	var out bytes.Buffer
	w, err := NewWriter(&out, id, nil, testPreamble)
	for _, r := range records {
		err = errors.Join(err, w.Add(&r))
	}
	if err = errors.Join(err, w.Finish()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// count reads a whole stream.
func count(stream []byte) (n int, err error) {
	r, err := NewReader(bytes.NewReader(stream), nil)
	if err == nil {
		err = r.Records(func(*base.Record) error { n++; return nil })
	}
	return n, err
}

// frames cuts a stream into its header and its frames, of which the last may be short.
func frames(stream []byte) [][]byte {
	size := min(len(stream), base.HeaderBytes)
	parts := [][]byte{stream[:size]}
	for stream = stream[size:]; len(stream) >= frameHeaderBytes; stream = stream[size:] {
		size = int(min(frameHeaderBytes+int64(binary.LittleEndian.Uint32(stream[8:])), int64(len(stream))))
		parts = append(parts, stream[:size])
	}
	return parts
}

func TestLayout(t *testing.T) {
	formattest.Golden(t, encode(t, testIdentity, value("a", 1)), `
		73696674736e6170 02000000 8877665544332211 0000000000000000 26ad5330 # header
		f67df7bc 5da3a0c9 1f000000 04                                        # preamble:
			01 15 01 10 0108 0000000000002440 030101 040101 020101           # settings,
			8002e801 8102a001                                                # modes
		5abcc774 98176097 05000000 02 01 01 01 61 76                         # records
		ed28aa95 1ad0a953 08000000 03 0100000000000000                       # end`)
}

func TestFramesCannotBeDroppedRepeatedReorderedOrSpliced(t *testing.T) {
	var records []base.Record
	for i := range 3 {
		records = append(records, value(fmt.Sprint(i), targetFrameBytes))
	}
	ours, theirs := frames(encode(t, 1, records...)), frames(encode(t, 2, records...))
	if n, err := count(bytes.Join(ours, nil)); n != 3 || err != nil || len(ours) != 6 {
		t.Fatalf("%d parts gave %d records and %v", len(ours), n, err)
	}
	for i := range len(ours) - 1 {
		for name, middle := range map[string][][]byte{
			"dropped":   {ours[i]},
			"repeated":  {ours[i], ours[i], ours[i+1]},
			"reordered": {ours[i+1], ours[i]},
			"spliced":   {ours[i], theirs[i+1]},
		} {
			if _, err := count(bytes.Join(slices.Concat(ours[:i], middle, ours[i+2:]), nil)); !errors.Is(err, base.ErrCorrupt) {
				t.Errorf("part %d, %s, gave %v", i, name, err)
			}
		}
	}
}

func TestOnlyAscendingValuesPass(t *testing.T) {
	for _, second := range []base.Record{value("a", 0), value("b", 0), {Kind: base.KindTombstone, Key: []byte("c")}} {
		if _, err := count(encode(t, 1, value("b", targetFrameBytes), second)); !errors.Is(err, base.ErrCorrupt) {
			t.Errorf("%v gave %v", second, err)
		}
	}
}

// reseal gives a mutated stream sound checksums, and keeps its lengths, true or not.
func reseal(stream []byte) []byte {
	const id base.Identity = testIdentity
	sealed := base.StreamFile.AppendHeader(nil, base.Header{Identity: id})
	for _, frame := range frames(stream)[1:] {
		at := len(sealed)
		sealed = append(sealed, frame...)
		binary.LittleEndian.PutUint32(sealed[at+4:], id.Checksum(int64(at), frame[frameHeaderBytes:]))
		binary.LittleEndian.PutUint32(sealed[at:], id.Checksum(int64(at), sealed[at+4:at+frameHeaderBytes]))
	}
	return sealed
}

// withPreamble returns a stream of no records that starts with this frame.
func withPreamble(t testing.TB, kind frame.Kind, layout string) []byte {
	parts := frames(encode(t, testIdentity))
	parts[1] = append(make([]byte, frameHeaderBytes), formattest.Bytes(t, layout)...)
	parts[1][base.FrameBytes] = byte(kind)
	base.Identity(testIdentity).SealFrame(0, parts[1][:frameHeaderBytes], parts[1][frameHeaderBytes:])
	return reseal(bytes.Join(parts, nil))
}

const (
	settingsField    = `01 15 01 10 0108 0000000000002440 030101 040101 020101 `
	version1Settings = `0000000000002440 0000 01 01 01`
)

func TestThePreambleKeepsOnlyWhatThisReleaseKnows(t *testing.T) {
	bare := Preamble{Settings: base.DefaultSettings}
	for name, c := range map[string]struct {
		stream []byte
		want   Preamble
	}{
		"as written":       {encode(t, testIdentity), testPreamble},
		"no modes":         {withPreamble(t, preambleFrame, settingsField), bare},
		"version 1":        {withPreamble(t, version1Frame, version1Settings), bare},
		"setuid":           {withPreamble(t, preambleFrame, settingsField+`8003e80180 8103a00180`), testPreamble},
		"ignorable fields": {withPreamble(t, preambleFrame, settingsField+`820101 830101 840101`), bare},
	} {
		if r, err := NewReader(bytes.NewReader(c.stream), nil); err != nil || r.Preamble != c.want {
			t.Errorf("%s gave %+v, %v", name, r, err)
		}
	}
}

func TestWhatALaterReleaseRequiresIsRefusedByName(t *testing.T) {
	parts := frames(encode(t, testIdentity, value("a", 1)))
	parts[2][frameHeaderBytes-1] = byte(preambleFrame + 1)
	for named, stream := range map[string][]byte{
		"field 2 of the preamble": withPreamble(t, preambleFrame, settingsField+`020101`),
		"field 4 of the settings": withPreamble(t, preambleFrame, `01 03 040101`),
		"frame kind 5":            reseal(bytes.Join(parts, nil)),
	} {
		if _, err := count(stream); !errors.Is(err, base.ErrInvalid) || !strings.HasSuffix(err.Error(), named) {
			t.Errorf("%s gave %v", named, err)
		}
	}
}

func FuzzReader(f *testing.F) {
	sound := encode(f, testIdentity, value("", 0), value("a", 200), base.Record{Kind: base.KindExpiring, Key: []byte("b"), Expires: 1})
	f.Add(sound)
	boastful := slices.Clone(sound)
	binary.LittleEndian.PutUint32(boastful[base.HeaderBytes+8:], maxPayloadBytes)
	f.Add(boastful)
	f.Add(withPreamble(f, version1Frame, version1Settings))
	f.Fuzz(func(t *testing.T, stream []byte) {
		formattest.BoundAllocation(t, len(stream), 20, func() {
			_, _ = count(stream)
			if _, err := count(reseal(stream)); err != nil && !errors.Is(err, base.ErrCorrupt) && !errors.Is(err, base.ErrInvalid) {
				t.Fatal(err)
			}
		})
	})
}
