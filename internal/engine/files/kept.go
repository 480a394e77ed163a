package files

import (
	"errors"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// blockBytes is the least that a kept log takes of a disk.
const blockBytes = 4 << 10

// OpenTail opens a log that a manifest names. The caller must close the tail.
func OpenTail(dir vfs.Dir, keys *base.Keys, log manifest.Log) (*wal.Tail, error) {
	path := PathOf(dir, base.LogFile, log.File)
	file, err := dir.Open(base.LogFile.Name(log.File))
	if err != nil {
		return nil, missing(path, err)
	}
	tail, err := wal.NewTail(path, file, keys)
	if err == nil && tail.Identity != log.Identity {
		err = base.Corrupt(path, 0, "not the log that the manifest names")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return tail, nil
}

// keepLogs adds to the history the logs that an edit retires, which must be durable. It returns
// the logs that are of no use once the edit is.
func (c *Catalog) keepLogs(edit *manifest.Edit) (obsolete []manifest.Log, err error) {
	for _, log := range c.state.Logs {
		if !c.dir.KeepsLogs || slices.Contains(edit.Logs, log) {
			continue
		}
		kept, timed, err := c.describe(log)
		if err != nil && !errors.Is(err, base.ErrCorrupt) {
			return nil, err
		}
		// The data is safe in tables, so a log that is unfit to keep costs only the history.
		if err != nil || c.manifest.rescuing || kept.First != 0 && !timed {
			edit.Dropped = manifest.DropAll
		}
		if kept.First == 0 {
			obsolete = append(obsolete, log)
		} else {
			edit.Kept = append(edit.Kept, kept)
		}
	}
	for _, kept := range edit.Trim(c.state.History) {
		obsolete = append(obsolete, kept.Log)
	}
	return obsolete, nil
}

func (c *Catalog) describe(log manifest.Log) (kept manifest.KeptLog, timed bool, err error) {
	tail, err := OpenTail(c.dir, c.dir.Keys, log)
	if err != nil {
		return kept, false, err
	}
	defer tail.Close()
	kept = manifest.KeptLog{Log: log, Bytes: max(tail.Size(), blockBytes), DataKey: tail.Cipher.DataKey()}
	kept.First, err = tail.First(c.state.Flushed + 1)
	return kept, tail.Timed, err
}
