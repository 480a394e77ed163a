package engine

import (
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/internal/engine/read"
)

// Snapshot returns a reader of the store as it is now, with the summary that names its commits.
func (s *Store) Snapshot() (*read.Reader, manifest.Summary, error) {
	r, err := s.Views.Snapshot()
	return r, s.Opened, err
}
