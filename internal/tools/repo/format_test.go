package repo

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/formattest"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/tools/frame"
	"github.com/siftkv/sift/sstable"
)

func encoded(t testing.TB, write func(io.Writer) error) []byte {
	var b bytes.Buffer
	ok(t, write(&b))
	return b.Bytes()
}

var (
	sampleEntry    = entry{chunk, 1, 2, 3, 4, 5, 6, 7, base.Position{Lineage: 8, Commit: 9}, base.Position{Lineage: 10, Commit: 11}}
	sampleChange   = change{7, 0x1122, (&base.Record{Kind: base.KindValue, Key: []byte("k"), Value: []byte("v")}).Append(nil, 0)}
	sampleMetadata = metadata{"p", []string{"f", "g"}, []string{"t"}, 300, 2}
)

func sampleObject(t testing.TB, keys *base.Keys, compress bool) []byte {
	r := Repo{Storage: &Dir{FS: vfs.NewMem(), Path: "/"}}
	_, err := r.putObject(t.Context(), "name", content{sampleMetadata, keys, compress, sampleChange.write})
	ok(t, err)
	return []byte(objectsIn(t, r.Storage)["name"])
}

func TestLayout(t *testing.T) {
	if got := sampleEntry.name() + " " + (fileObject{1, 2}).name(); got != "chunk_0000000000000001_2_3_4_5_6_7_8_9_a_b file_0000000000000001_0000000000000002" {
		t.Error("the names have changed:", got)
	}
	formattest.Golden(t, sampleObject(t, nil, false), `
		736966746261636b 0200 0000 82a3537ff0dbce7e 0000000000000000 dc873f11 # header
		f24a4e95 23ea9c23 19000000 01 # metadata frame
		010170 0203010166 0203010167 0303010174 04022c01 050102 # previous, two files, a tail, sizes
		0da69529 a3d419a6 19000000 02 # data frame
		0700000000000000 2211000000000000 05000000 0101016b76 # a change: commit, time, length, batch
		bcff7f7c 1e789d01 00000000 04 # end frame`)
}

func wantRefusal(t *testing.T, err error) {
	if err != nil && !errors.Is(err, base.ErrCorrupt) && !errors.Is(err, base.ErrInvalid) && !errors.Is(err, base.ErrKey) {
		t.Fatal(err)
	}
}

// reseal mends the checksums of a plain object's frames, so that the fuzzer gets past them.
func reseal(data []byte) []byte {
	data, id := bytes.Clone(data), identityOf("name")
	for at := int64(base.HeaderBytes); at+frame.HeaderBytes <= int64(len(data)); {
		header, rest := data[at:][:frame.HeaderBytes], data[at+frame.HeaderBytes:]
		length, _ := id.CheckFrame(at, header)
		length = min(length, int64(len(rest)))
		id.SealFrame(at, header, rest[:length])
		at += frame.HeaderBytes + length
	}
	return data
}

func FuzzObject(f *testing.F) {
	keys, err := base.NewKeys(make([]byte, base.KeyBytes))
	ok(f, err)
	f.Add(sampleObject(f, nil, true), false)
	f.Add(sampleObject(f, keys.Clone(), true), true)
	f.Fuzz(func(t *testing.T, data []byte, encrypted bool) {
		keys := keys.Clone()
		if !encrypted {
			data, keys = reseal(data), nil
		}
		formattest.BoundAllocation(t, len(data), 200, func() {
			o, err := openObject("name", bytes.NewReader(data))
			if err == nil {
				err = o.Unlock(keys)
			}
			if err == nil {
				_, err = io.Copy(io.Discard, o)
			}
			if wantRefusal(t, err); err == nil && encrypted && !slices.Equal(o.needs(), sampleMetadata.needs()) {
				t.Fatal("an altered metadata passed")
			}
		})
	})
}

func FuzzChanges(f *testing.F) {
	f.Add(bytes.Repeat(encoded(f, sampleChange.write), 2))
	f.Add(bytes.Repeat([]byte{0xff}, changeHeaderBytes))
	f.Fuzz(func(t *testing.T, data []byte) {
		formattest.BoundAllocation(t, len(data), 50, func() {
			var again bytes.Buffer
			err := decodeChanges(bytes.NewReader(data), func(c change) error { return c.write(&again) })
			if err == nil && !bytes.Equal(again.Bytes(), data) || err != nil && !errors.Is(err, base.ErrMalformed) {
				t.Fatalf("%v, and %x was read", err, &again)
			}
		})
	})
}

func FuzzCatalogue(f *testing.F) {
	table := &compaction.Table{Run: 1, File: 2, Identity: 3, FileBytes: 100, Props: sstable.Properties{Format: base.DefaultSettings.TableFormat}}
	sample := catalogue{manifest.State{Summary: manifest.Summary{Settings: base.DefaultSettings}, Tables: []*compaction.Table{table}}, files.Access{}}
	sample.access.Dir.Mode, sample.access.File.Mode = 0o750, 0o4640
	f.Add(encoded(f, sample.write))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := decodeCatalogue(data)
		if err != nil {
			return
		}
		again, err := decodeCatalogue(encoded(t, c.write))
		if ok(t, err); !bytes.Equal(encoded(t, again.write), encoded(t, c.write)) || c.access.File.Mode > 0o777 || c.access.Dir.Mode > 0o777 {
			t.Fatalf("%+v became %+v", c, again)
		}
	})
}

func FuzzNames(f *testing.F) {
	f.Add(sampleEntry.name())
	f.Add(fileObject{1, 2}.name())
	f.Add("point_1_2")
	f.Fuzz(func(t *testing.T, name string) {
		e, isEntry := parseEntry(name)
		file, isFile := parseFile(name)
		if isEntry && e.name() != name || isFile && file.name() != name || (isEntry || isFile) && fileName(name) != name {
			t.Fatalf("%q was read as %v or %v", name, e, file)
		}
	})
}
