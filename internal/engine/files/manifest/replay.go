package manifest

import (
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/wal"
)

// Replay returns the state after a manifest's last whole edit. It returns false, with the
// reason as the error, if not even the first is whole and nothing shows that it ever was.
func Replay(file *wal.File) (state State, started bool, err error) {
	end, err := wal.Replay([]*wal.File{file}, 0, func(r wal.Record) bool {
		edit, ok := DecodeEdit(r.Payload)
		if ok {
			state, ok = state.Apply(edit)
		}
		return ok
	})
	if end.Last == 0 && err == nil {
		return state, false, base.Corrupt(file.Path, base.HeaderBytes, "the first record is missing or damaged")
	}
	return state, true, err
}
