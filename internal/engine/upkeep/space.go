package upkeep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/batch"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files"
)

const (
	// A disk is ample if it has this much room besides four memtables. On any other, memtables
	// and tables shrink with the room, and the reserve also covers the next flush.
	ampleBytes = 1 << 30
	// minSlackBytes is the part of the reserve that is for new logs, the manifest and deletes.
	minSlackBytes = 128 << 10
	// writeMarginBytes covers the blocks that a small write to the log may need.
	writeMarginBytes = 16 << 10
	minMemtableBytes = 16 << 10
)

// space keeps a full disk from being a dead end. It holds a reserve that is enough to flush and to
// rewrite a table and a value file, and admits values only while that is whole. Deletes may draw on it. When it
// runs short, the reserve is spent on dropping dead data, and then taken back.
//
// Its methods need the pipeline's turn, unless they say otherwise.
type space struct {
	*Config
	flusher *flusher
	merges  *merges

	resizing sync.Mutex // held across changes of the reserve

	uncheckedBytes int64 // how much may be written before the disk is looked at again
	wantedBytes    int64 // the room for the write that waits on the reclaim in progress
	lastFailed     failedReclaim
	overQuota      bool // the disk has refused room that it claims to have, so the reserve is all there is

	refused atomic.Bool // the disk has refused a write since the last look
	short   atomic.Bool // the reserve is not whole
}

// needs is what the reserve is made of.
type needs struct{ slack, table, total int64 }

func (s *space) needs(room int64) needs {
	tree := s.Catalog.Tree()
	table, values := s.largestFiles(tree)
	n := needs{slack: minSlackBytes + 4*s.Catalog.ManifestBytes(), table: table}
	// Half a table is for deletes, which must first have killed something.
	if n.total = n.slack + values + n.table*3/2; s.ample(room) {
		// A small memtable may wait for its flush for ever, and an idle store does not watch the disk.
		n.total = min(n.total, n.slack+tree.Bytes()/16) + min(s.unflushedBytes(), smallMemtableBytes)
	} else {
		n.total += s.unflushedBytes()
	}
	return n
}

// largestFiles returns the most that a rewrite of one table, or of one value file, may need.
func (s *space) largestFiles(tree *files.Tree) (tableBytes, valueBytes int64) {
	for _, t := range tree.Tables {
		tableBytes = max(tableBytes, t.FileBytes)
	}
	for _, f := range tree.ValueFiles {
		// A file larger than two memtables is mostly one value, which is never copied.
		valueBytes = max(valueBytes, min(f.FileBytes, 2*s.MemtableBytes))
	}
	return tableBytes, valueBytes
}

func (s *space) ample(room int64) bool { return room >= ampleBytes+4*s.MemtableBytes }

// ampleChanged reports whether the disk has become ample since the last refill, or ceased to be.
// It needs no turn.
func (s *space) ampleChanged() bool { return s.ample(s.room()) != (s.merges.freeBytes.Load() == 0) }

// resizeIfAmple keeps the reserve in step with a store on an ample disk, and reports whether it could.
// It needs no turn, so no writer waits for it.
func (s *space) resizeIfAmple() bool {
	if !s.resizing.TryLock() {
		return false
	}
	defer s.resizing.Unlock()
	room := s.room()
	want, held := s.needs(room).total, s.Reserve.Bytes()
	return s.ample(room) && (held >= want && held <= want+want/4 || s.Reserve.Resize(want+want/8) == nil)
}

func (s *space) room() int64 { return s.Reserve.FreeBytes() + s.Reserve.Bytes() }

func (s *space) unflushedBytes() (total int64) {
	for _, m := range s.Views.Current().Memtables {
		total += m.Bytes()
	}
	return total
}

// refill makes the reserve whole, with enough besides to log and flush a write of the given size.
// If it cannot, it reserves what there is.
func (s *space) refill(writeBytes int64) (whole bool) {
	room := s.room()
	want := s.needs(room).total
	spare := room - want
	s.flusher.fullBytes.Store(min(s.MemtableBytes, max((room+s.unflushedBytes())/8, minMemtableBytes)))
	if s.uncheckedBytes = min(spare/16, 16<<20); s.ample(room) {
		s.merges.freeBytes.Store(0)
	} else {
		s.merges.freeBytes.Store(max(spare, 1))
		s.uncheckedBytes = min(s.uncheckedBytes, 1<<20)
		want += max(s.uncheckedBytes, writeBytes)
	}
	held := s.Reserve.Bytes()
	whole = room-want >= writeBytes+writeMarginBytes
	s.overQuota = false
	switch {
	case whole && held >= want && held <= want+want/4:
	case whole:
		// Where a reserve cannot be had for another reason, a store does without.
		whole = s.reserveUpTo(min(want+want/8, room-writeBytes-writeMarginBytes))
		s.overQuota = !whole
	default:
		_ = s.Reserve.Resize(max(min(want, room-writeMarginBytes), min(want, held))) // It is short either way.
	}
	whole = whole && s.Logs.Writable()
	if s.short.Store(!whole); !whole {
		s.uncheckedBytes = 0
	}
	return whole
}

// spendReserve frees all of the reserve but keepBytes. If that fails, the next write will tell.
func (s *space) spendReserve(keepBytes int64) {
	_ = s.Reserve.Resize(min(keepBytes, s.Reserve.Bytes()))
}

