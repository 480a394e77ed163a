package workload

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/siftkv/sift/bench/internal/dataset"
	"github.com/siftkv/sift/bench/internal/engine"
	"github.com/siftkv/sift/bench/internal/host"
)

// A session is one process's run of one engine on one data set. It has at most one
// store open, in scratchDir. The store in loadedDir is only ever copied, so that each
// workload that writes starts from the same state, in this run and in later ones.
type session struct {
	Job
	engine  engine.Engine
	data    *dataset.Set
	seed    uint64
	emit    func(Sample)
	encrypt bool
	filled  bool // this process has run the fill

	store  engine.Store
	config engine.Config
	shared bool // store holds the loaded data, unchanged
}

func (s *session) loadedDir() string  { return filepath.Join(s.Dir, "loaded") }
func (s *session) scratchDir() string { return filepath.Join(s.Dir, "scratch") }

func (s *session) defaults() engine.Config {
	c := engine.DefaultConfig()
	c.LargeValues = s.data.ValueBytes >= engine.LargeValueBytes
	c.Cold, c.Encrypted = s.SpareBytes > 0, s.encrypt
	if s.Engine != engine.Sift && s.PeerBits > 0 {
		c.FilterBits = s.PeerBits
	}
	return c
}

func (s *session) report(row string, sample Sample) {
	sample.Data, sample.Engine, sample.Row = s.Data, s.Engine, row
	s.emit(sample)
}

func (s *session) open(c engine.Config) (err error) {
	s.config = c
	s.store, err = s.engine.Open(s.scratchDir(), c)
	return err
}

func (s *session) close() error {
	store := s.store
	s.store, s.shared = nil, false
	if store == nil {
		return nil
	}
	return store.Close()
}

// discard closes and deletes the scratch store.
func (s *session) discard() error { return errors.Join(s.close(), os.RemoveAll(s.scratchDir())) }

func (s *session) openEmpty(c engine.Config) error {
	if err := s.discard(); err != nil {
		return err
	}
	return s.open(c)
}

func (s *session) worker() *Worker { return s.newWorker(s.store, engine.PlainGet) }

func (s *session) settle() error {
	_, err := s.store.Settle()
	return err
}

// steps runs each step until one fails.
func steps(each ...func() error) error {
	for _, step := range each {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) hasLoaded() bool {
	_, err := os.Stat(s.loadedDir())
	return !errors.Is(err, fs.ErrNotExist)
}

// finishLoading completes the open store, which has the first n keys, untimed and by
// the fastest route, and keeps it as the loaded store.
func (s *session) finishLoading(n int) error {
	w := s.worker()
	if s.engine.BTree && n < s.data.Keys {
		// A B-tree's fast route is in key order, which also packs it best.
		if err := s.openEmpty(s.defaults()); err != nil {
			return err
		}
		inOrder := *s.data
		inOrder.Sequential = true
		w, n = NewWorker(s.store.NewClient(engine.PlainGet), &inOrder, 0), 0
	}
	return steps(
		func() error { return w.Load(n, s.data.Keys) },
		s.settle, s.close,
		// A reopen lets each engine delete the logs that it had kept for reuse.
		func() error { return s.open(s.defaults()) },
		s.settle, s.close,
		func() error { return host.SyncFiles(s.scratchDir()) },
		func() error { return os.RemoveAll(s.loadedDir()) },
		func() error { return os.Rename(s.scratchDir(), s.loadedDir()) },
	)
}

// copyLoaded leaves a closed copy of the loaded store in scratchDir.
func (s *session) copyLoaded(willWrite bool) error {
	if !s.hasLoaded() {
		if err := s.openEmpty(s.defaults()); err != nil {
			return err
		}
		if err := s.finishLoading(0); err != nil {
			return err
		}
	}
	link := s.engine.Immutable
	if !willWrite && s.engine.BTree {
		link = []string{".db", ".mdb"}
	}
	return steps(s.discard, func() error { return host.Clone(s.loadedDir(), s.scratchDir(), link) })
}

// openUnwarmed opens a copy of the loaded store.
func (s *session) openUnwarmed(c engine.Config, willWrite bool) error {
	if err := s.copyLoaded(willWrite); err != nil {
		return err
	}
	return s.open(c)
}

// openLoaded opens a copy of the loaded store, and warms and checks it with a full scan.
func (s *session) openLoaded(c engine.Config, willWrite bool) error {
	if s.shared && s.config == c && !willWrite {
		return nil
	}
	err := steps(
		func() error { return s.openUnwarmed(c, willWrite) },
		func() error { return s.worker().scanAll(false) },
	)
	s.shared = err == nil && !willWrite
	return err
}
