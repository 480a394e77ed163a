package main

import (
	"os"
	"path/filepath"

	"github.com/siftkv/sift/cmd/kvcli/internal/inspect"
)

func (s *session) inspect(c *call) error {
	path := c.args[0]
	if filepath.Base(path) == path {
		if _, err := os.Stat(filepath.Join(s.store.dir, path)); err == nil {
			path = filepath.Join(s.store.dir, path)
		}
	}
	// The data keys of a table or log are in the store beside it. A manifest has its own.
	keys, locked := unlock(filepath.Dir(path), s.store.options.Key)
	if keys != nil && locked != nil && filepath.Ext(path) != ".manifest" {
		return locked
	}
	inspector := inspect.Inspector{Keys: keys, Entries: c.entries, Check: c.ctx.Err, Emit: func(item inspect.Item) error {
		if s.json {
			return s.write(item.JSON())
		}
		_, err := s.out.WriteString(item.String() + "\n")
		return err
	}}
	return s.await("reading", func() error { return inspector.File(path) })
}
