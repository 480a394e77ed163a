package main

import (
	"fmt"
	"math/bits"
	"strconv"
	"time"

	"github.com/siftkv/sift"
)

// loadBatchBytes is large enough to hide the cost of a commit, and small enough to stay
// in the processor's cache.
const loadBatchBytes = 128 << 10

// sampleRunRatio is how much smaller each run of samples is than the one before. A store
// merges only a bounded multiple of what was written since it was opened. So with a
// fresh Open for each, the runs stay apart, and explain has several filters to show.
const sampleRunRatio = 32

var sampleColours = []string{"red", "orange", "yellow", "green", "blue", "indigo", "violet"}

// scatter maps 0..n-1 onto itself, far from in order, so that every run spans all keys
// and only filters can tell them apart. The stride is a prime above any n.
func scatter(i, n int64) int64 {
	const stride = 1<<64 - 59
	hi, lo := bits.Mul64(uint64(i), stride)
	return int64(bits.Rem64(hi, lo, uint64(n)))
}

func (s *session) fill(c *call) error {
	n, err := parseCount(c.args[0])
	if err != nil {
		return usagef("fill %s: %w", brief([]byte(c.args[0])), err)
	}
	if !c.has("prefix") {
		c.prefix = "sample:"
	}
	if err := checkEntry(len(c.prefix)+len(c.args[0]), 0); err != nil {
		return usageError{err}
	}
	started, written := time.Now(), int64(0)
	for _, end := range []int64{n - n/sampleRunRatio, n - n/sampleRunRatio/sampleRunRatio, n} {
		if written, err = s.writeRun(c, written, end, n); err != nil {
			return fmt.Errorf("%w; wrote %s", err, counted(written, "key"))
		}
	}
	elapsed := time.Since(started)
	result := struct {
		Keys    int64   `json:"keys"`
		Seconds float64 `json:"seconds"`
	}{n, elapsed.Seconds()}
	key := func(id int64) []byte { return strconv.AppendInt([]byte(c.prefix), id, 10) }
	err = report(s, result, func() {
		s.printf("wrote %s, %s to %s, in %v\n", counted(n, "key"), brief(key(1)), brief(key(n)), elapsed.Round(time.Millisecond))
	})
	return s.acknowledge(err, "Try explain "+brief(key(min(n, 42)))+" or an absent key, then tree and filters.")
}

// writeRun writes samples start to end of n as a run of their own.
func (s *session) writeRun(c *call, start, end, n int64) (written int64, err error) {
	if start == end {
		return end, nil
	}
	db, err := s.store.reopen(toCreate, s.store.options)
	if err != nil {
		return start, err
	}
	progress := s.startProgress("filling", n, number)
	defer progress.stop()
	progress.add(start)
	if written, err = s.writeSamples(c, start, end, n); err != nil {
		return written, err
	}
	if err := db.Flush(); err != nil {
		return written, err
	}
	return written, s.mergeAfterLoad(c.ctx)
}

// writeSamples writes samples start to end of n, and returns how far it came.
func (s *session) writeSamples(c *call, start, end, n int64) (int64, error) {
	var batch sift.Batch
	var key, value []byte
	for i := start; i < end; i++ {
		id := scatter(i, n) + 1
		key = strconv.AppendInt(append(key[:0], c.prefix...), id, 10)
		value = fmt.Appendf(value[:0], `{"id":%d,"colour":"%s"}`, id, sampleColours[id%int64(len(sampleColours))])
		batch.Put(key, value)
		if batch.Size() < loadBatchBytes && i < end-1 {
			continue
		}
		if err := c.ctx.Err(); err != nil {
			return start, err
		}
		if err := s.store.apply(toCreate, &batch); err != nil {
			return start, err
		}
		s.progress.add(i + 1 - start)
		start = i + 1
		batch.Reset()
	}
	return end, nil
}
