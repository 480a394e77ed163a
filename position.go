package sift

import "github.com/siftkv/sift/internal/base"

// Position is a place in a store's history: just after one of its batches. Positions are equal only
// if they name the same batch, and stay good across restarts and in checkpoints. The zero Position
// is before a store's first write.
type Position struct{ at base.Position }

// String returns the text that [Position.MarshalText] does.
func (p Position) String() string { return p.at.String() }

// MarshalText returns a short text that needs no escaping in a URL, a header or a file name.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText is the inverse of MarshalText. Any other text is [ErrInvalid].
func (p *Position) UnmarshalText(text []byte) error {
	at, err := base.ParsePosition(string(text))
	if err == nil {
		p.at = at
	}
	return err
}

// Position returns the position of the last change that the snapshot holds.
func (s *Snapshot) Position() Position { return s.position }
