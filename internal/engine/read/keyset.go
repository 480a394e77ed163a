package read

import (
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/sstable"
)

// KeySet is the keys for which a run has a value or a tombstone. What cannot be read may have any
// key. One goroutine at a time may use it.
type KeySet struct {
	Run   *files.Run
	query sstable.Query
}

// Has reports whether key is in the set.
func (s *KeySet) Has(key []byte) bool {
	at, ok := s.Run.Find(key)
	if !ok {
		return false
	}
	s.query.SetKey(key)
	s.query.SkipBlockCache = true
	probe, err := s.Run.Files[at].Get(&s.query)
	return probe.Found || err != nil
}

// HasAny reports whether any key of a non-empty range is in the set.
func (s *KeySet) HasAny(keys base.Range) bool {
	source := NewMergeSource(s.Run)
	source.Seek(keys, false)
	records, err := source.Next()
	return len(records) > 0 || err != nil
}
