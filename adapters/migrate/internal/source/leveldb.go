package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/syndtr/goleveldb/leveldb"
	"github.com/syndtr/goleveldb/leveldb/comparer"
	"github.com/syndtr/goleveldb/leveldb/journal"
	"github.com/syndtr/goleveldb/leveldb/opt"

	"github.com/siftkv/sift"
)

var levelEngine = engine{"goleveldb", openLevel}

func openLevel(_ context.Context, s *Store, shadow string) (Walk, io.Closer, error) {
	linked, err := s.shade(shadow, "", func(file fs.FileInfo) bool { return !matches("LOG*", file.Name()) })
	if err != nil {
		return nil, nil, err
	}
	var notes []string
	for _, file := range linked {
		if name := file.Name(); matches("*.log", name) || matches("MANIFEST-*", name) {
			if torn, err := checkJournal(s.path(name)); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", name, err)
			} else if torn {
				notes = append(notes, "left out an unfinished write at the end of "+name+", as goleveldb would")
			}
		}
	}
	order := &watchedOrder{Comparer: comparer.DefaultComparer}
	db, err := leveldb.OpenFile(shadow, &opt.Options{ReadOnly: true, DisableBlockCache: true, Comparer: order})
	if err != nil {
		if _, rest, found := strings.Cut(err.Error(), "mismatch: want '"+bytewise+"', got '"); found {
			name, _, _ := strings.Cut(rest, "'")
			err = errComparer(name)
		}
		return nil, nil, err
	}
	return func(visit func(sift.Entry) error) (_ []string, err error) {
		it := db.NewIterator(nil, nil)
		defer it.Release()
		for err == nil && it.Next() {
			order.current = it.Key()
			err = cmp.Or(order.err, visit(sift.Entry{Key: it.Key(), Value: it.Value()}))
		}
		return notes, cmp.Or(err, it.Error(), order.err)
	}, db, nil
}

// watchedOrder notices a store whose comparer only had the default's name. An iterator compares each key
// with its own copy of the last, and would skip a lesser one as if it were an old version.
type watchedOrder struct {
	comparer.Comparer
	current []byte // that copy
	err     error
}

func (o *watchedOrder) Compare(a, b []byte) int {
	order := bytes.Compare(a, b)
	if order < 0 && len(o.current) > 0 && &b[0] == &o.current[0] && o.err == nil {
		o.err = OutOfOrder(a, b)
	}
	return order
}

// firstDrop keeps the first thing that a journal's reader has skipped.
type firstDrop struct{ error }

func (d *firstDrop) Drop(err error) { d.error = cmp.Or(d.error, err) }

// checkJournal tells a log that a crash cut short from a damaged one. goleveldb skips both in silence.
func checkJournal(path string) (torn bool, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	var drop firstDrop
	for records := journal.NewReader(file, &drop, false, true); ; {
		record, err := records.Next()
		if err == nil {
			_, err = io.Copy(io.Discard, record)
		}
		switch {
		case drop.error != nil && (err == nil || strings.Contains(drop.Error(), "checksum mismatch")):
			return false, fmt.Errorf("%w; to do without what is damaged, open a copy with goleveldb and migrate that", drop.error)
		case errors.Is(err, io.EOF):
			return drop.error != nil, nil
		case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
			return false, err
		}
	}
}
