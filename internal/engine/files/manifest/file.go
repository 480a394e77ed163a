package manifest

import (
	"errors"
	"path/filepath"

	"github.com/siftkv/sift/compaction"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/wal"
)

// Read replays a manifest. It returns false, with the reason as the error, if not even
// the first edit is whole and nothing shows that it ever was.
func Read(fs vfs.FS, path string) (state State, started bool, err error) {
	file, err := wal.Load(fs, base.ManifestFile, path)
	if err != nil {
		return state, !errors.Is(err, base.ErrCorrupt), err
	}
	var refusal error
	last, err := wal.Replay([]*wal.File{file}, 0, func(r wal.Record) (ok bool) {
		var edit *Edit
		if edit, refusal = DecodeEdit(r.Payload); refusal == nil {
			state, ok = state.Apply(edit)
		}
		return ok
	})
	if errors.As(refusal, new(base.Unknown)) {
		return state, true, base.Locate(path, 0, refusal)
	}
	if last == 0 && err == nil {
		return state, false, base.Corrupt(path, base.HeaderBytes, "the first record is missing or damaged")
	}
	return state, true, err
}

// Writer appends edits to a manifest. After an error it must not be used again.
type Writer struct {
	Path      string
	log       *wal.Writer
	edits     base.Commit
	firstSize int64
}

// Create writes a state as a new manifest, which supersedes those with lower numbers.
// The state's files and their names must be durable already. After an error the
// manifest may exist, and may even be in force.
func Create(fs vfs.FS, dir string, num base.FileNum, state State) (*Writer, error) {
	path := filepath.Join(dir, base.ManifestFile.Name(num))
	log, err := wal.Create(fs, base.ManifestFile, path)
	if err != nil {
		return nil, err
	}
	w := &Writer{Path: path, log: log}
	if err = w.Append(&Edit{Summary: state.Summary, Change: compaction.Change{Added: state.Tables}}); err == nil {
		// Or a power cut could bring back an older manifest, whose files are about to go.
		err = fs.SyncDir(dir)
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	w.firstSize = log.Size()
	return w, nil
}

// Append makes an edit durable.
func (w *Writer) Append(e *Edit) error {
	w.edits++
	if err := w.log.Add(wal.Record{Number: w.edits, Synced: w.edits - 1, Payload: e.Encode()}); err != nil {
		return err
	}
	return w.log.Sync()
}

// Outgrown reports whether a new manifest would be much quicker to read than this one.
func (w *Writer) Outgrown() bool { return w.log.Size() > 3*w.firstSize+128<<10 }

// Close closes the file.
func (w *Writer) Close() error { return w.log.Close() }
