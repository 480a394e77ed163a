package sift

import (
	"time"

	"github.com/siftkv/sift/internal/engine/read"
)

// Cursor moves over a range as it was when the cursor was made, and allocates nothing as it
// goes. It belongs to one goroutine and must be closed.
//
// Each move reports whether the cursor is at an entry. After false, check Err. A move fetches
// the value, however large; [DB.List] walks keys alone.
type Cursor struct {
	at     read.Cursor
	prefix prefix
}

// NewCursor returns a cursor over keys. Its first Next is First, and its first Prev is Last.
func (r reader) NewCursor(keys Range) (*Cursor, error) {
	c := &Cursor{prefix: r.prefix}
	if err := r.view.Open(&c.at, r.prefix.span(keys)); err != nil {
		return nil, err
	}
	return c, nil
}

// First moves to the first entry.
func (c *Cursor) First() bool { return c.at.First() && c.at.Fetch() }

// Last moves to the last entry.
func (c *Cursor) Last() bool { return c.at.Last() && c.at.Fetch() }

// Seek moves to the first entry at or after key.
func (c *Cursor) Seek(key []byte) bool { return c.at.Seek(c.prefix.key(key)) && c.at.Fetch() }

// Next moves forward. After Prev has run off the start, it gives the first entry.
func (c *Cursor) Next() bool { return c.at.Step(false) && c.at.Fetch() }

// Prev moves back. After Next or Seek has run off the end, it gives the last entry.
func (c *Cursor) Prev() bool { return c.at.Step(true) && c.at.Fetch() }

// Valid reports whether the cursor is at an entry, as its last move did. It is false before the
// first move, and once the cursor or the store is closed.
func (c *Cursor) Valid() bool { return c.at.Err() == nil && c.at.Record != nil }

// Key returns the current key, or nil. It is lent until the next move.
func (c *Cursor) Key() []byte {
	whole := c.at.Key()
	return whole[min(len(c.prefix), len(whole)):]
}

// Value returns the current value, or nil. It is lent until the next move.
func (c *Cursor) Value() []byte { return c.at.Value() }

// Expires returns when the current entry expires, or the zero time.
func (c *Cursor) Expires() time.Time {
	if c.at.Record == nil {
		return time.Time{}
	}
	return c.at.Record.Expires.Std()
}

// Err returns the error that stopped the cursor, if any.
func (c *Cursor) Err() error { return c.at.Err() }

// Close releases the cursor and returns Err.
func (c *Cursor) Close() error { return c.at.Close() }
