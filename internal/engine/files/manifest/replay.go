package manifest

import (
	"errors"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/wal"
)

// Replay returns the state after a manifest's last whole edit. It returns false, with the
// reason as the error, if not even the first is whole and nothing shows that it ever was.
func Replay(file *wal.File) (state State, started bool, err error) {
	var refusal error
	end, err := wal.Replay([]*wal.File{file}, 0, func(r wal.Record) (ok bool) {
		var edit *Edit
		if edit, refusal = DecodeEdit(r.Payload); refusal == nil {
			state, ok = state.Apply(edit)
		}
		return ok
	})
	if errors.As(refusal, new(base.Unknown)) {
		return state, true, base.Locate(file.Path, 0, refusal)
	}
	if end.Last == 0 && err == nil {
		return state, false, base.Corrupt(file.Path, file.Start(), "the first record is missing or damaged")
	}
	return state, true, err
}
