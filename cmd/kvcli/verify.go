package main

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/cmd/kvcli/internal/damage"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
)

func (s *session) verify(c *call) error {
	db, err := s.store.existing()
	if err == nil {
		err = s.await("verifying", func() error { return db.Verify(c.ctx) })
	}
	if errors.As(err, new(*sift.CorruptError)) {
		return s.listDamage(c, err)
	} else if err != nil {
		return err
	}
	if dropped := db.Stats().Recovery.DroppedBytes; dropped > 0 {
		return s.summarize("the rest is sound", db, dropped)
	}
	return s.summarize("no damage", db, 0)
}

// listDamage goes on from the first damage, at which Open and Verify stop.
func (s *session) listDamage(c *call, first error) error {
	var list damage.List
	if err := s.await("looking for more damage", func() error {
		return errors.Join(list.Search(c.ctx, s.store.dir, s.store.options.Key), list.Add(first))
	}); err != nil {
		first = fmt.Errorf("%w; the search for more ended early: %w", first, err)
	}
	for _, found := range list {
		result := struct {
			File   string `json:"damaged"`
			Offset int64  `json:"offset"`
			Reason string `json:"reason"`
		}{filepath.Base(found.File), found.Offset, found.Reason}
		if err := report(s, result, func() {
			s.printf("%s %s at offset %d: %s\n", red("damaged:"), brief([]byte(result.File)), result.Offset, words.Sanitize(result.Reason))
		}); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s, including: %w", counted(len(list), "damaged file"), first)
}