// reserveUpTo reports whether the disk has room for a reserve of the given size. If not, it
// finds by halving how much it has, and reserves that.
func (s *space) reserveUpTo(size int64) bool {
	if !vfs.IsFull(s.Reserve.Resize(size)) {
		return true
	}
	for size-s.Reserve.Bytes() > writeMarginBytes/2 {
		if middle := (size + s.Reserve.Bytes()) / 2; s.Reserve.Resize(middle) != nil {
			size = middle
		}
	}
	return false
}

// admit is write.Config.Admit.
func (s *space) admit(ctx context.Context, writes []byte) error {
	if s.uncheckedBytes -= int64(len(writes)); s.uncheckedBytes < 0 || s.refused.Load() {
		if err := s.makeRoom(ctx, writes); err != nil {
			return err
		}
	}
	if s.lastFailed.awaitedBytes > 0 {
		s.lastFailed.awaitedBytes -= int64(len(writes)) + s.hiddenBy(writes)
	}
	bytes := s.Views.Active().Bytes()
	if bytes < s.flusher.fullBytes.Load() {
		return nil
	}
	// A flush that lacks room must not keep out the deletes that would make it.
	if values, _ := kindsOf(writes); !values && bytes < 2*s.MemtableBytes && s.lacksRoom() {
		return nil
	}
	return s.flusher.seal(ctx)
}

func (s *space) makeRoom(ctx context.Context, writes []byte) error {
	size, refused := int64(len(writes)), s.refused.Swap(false)
	if s.ample(s.room()) && !refused && !s.short.Load() {
		s.uncheckedBytes = 16 << 20 // The reserve can wait for maintainReserve, which no writer does.
		return nil
	}
	s.resizing.Lock()
	defer s.resizing.Unlock()
	whole := s.refill(size)
	if whole && !refused {
		return nil
	}
	s.overQuota = s.overQuota || refused && s.ample(s.room())
	values, ranges := kindsOf(writes)
	needs := s.needs(s.room())
	// The last of the slack is for the manifest, and for the range delete that ends it all.
	floor := needs.slack / 2
	if ranges {
		floor /= 2
	}
	left := func() int64 {
		if s.overQuota {
			return s.Reserve.Bytes() - size
		}
		return s.room() - size
	}
	fits := func() bool {
		// With no reserve left to guard, a delete may as well try the log's own spare room.
		return whole || !values && s.Logs.Writable() && (left() >= floor || s.Reserve.Bytes() < floor/2)
	}
	// Reclaim before deletes have used up the room in which to rewrite a table.
	var err error
	if !fits() || refused || left() < floor+needs.table {
		err = s.reclaim(ctx, size, !values && (refused || !fits()))
		whole = s.refill(size)
	}
	if !fits() {
		if err == nil && !values {
			return deleteRefused{s.errFull()}
		}
		return cmp.Or(err, s.errFull())
	}
	if held := s.Reserve.Bytes(); !values {
		s.uncheckedBytes = 0
		_ = s.Reserve.Resize(max(held-size-writeMarginBytes, min(held, floor))) // The write will tell.
	}
	return nil
}

func kindsOf(writes []byte) (values, ranges bool) {
	for r := (batch.Reader{Rest: writes}); r.Next(); {
		outcome := r.Record.Outcome(0)
		values, ranges = values || outcome == base.Live, ranges || outcome == base.RangeDeleted
	}
	return values, ranges
}

var errTooFull = errors.New("sift: the disk is too full for anything but deletes")

// deleteRefused may pass at once: a table that was rewritten frees nothing until its readers end.
type deleteRefused struct{ error }

func (e deleteRefused) Unwrap() error { return e.error }

func (s *space) errFull() error {
	return fmt.Errorf("%w: %w", errTooFull, &fs.PathError{Op: "reserve", Path: s.Dir.Path(), Err: syscall.ENOSPC})
}

// DiskShort reports whether the reserve is not whole.
func (u *Upkeep) DiskShort() bool { return u.space.short.Load() }

// lacksRoom reports whether the reserve, a flush or a merge lacks space. It needs no turn.
func (s *space) lacksRoom() bool { return s.short.Load() || s.workRefused() }

func (s *space) workRefused() bool { return vfs.IsFull(s.flusher.Err()) || vfs.IsFull(s.merges.Err()) }

// maintainReserve keeps the reserve in step with the store, and reclaims space if that is lacking.
func (s *space) maintainReserve(ctx context.Context) {
	s.resizing.Lock()
	defer s.resizing.Unlock()
	if s.refill(0); s.lacksRoom() && s.worthTrying(false) {
		_ = s.reclaim(ctx, 0, false) // The next call tries again.
		s.refill(0)
	}
}

// prepareWrites readies a store that has just been opened for writes. On a full disk it may not, and
// then writes and maintainReserve try again.
func (s *space) prepareWrites() error {
	err := s.flusher.drain()
	if vfs.IsFull(err) {
		for _, keep := range [...]int64{minSlackBytes / 4, 0} {
			s.spendReserve(keep)
			if err = s.flusher.extendLogs(); !vfs.IsFull(err) {
				break
			}
		}
	}
	if vfs.IsFull(err) && s.Dir.Health.Err() == nil {
		return nil
	}
	return err
}
