package workload

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/siftkv/sift/bench/internal/engine"
)

// timeOnce reports how long some steps take.
func (s *session) timeOnce(row string, each ...func() error) error {
	t, err := timed(func() (timing, error) { return timing{}, steps(each...) })
	if err == nil {
		s.report(row, Sample{Value: t.elapsed.Seconds()})
	}
	return err
}

// recentKeys is how many keys fill about a third of a memtable.
func (s *session) recentKeys() int {
	return max(1, min(s.data.Keys, (20<<20)/(s.data.ValueBytes+32)))
}

// writeRecent overwrites, with version 1, keys that then sit in the log and memtable.
func (s *session) writeRecent() error {
	w, n := s.worker(), s.recentKeys()
	for i := range n {
		w.addEntry(s.data.Loaded(i*(s.data.Keys/n)), 1)
		if len(w.batch.keys) == w.batchSize() || i == n-1 {
			if err := w.client.PutBatch(w.batch.keys, w.batch.values); err != nil {
				return err
			}
			w.batch.reset()
		}
	}
	return nil
}

// openAndReadRecent opens the scratch store and reads writeRecent's last key.
func (s *session) openAndReadRecent() error {
	if err := s.open(s.defaults()); err != nil {
		return err
	}
	n := s.recentKeys()
	return s.worker().Get(s.data.Loaded((n-1)*(s.data.Keys/n)), 1)
}

// writeAndAbandon is the work of the process that crashes.
func (s *session) writeAndAbandon() error {
	if err := s.open(s.defaults()); err != nil {
		return err
	}
	return steps(s.writeRecent, s.store.Sync)
}

func openAfterCrash(s *session, row string) error {
	if err := s.copyLoaded(true); err != nil {
		return err
	}
	crash := s.Job
	crash.Role = crashing
	if err := Spawn(crash, nil); err != nil {
		return err
	}
	return s.timeOnce(row, s.openAndReadRecent)
}

func openAndRead(s *session, row string) error {
	if err := s.copyLoaded(false); err != nil {
		return err
	}
	return s.timeOnce(row,
		func() error { return s.open(s.defaults()) },
		func() error { return s.worker().Get(s.data.Loaded(s.data.Keys/2), 0) })
}

// closeAfterWrites times the next Open too, as an engine may leave its work to either.
func closeAfterWrites(s *session, row string) error {
	return steps(
		func() error { return s.openUnwarmed(s.defaults(), true) },
		s.writeRecent,
		func() error { return s.timeOnce(row, s.close) },
		func() error { return s.timeOnce("reopen", s.openAndReadRecent) },
	)
}

func verify(s *session, row string) error {
	if err := s.openLoaded(s.defaults(), false); err != nil {
		return err
	}
	return s.timeOnce(row, s.store.Verify)
}

func checkpoint(s *session, row string) (err error) {
	dir := filepath.Join(s.Dir, "checkpoint")
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	err = steps(
		func() error { return os.RemoveAll(dir) },
		func() error { return s.openLoaded(s.defaults(), false) },
		func() error { return s.timeOnce(row, func() error { return s.store.Checkpoint(dir) }) },
	)
	if err != nil {
		return err
	}
	copied, err := s.engine.Open(dir, s.defaults())
	if err != nil {
		return err
	}
	return errors.Join(s.newWorker(copied, engine.PlainGet).readBack(s.data.Keys), copied.Close())
}
