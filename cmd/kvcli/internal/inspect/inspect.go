// Package inspect decodes one file of a store, with no help from the others.
package inspect

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
)

// An Inspector turns files into items.
type Inspector struct {
	Entries bool // list each key and value too
	Keys    *base.Keys
	// Emit receives the items in order. Its error ends the inspection.
	Emit func(Item) error
	// Check is called between steps that emit nothing. Its error does the same.
	Check func() error

	err      error         // from Emit or Check
	settings base.Settings // the last emitted
}

// File describes a table, log, value file or manifest. Damage is returned as an error after all
// that could be read has been emitted.
func (in *Inspector) File(path string) error {
	dir, err := vfs.OS.OpenDir(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := dir.Open(filepath.Base(path))
	if err != nil {
		return err
	}
	defer file.Close()
	kind, err := in.kindOf(file, path)
	if err != nil {
		return err
	}
	switch kind {
	case base.TableFile:
		err = in.table(file, path)
	case base.ValueFile:
		err = in.values(file, path)
	default:
		err = in.log(kind, file, path)
	}
	if in.err != nil {
		return in.err
	}
	return err
}

// kindOf trusts the header, and the name only if the header is damaged.
func (in *Inspector) kindOf(file vfs.Reader, path string) (base.FileKind, error) {
	header := make([]byte, min(file.Size(), base.HeaderBytes))
	if n, err := file.ReadAt(header, 0); n < len(header) {
		return "", err
	}
	var named base.FileKind
	for _, kind := range []base.FileKind{base.TableFile, base.LogFile, base.ValueFile, base.ManifestFile} {
		if parsed, err := kind.ParseHeader(path, header); err == nil {
			return kind, in.Keys.Check(path, parsed)
		} else if errors.Is(err, base.ErrInvalid) {
			return kind, err
		}
		if strings.TrimPrefix(filepath.Ext(path), ".") == string(kind) {
			named = kind
		}
	}
	if named == "" {
		return "", fmt.Errorf("%s is not a table, value file, log or manifest", path)
	}
	return named, nil
}

func (in *Inspector) emit(depth int, itemType string, fields ...field) {
	if in.going() {
		in.err = in.Emit(Item{itemType, depth, fields})
	}
}

func (in *Inspector) going() bool {
	if in.err == nil {
		in.err = in.Check()
	}
	return in.err == nil
}

func (in *Inspector) entry(depth int, r base.Record) {
	if !in.Entries {
		return
	}
	put := []field{text("key", r.Key), text("value", r.Value)}
	if h := r.Handle(); r.Large {
		put = append(put[:1], number("value_bytes", h.Bytes), number("in_file", h.File), number("offset", h.Offset), number("stored_bytes", h.StoredBytes))
	}
	switch r.Kind {
	case base.KindValue:
		in.emit(depth, "put", put...)
	case base.KindExpiring:
		in.emit(depth, "put", append(put, moment("expires", r.Expires))...)
	case base.KindTombstone:
		in.emit(depth, "del", text("key", r.Key))
	case base.KindRangeDelete:
		in.emit(depth, "delrange", text("from", r.Key), text("to", r.Value))
	}
}
