package upkeep

import (
	"bytes"
	"context"

	"github.com/siftkv/sift/internal/base"
)

// chunksInFlight is how many are being written while the next is filled.
const chunksInFlight = 4

// feeder is the half of a load that takes its input.
type feeder struct {
	ctx        context.Context // of the whole load
	cancel     context.CancelCauseFunc
	chunkBytes int
	charge     func(bytes int64) // adds to the memory in use
	full, free chan *chunk

	filling       *chunk
	inFlightBytes int
	chargedBytes  int64
	sentEnd       []byte // of the last chunk's keys
	unsorted      bool
}

func newFeeder(ctx context.Context, chunkBytes int, charge func(int64)) *feeder {
	const most = 2*chunksInFlight + 2 // Any two in a row have more than chunkBytes.
	f := &feeder{chunkBytes: chunkBytes, charge: charge, filling: new(chunk), full: make(chan *chunk, most), free: make(chan *chunk, most)}
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	return f
}

func recordBytes(r *base.Record) int {
	return len(r.Key) + len(r.Value) + base.MaxRecordHeaderBytes + indexEntryBytes
}

// add copies a record.
func (f *feeder) add(r *base.Record) error {
	if f.filling.Count > 0 && f.filling.bytes()+recordBytes(r) > f.chunkBytes {
		f.handOver()
	}
	if f.ctx.Err() != nil {
		return context.Cause(f.ctx)
	}
	c := f.filling
	if !c.noteKey(r.Key) || c.Count == 0 && bytes.Compare(r.Key, f.sentEnd) < 0 {
		f.unsorted = true
	}
	err := c.Add(r)
	if held := cap(c.Data) + indexEntryBytes*c.Count; held > c.chargedBytes {
		f.recharge(c, held+held/16)
	}
	return err
}

func (f *feeder) recharge(c *chunk, bytes int) {
	more := int64(bytes - c.chargedBytes)
	c.chargedBytes, f.chargedBytes = bytes, f.chargedBytes+more
	f.charge(more)
}

// handOver passes the chunk on, and takes another once there is room for it.
func (f *feeder) handOver() {
	f.inFlightBytes += f.filling.bytes()
	f.send()
	var next *chunk
	for (f.inFlightBytes > chunksInFlight*f.chunkBytes || next == nil && len(f.free) > 0) && f.ctx.Err() == nil {
		select {
		case c := <-f.free:
			if f.inFlightBytes -= c.bytes(); next != nil || cap(c.Data) > 2*f.chunkBytes {
				f.recharge(c, 0)
			} else {
				next = c
			}
		case <-f.ctx.Done():
		}
	}
	if next == nil {
		next = new(chunk)
		next.Data = make([]byte, 0, f.chunkBytes)
	}
	next.Reset()
	f.filling = next
}

func (f *feeder) send() {
	f.filling.inOrder, f.sentEnd = !f.unsorted, bytes.Clone(f.filling.keys.End)
	f.full <- f.filling
}

// next returns the next full chunk, or nil after the last or once the load is cancelled.
func (f *feeder) next() *chunk {
	select {
	case c := <-f.full:
		return c
	case <-f.ctx.Done():
		return nil
	}
}

// end says that the input is whole.
func (f *feeder) end() {
	if f.filling.Count > 0 {
		f.send()
	}
	close(f.full)
}
