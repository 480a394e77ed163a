package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/siftkv/sift"
)

var errNoStore = errors.New("no store")

// An access is what a command needs of the store.
type access int

const (
	toRead   access = iota // takes no lock
	toChange               // takes the lock, but has nothing to do in a new store
	toCreate
)

// A store opens its directory as late, and with as few rights, as the commands allow.
type store struct {
	dir      string
	options  sift.Options
	readOnly bool // by the user's flag
	// mayBeMissing lets a shell or script read an empty store before its first write.
	mayBeMissing bool
	// oneCommand says that nothing will be read twice.
	oneCommand bool

	db        *sift.DB
	writable  bool // db holds the lock
	missing   bool // db is an empty store in memory
	stale     bool // a db without the lock is to catch up with other processes' writes
	lockedOut bool // the last try for the lock failed

	single   sift.Batch // reused for each write
	unsynced bool
	batch    *batch // between begin and its end
}

// open returns the store with at least the given access.
func (s *store) open(need access) (*sift.DB, error) {
	if s.writable || s.batch != nil || s.db != nil && !s.stale && (need == toRead || s.missing && need == toChange) {
		return s.db, nil
	}
	// After an error, opening it again either helps or says what is wrong.
	if s.db != nil && !s.missing && need == toRead && s.db.Refresh() == nil {
		s.stale = false
		return s.db, nil
	}
	return s.reopen(need, s.options)
}

func (s *store) reopen(need access, options sift.Options) (*sift.DB, error) {
	if need != toRead && s.readOnly {
		return nil, fmt.Errorf("%w: kvcli was started with --read-only", sift.ErrReadOnly)
	}
	if err := s.close(); err != nil {
		return nil, err
	}
	fromFlags := options.MemoryBytes != 0 || options.MemtableBytes != 0 || options.Filter != sift.FilterOptions{}
	options.ReadOnly, options.MustExist, options.NoCache = need == toRead, need == toChange, s.oneCommand
	db, err := sift.Open(s.dir, options)
	if need != toRead {
		s.lockedOut = errors.Is(err, sift.ErrLocked)
	}
	missing := need != toCreate && errors.Is(err, fs.ErrNotExist) && !errors.Is(err, sift.ErrCorrupt)
	switch {
	case missing && s.mayBeMissing:
		db, err = sift.Open("", sift.Options{InMemory: true})
	case missing:
		err = s.noStore()
	case errors.Is(err, sift.ErrInvalid) && fromFlags:
		err = usageError{err}
	case errors.Is(err, sift.ErrLocked):
		err = fmt.Errorf("%w (another process is writing)", err)
	}
	if err != nil {
		return nil, err
	}
	s.db, s.missing, s.writable, s.stale = db, missing, need != toRead && !missing, false
	return db, nil
}

// existing opens the store for a command that makes no sense on a missing one.
func (s *store) existing() (*sift.DB, error) {
	db, err := s.open(toRead)
	if err == nil && s.missing {
		return nil, s.noStore()
	}
	return db, err
}

func (s *store) noStore() error { return fmt.Errorf("%w in %s", errNoStore, s.dir) }

// close drops any open batch. The next open starts afresh.
func (s *store) close() error {
	s.dropBatch()
	if s.db == nil {
		return nil
	}
	db := s.db
	s.db, s.writable, s.missing, s.unsynced = nil, false, false, false
	return db.Close()
}

// reader returns the store, or a batch's view of it.
func (s *store) reader() (sift.Reader, error) {
	if s.batch != nil {
		return s.batch.view, nil
	}
	return s.open(toRead)
}

// apply commits b, and leaves its sync to the session.
func (s *store) apply(need access, b *sift.Batch) error {
	db, err := s.open(need)
	if err != nil {
		return err
	}
	b.NoSync = true
	if err := db.Apply(b); err != nil {
		return err
	}
	s.unsynced = true
	return nil
}

func (s *store) sync() error {
	if !s.unsynced {
		return nil
	}
	if err := s.db.Sync(); err != nil {
		return fmt.Errorf("the latest writes may be lost: %w", err)
	}
	s.unsynced = false
	return nil
}

// write makes one atomic change, or adds it to the open batch.
func (s *store) write(need access, record func(*sift.Batch)) error {
	s.single.Reset()
	if record(&s.single); s.batch == nil {
		return s.apply(need, &s.single)
	}
	err := s.batch.view.Apply(&s.single)
	if err == nil {
		record(&s.batch.writes)
	}
	return err
}

// checkEntry finds what the library would refuse, before a store is created for it or
// a whole batch fails on it.
func checkEntry(keyBytes, valueBytes int) error {
	switch {
	case keyBytes > sift.MaxKeyBytes:
		return fmt.Errorf("a key of %s bytes is over the limit of %s", number(keyBytes), number(sift.MaxKeyBytes))
	case valueBytes > sift.MaxValueBytes:
		return fmt.Errorf("the value is over the limit of %s", size(sift.MaxValueBytes))
	}
	return nil
}
