package upkeep

import (
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

// giveUpHistory drops kept logs, the older half at a time, until the disk has room or none is left.
// It may spend the reserve, so a refill must follow.
func (s *space) giveUpHistory() error {
	for s.Catalog.HistoryBytes() > 0 && !s.comfortable() {
		_ = s.Reserve.Resize(min(minSlackBytes/4, s.Reserve.Bytes())) // The edit will tell.
		half := int64(len(s.Catalog.State().History)+1) / 2
		err := s.Catalog.Install(false, func(edit *manifest.Edit, _ *files.Tree) error {
			edit.Dropped = half
			return nil
		}, s.Views.SetTree)
		if err != nil {
			return unlessFull(err)
		}
		s.Logger.Warn("sift: the disk is full; dropped old history", "logs", half)
		_ = s.Dir.Sweep() // The next sweep tries again.
	}
	return nil
}
