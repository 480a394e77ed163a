package inspect

import (
	"bytes"
	"math"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/sstable"
)

func (in *Inspector) table(file vfs.Reader, path string) error {
	table, err := sstable.Open(file, path, in.Keys)
	if err != nil {
		return err
	}
	props, err := table.Properties()
	if err != nil {
		return err
	}
	deletes, err := table.RangeDeletes()
	if err != nil {
		return err
	}
	in.emit(0, "table", number("bytes", file.Size()), number("newest_commit", props.Commit))
	in.emit(1, "format", formatFields(props.Format)...)
	in.emit(1, "filter", number("keys", props.FilterKeys), number("bytes", props.FilterBlockBytes))
	in.emit(1, "contents", number("keys", props.Keys), number("tombstones", props.Tombstones),
		number("range_deletes", props.RangeDeletes), number("raw_bytes", props.RawBytes))
	for file, bytes := range props.References.All() {
		in.emit(1, "refers", number("file", file), number("bytes", bytes))
	}
	if props.ExpiringKeys > 0 {
		in.emit(1, "expiring", number("keys", props.ExpiringKeys),
			moment("first", props.Expiries[0]), moment("last", props.Expiries[len(props.Expiries)-1]))
	}
	for _, r := range deletes {
		in.entry(2, base.RangeDelete(r))
	}
	return in.dataBlocks(table)
}

func (in *Inspector) dataBlocks(table *sstable.Reader) error {
	var blocks sstable.Iter
	var first, last []byte
	blocks.Seek(table, base.Range{}, false)
	for in.going() {
		records, err := blocks.Next()
		if err != nil {
			return err
		} else if len(records) == 0 {
			break
		}
		if blocks.BlocksRead == 1 {
			first = bytes.Clone(records[0].Key)
		}
		last = append(last[:0], records[len(records)-1].Key...)
		for _, r := range records {
			in.entry(2, r)
		}
	}
	if blocks.BlocksRead > 0 {
		in.emit(1, "data", number("blocks", blocks.BlocksRead), text("first", first), text("last", last))
	}
	return nil
}

func formatFields(f base.TableFormat) []field {
	compression := sift.NoCompression
	if f.Snappy {
		compression = sift.Snappy
	}
	return []field{
		text("filter", sift.FilterKind(f.Filter).String()), number("bits_per_key", math.Round(100*f.BitsPerKey)/100),
		number("prefix_bytes", f.PrefixBytes), text("compression", compression.String()),
	}
}
