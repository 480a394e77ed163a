package compatibility

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// laterHeader is what a later release might put in a header. Packages manifest, sstable and
// stream test what it might put after one.
type laterHeader struct {
	version, flags uint16
	named          string // in the error
}

var laterHeaders = map[string]laterHeader{
	"next version":  {base.FormatVersion + 1, 0, fmt.Sprint("format version ", base.FormatVersion+1)},
	"a low flag":    {base.FormatVersion, 2, "header flags 0x2"},
	"ingested runs": {base.FormatVersion, 8, "header flags 0x8"},
}

// on returns a file or stream with this header, and this footer if it is a table.
func (h laterHeader) on(data []byte) []byte {
	data = bytes.Clone(data)
	for _, header := range [][]byte{data, data[len(data)-base.HeaderBytes:]} {
		if bytes.HasPrefix(header, []byte("sift")) {
			binary.LittleEndian.PutUint16(header[8:], h.version)
			binary.LittleEndian.PutUint16(header[10:], h.flags)
			binary.LittleEndian.PutUint32(header[28:], crc32.Checksum(header[:28], crc32.MakeTable(crc32.Castagnoli)))
		}
	}
	return data
}

func (h laterHeader) wantRefusal(t *testing.T, file string, err error) {
	t.Helper()
	if !errors.Is(err, sift.ErrInvalid) || errors.Is(err, sift.ErrCorrupt) ||
		!strings.Contains(err.Error(), file) || !strings.Contains(err.Error(), h.named) {
		t.Errorf("%s gave %v", file, err)
	}
}

func TestALaterReleasesFileIsRefusedByNameAndLeftAlone(t *testing.T) {
	_, source := mixedStore(t)
	files := readFiles(t, source)
	names := slices.Sorted(maps.Keys(files))
	for feature, header := range laterHeaders {
		for _, extension := range []string{".manifest", ".log", ".sst"} {
			t.Run(feature+extension, func(t *testing.T) {
				dir, name := newPath(t), names[slices.IndexFunc(names, func(name string) bool { return filepath.Ext(name) == extension })]
				ok(t, os.CopyFS(dir, os.DirFS(source)))
				ok(t, os.WriteFile(filepath.Join(dir, name), header.on(files[name]), 0o644))
				before := readFiles(t, dir)
				delete(before, vfs.LockName)

				_, err := sift.Repair(t.Context(), dir, newPath(t))
				header.wantRefusal(t, name, err)
				// A table is not read until it is needed.
				db, err := sift.Open(dir, sift.Options{ReadOnly: extension == ".sst"})
				if err == nil {
					err = errors.Join(db.Verify(t.Context()), db.Close())
				}
				header.wantRefusal(t, name, err)
				after := readFiles(t, dir)
				if delete(after, vfs.LockName); !maps.EqualFunc(before, after, bytes.Equal) {
					t.Error("the store has changed")
				}
			})
		}
	}
}

func TestALaterReleasesStreamIsRefusedByName(t *testing.T) {
	stream, err := os.ReadFile(streams[0].path())
	ok(t, err)
	for _, header := range laterHeaders {
		header.wantRefusal(t, "snapshot stream", sift.Restore(t.Context(), newPath(t), bytes.NewReader(header.on(stream))))
	}
}
