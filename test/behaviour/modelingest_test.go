package behaviour

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/siftkv/sift"
)

// ingest is as often a batch as a run. It may be in order, fail at its end, or have other writes beside it.
func (m *modelRun) ingest() {
	var entries []sift.Entry
	for range m.rand.IntN(min(int(cmp.Or(m.setup.opts.MemtableBytes, 16*kib)/16), 3000)) {
		e := sift.Entry{Key: m.key(), Value: m.value()}
		if m.oneIn(10) {
			e.Expires = time.Now().Add(m.duration() - 5*time.Second)
		}
		entries = append(entries, e)
	}
	if m.oneIn(3) {
		slices.SortFunc(entries, func(a, b sift.Entry) int { return bytes.Compare(a.Key, b.Key) })
		entries = slices.CompactFunc(entries, func(a, b sift.Entry) bool { return bytes.Equal(a.Key, b.Key) })
	}
	var wantErr error
	if m.oneIn(6) {
		wantErr = errors.New("bad input")
	}
	runs := m.store.Stats().Writes.Ingests
	err := m.store.Ingest(m.t.Context(), func(yield func(sift.Entry, error) bool) {
		for _, e := range entries {
			if m.oneIn(100) {
				m.writeOne()
			}
			if !yield(e, nil) {
				return
			}
		}
		m.want.expire()
		if m.read(m.store, m.want); wantErr != nil {
			yield(sift.Entry{}, wantErr)
		}
	})
	if wantError(m.t, "Ingest", err, wantErr); err == nil {
		for _, e := range entries {
			m.want.set(e)
		}
	}
	m.gap = m.gap || m.store.Stats().Writes.Ingests > runs
}
