package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/adapters/migrate/internal/source"
)

// migration is a parsed command line.
type migration struct {
	from, to string
	options  source.Options
	key      []byte
	progress io.Writer
}

// run returns the lines that tell the user what was done.
func (m *migration) run(ctx context.Context) (report []string, err error) {
	old, err := source.Find(m.from, m.options)
	if err != nil {
		return nil, err
	}
	defer old.Close()
	draft, err := newDraft(m.to, old)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, draft.close()) }()

	meter := newMeter(m.progress, "opening the "+old.Engine()+" store")
	defer meter.stop()
	err = old.Read(ctx, draft.scratch, func(walk source.Walk) error {
		meter.begin("copying", 0)
		notes, err := m.copy(ctx, meter.watch(ctx, walk), draft.store)
		if err == nil {
			err = draft.setAccess()
		}
		if err != nil {
			return err
		}
		form := "not encrypted"
		if m.key != nil {
			form = "encrypted"
		}
		report = append([]string{fmt.Sprintf("copied %v from %s to %s, %s, and compared every entry", meter.done, old.Engine(), m.to, form)}, notes...)

		// Open it anew, so that what is compared comes from its files.
		db, err := sift.Open(draft.store, sift.Options{ReadOnly: true, NoCache: true, Key: m.key})
		if err != nil {
			return err
		}
		defer db.Close()
		meter.begin("comparing", meter.done.bytes)
		if err := compare(meter.watch(ctx, walk), db); err != nil {
			return err
		}
		return draft.publish(ctx, db)
	})
	return report, err
}

// copy makes a closed store in dir.
func (m *migration) copy(ctx context.Context, walk source.Walk, dir string) (notes []string, err error) {
	db, err := sift.Open(dir, sift.Options{NoCache: true, Key: m.key})
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, db.Close()) }()
	stopped := errors.New("stopped")
	err = db.Ingest(ctx, func(yield func(sift.Entry, error) bool) {
		var previous []byte
		var err error
		notes, err = walk(func(e sift.Entry) error {
			if err := check(e, previous); err != nil {
				return err
			} else if !yield(e, nil) {
				return stopped
			}
			if previous = append(previous[:0], e.Key...); previous == nil {
				previous = []byte{}
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(sift.Entry{}, err)
		}
	})
	return notes, err
}

// check refuses what sift cannot hold. Keys that rise cannot replace one another. previous is nil at first.
func check(e sift.Entry, previous []byte) error {
	switch {
	case len(e.Key) > sift.MaxKeyBytes:
		return fmt.Errorf("the key %.100q has %d bytes, and sift's limit is %d", e.Key, len(e.Key), sift.MaxKeyBytes)
	case len(e.Value) > sift.MaxValueBytes:
		return fmt.Errorf("the value of %.100q has %d bytes, and sift's limit is %d", e.Key, len(e.Value), sift.MaxValueBytes)
	case previous != nil && bytes.Compare(previous, e.Key) >= 0:
		return source.OutOfOrder(e.Key, previous)
	}
	return nil
}

// compare returns the first difference between the stores. An entry may expire between the two reads of it.
func compare(walk source.Walk, db *sift.DB) error {
	c, err := db.NewCursor(sift.Range{})
	if err != nil {
		return err
	}
	defer c.Close()
	differs := func(key []byte, how string) error {
		return cmp.Or(c.Err(), fmt.Errorf("the copy differs from the source: %.100q %s", key, how))
	}
	expired := func(at time.Time) bool { return !at.IsZero() && !at.After(time.Now()) }
	const extra = "is only in the copy"

	c.First()
	_, err = walk(func(e sift.Entry) error {
		for ; c.Valid() && bytes.Compare(c.Key(), e.Key) < 0; c.Next() {
			if !expired(c.Expires()) {
				return differs(c.Key(), extra)
			}
		}
		switch {
		case !c.Valid() || !bytes.Equal(c.Key(), e.Key):
			if expired(e.Expires) {
				return nil
			}
			return differs(e.Key, "is missing")
		case !bytes.Equal(c.Value(), e.Value):
			return differs(e.Key, "has another value")
		case !c.Expires().Equal(e.Expires):
			return differs(e.Key, "has another expiry")
		}
		c.Next()
		return nil
	})
	for ; err == nil && c.Valid(); c.Next() {
		if !expired(c.Expires()) {
			return differs(c.Key(), extra)
		}
	}
	return cmp.Or(err, c.Err())
}
