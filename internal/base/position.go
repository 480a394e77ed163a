package base

import (
	"fmt"
	"strconv"
	"strings"
)

// Position names a commit. The number alone would not, since a power cut or a restore brings numbers
// back into use. The zero Position is before a store's first commit.
type Position struct {
	Lineage Identity // drawn by the Open whose writer made the commit
	Commit  Commit
}

// String returns the text that ParsePosition reads.
func (p Position) String() string {
	if p.Commit == 0 {
		return "0"
	}
	return fmt.Sprintf("%016x-%d", uint64(p.Lineage), p.Commit)
}

// ParsePosition accepts only what String returns.
func ParsePosition(text string) (Position, error) {
	left, right, _ := strings.Cut(text, "-")
	lineage, _ := strconv.ParseUint(left, 16, 64) // The comparison below finds every error.
	commit, _ := strconv.ParseUint(right, 10, 63)
	p := Position{Identity(lineage), Commit(commit)}
	if p.String() != text {
		return Position{}, fmt.Errorf("%w: %.64q is not a position", ErrInvalid, text)
	}
	return p, nil
}

// Fields lists the fields on disk.
func (p *Position) Fields(f *Fields) {
	IntField(f, 1, &p.Lineage)
	IntField(f, 2, &p.Commit)
}
