package sift

import (
	"context"
	"fmt"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/history"
	"github.com/siftkv/sift/internal/engine/write/txn"
)

// Errors, for use with [errors.Is].
var (
	// ErrNotFound means that a key is absent, deleted or expired.
	ErrNotFound = base.ErrNotFound
	// ErrClosed means that the store, snapshot, cursor or transaction has ended.
	ErrClosed = base.ErrClosed
	// ErrLocked means that the store is open for writing already, here or in another process.
	ErrLocked = vfs.ErrLocked
	// ErrReadOnly means that a store opened with Options.ReadOnly, or a snapshot's bucket, was asked to change.
	ErrReadOnly = base.ErrReadOnly
	// ErrInvalid means a bad argument, or one past a limit. Nothing was changed.
	ErrInvalid = base.ErrInvalid
	// ErrConflict means that [Txn.Commit] found that something which the transaction read has
	// changed. Nothing was written, and a new transaction may try again.
	ErrConflict = txn.ErrConflict
	// ErrCorrupt means that stored bytes are damaged. The error is a *[CorruptError].
	ErrCorrupt = base.ErrCorrupt
	// ErrKey means that [Options.Key] is missing or wrong, or was given for a store or stream
	// that is not encrypted. Nothing was changed.
	ErrKey = base.ErrKey
	// ErrHistoryGone means that [DB.Changes] cannot go on from a position without a gap. Start
	// again from a snapshot.
	ErrHistoryGone = history.ErrGone
	// ErrFailed means that a write to the log or the manifest failed, or that a file of the
	// store is gone, and wraps the cause. Reads go on, but writes fail until the store is reopened.
	ErrFailed = base.ErrFailed
)

// CorruptError says where damage was found, in its fields File, Offset and Reason.
// It matches [ErrCorrupt].
type CorruptError = base.CorruptError

// Limits. Anything larger gets [ErrInvalid].
const (
	MaxKeyBytes   = base.MaxKeyBytes   // 65,535
	MaxValueBytes = base.MaxValueBytes // 256 MiB
	MaxBatchBytes = base.MaxBatchBytes // 1 GiB, as Batch.Size counts it
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func checkContext(ctx context.Context) error {
	if ctx == nil {
		return invalid("nil context")
	}
	return ctx.Err()
}
