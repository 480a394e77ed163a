package main

import (
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/siftkv/sift"
)

func TestMain(m *testing.M) {
	becomeChildIfAsked()
	os.Exit(m.Run())
}

func TestKillsLoseNothingAndHistoriesAreLinearizable(t *testing.T) {
	s := newSupervisor(t.TempDir(), 1, 0.5)
	for s.totals.kills < 8 || min(s.totals.transfers, s.totals.batches, s.totals.linearized) < 100 {
		if err := s.round(); err != nil {
			t.Fatal(err)
		}
		if s.rounds > roundsPerStore {
			t.Fatalf("the children do too little: %v", s.totals)
		}
	}
	t.Log(s.totals)
}

func TestCheckerRejectsWrongHistories(t *testing.T) {
	announced := access{ID: 1, Write: true, Mask: 0b011, Values: registerValues{7, 7}}
	written := announced
	written.Call, written.Return = 2, 5
	read := func(at int64, values registerValues) access {
		return access{ID: at, Mask: allRegisters, Values: values, Call: at, Return: at + 1}
	}
	add := func(at int64, sum int) access {
		return access{ID: at, Write: true, Adds: true, Mask: 1, Values: registerValues{1}, Sums: registerValues{sum}, Call: at, Return: at + 5}
	}
	var empty registerValues
	for name, test := range map[string]struct {
		history []access
		final   registerValues
		want    error
	}{
		"a read during the write":       {[]access{announced, read(3, empty), written}, written.Values, nil},
		"an interrupted write survives": {[]access{announced}, written.Values, nil},
		"an interrupted write is lost":  {[]access{announced}, empty, nil},
		"two additions":                 {[]access{add(1, 2), add(2, 1)}, registerValues{2}, nil},
		"a sum is given twice":          {[]access{add(1, 1), add(2, 1)}, registerValues{2}, errNotLinearizable},
		"a stale read":                  {[]access{announced, written, read(6, empty)}, written.Values, errNotLinearizable},
		"half a batch":                  {[]access{announced, read(3, registerValues{7}), written}, written.Values, errNotLinearizable},
		"an acknowledged write is lost": {[]access{announced, written}, empty, errNotLinearizable},
		"a write is read and then lost": {[]access{announced, read(3, written.Values)}, empty, errNotLinearizable},
	} {
		if _, err := checkLinearizable(empty, test.history, test.final); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", name, err, test.want)
		}
	}
}

func TestAuditNoticesEachKindOfDamage(t *testing.T) {
	for name, damage := range map[string]func(*sift.DB) error{
		"money appears":   func(db *sift.DB) error { return db.Put(accountKey(0), []byte("101")) },
		"a line is lost":  func(db *sift.DB) error { return db.Delete(lineKey(0, 50)) },
		"a line returns":  func(db *sift.DB) error { return db.Put(lineKey(0, 1), valueFor(lineKey(0, 1))) },
		"a value changes": func(db *sift.DB) error { return db.Put(lineKey(0, 50), nil) },
		"half a batch":    func(db *sift.DB) error { return db.Delete(lineKey(0, ledgerLines+10)) },
	} {
		db, err := sift.Open("", sift.Options{InMemory: true})
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		w := &worker{db, rand.New(rand.NewPCG(1, 1)), json.NewEncoder(io.Discard)}
		for range ledgerLines + 10 {
			err = errors.Join(err, w.extendLedger(0))
		}
		if err := errors.Join(err, w.audit(), damage(db)); err != nil {
			t.Fatal(err)
		}
		if w.audit() == nil {
			t.Errorf("%s: the audit passed", name)
		}
	}
}
