package catalog

import (
	"bytes"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

// VerifyManifest rereads the manifest being written, if any. Unlike a later Open, it knows
// what the last edit was, so it can tell a damaged one from a torn one.
func (c *Catalog) VerifyManifest() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writer == nil || c.Err() != nil {
		return nil
	}
	stored, _, err := manifest.Read(c.FS, c.writer.Path)
	if err != nil {
		return err
	}
	encode := func(s manifest.State) []byte {
		s.NextFile = 0 // A new manifest takes a number after the edit that starts it.
		return (&manifest.Edit{Summary: s.Summary, Change: compaction.Change{Added: s.Tables}}).Encode()
	}
	if !bytes.Equal(encode(stored), encode(c.state)) {
		return base.Corrupt(c.writer.Path, 0, "the last edit is missing or damaged")
	}
	return nil
}
