package main

import (
	"io"
	"strings"

	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/cmd/kvcli/internal/pack"
	"github.com/siftkv/sift/cmd/kvcli/internal/sheet"
)

// A recordWriter writes one format. Only an export that is whole gets closed.
type recordWriter interface {
	Write(jsonl.Record) error
	Close() error
}

func (s *session) export(c *call) error {
	path := "-"
	if len(c.args) > 0 {
		path = c.args[0]
	}
	compress := c.gzip || strings.HasSuffix(strings.ToLower(path), ".gz")
	if compress && s.isScreen(path) {
		return usagef("gzip is binary, and would garble the terminal; name a file or a pipe")
	}
	if _, err := s.store.existing(); err != nil {
		return err
	}
	var n int64
	fill := func(w io.Writer) (err error) {
		var out recordWriter = jsonl.NewWriter(w)
		if separator := c.separator(path); separator != 0 {
			out = sheet.NewWriter(w, separator)
		}
		if n, err = s.walk(c, "exporting", withValues, func(r *row) error { return out.Write(r.record()) }); err != nil {
			return err
		}
		return out.Close()
	}
	if compress {
		fill = gzipped(fill)
	}
	return s.writeOutput(c, path, fill, func() error {
		return report(s, map[string]int64{"exported": n}, func() { s.printf("exported %s\n", counted(n, "key")) })
	})
}

// gzipped compresses what fill writes.
func gzipped(fill func(io.Writer) error) func(io.Writer) error {
	return func(w io.Writer) error {
		packer := pack.NewWriter(w)
		if err := fill(packer); err != nil {
			packer.Abort()
			return err
		}
		return packer.Close()
	}
}
