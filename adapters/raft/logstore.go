package siftraft

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
)

// A key's first byte says which of raft's two stores it belongs to.
const (
	logSpace    = 'l' // then the index, big-endian
	stableSpace = 's' // then raft's key
)

// commitKey holds the commit index, which raft stages only with RestoreCommittedLogs.
var commitKey = []byte{'c'}

// LogStore is a [raft.CommitTrackingLogStore] and a [raft.StableStore]. It is safe for
// concurrent use, and each write is atomic and costs one sync.
type LogStore struct {
	db   *sift.DB
	span atomic.Pointer[indexSpan] // read without the lock, so never behind a sync

	mu     sync.Mutex // orders changes to the log and to span
	batch  sift.Batch
	record []byte
	staged uint64 // a commit index for the next append, or 0
}

var (
	_ raft.CommitTrackingLogStore = (*LogStore)(nil)
	_ raft.StableStore            = (*LogStore)(nil)
)

// indexSpan holds the lowest and highest stored indexes, or zeros for an empty log.
type indexSpan struct{ first, last uint64 }

func (s indexSpan) including(index uint64) indexSpan {
	if s == (indexSpan{}) {
		return indexSpan{index, index}
	}
	return indexSpan{min(s.first, index), max(s.last, index)}
}

// OpenLogStore opens or creates a log store in dir. Raft counts on its log and votes
// to survive a power cut, so set NoSync or InMemory only in tests.
func OpenLogStore(dir string, opts sift.Options) (*LogStore, error) {
	db, err := sift.Open(dir, opts)
	if err != nil {
		return nil, err
	}
	s := &LogStore{db: db}
	if err := s.loadSpan(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func logKey(index uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 9), logSpace), index)
}

func stableKey(key []byte) []byte { return append([]byte{stableSpace}, key...) }

func (s *LogStore) loadSpan() error {
	cursor, err := s.db.NewCursor(sift.Prefix([]byte{logSpace}))
	if err != nil {
		return err
	}
	defer cursor.Close()
	var span indexSpan
	for _, moveToEnd := range []func() bool{cursor.First, cursor.Last} {
		if !moveToEnd() {
			break
		}
		index, err := decodeNumber(cursor.Key()[1:])
		if err != nil {
			return err
		}
		span = span.including(index)
	}
	if err := cursor.Err(); err != nil {
		return err
	}
	s.span.Store(&span)
	return nil
}

// FirstIndex returns the lowest index in the log, or 0 if it is empty.
func (s *LogStore) FirstIndex() (uint64, error) { return s.span.Load().first, nil }

// LastIndex returns the highest index in the log, or 0 if it is empty.
func (s *LogStore) LastIndex() (uint64, error) { return s.span.Load().last, nil }

// GetLog reads the entry at index, or returns [raft.ErrLogNotFound].
func (s *LogStore) GetLog(index uint64, entry *raft.Log) error {
	record, err := s.db.Get(logKey(index))
	if errors.Is(err, sift.ErrNotFound) {
		return raft.ErrLogNotFound // unwrapped, because raft compares it with ==
	}
	if err != nil {
		return err
	}
	*entry, err = parseRecord(index, record)
	return err
}

// StoreLog stores one entry.
func (s *LogStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs stores all the entries or none. Their indexes may leave gaps.
func (s *LogStore) StoreLogs(entries []*raft.Log) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batch.Reset()
	span := *s.span.Load()
	for _, entry := range entries {
		s.record = appendRecord(s.record[:0], entry)
		s.batch.Put(logKey(entry.Index), s.record)
		span = span.including(entry.Index)
	}
	if s.staged > 0 {
		// Entries that come later must not count as committed.
		s.batch.Put(commitKey, encodeNumber(min(s.staged, span.last)))
		s.staged = 0
	}
	if err := s.db.Apply(&s.batch); err != nil {
		return fmt.Errorf("siftraft: store log entries: %w", err)
	}
	s.span.Store(&span)
	return nil
}

// StageCommitIndex has the next StoreLogs store a commit index, in the same write as its entries.
func (s *LogStore) StageCommitIndex(index uint64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.staged = index
	return nil
}

// GetCommitIndex returns the commit index that was stored last, or 0. It is at most LastIndex.
func (s *LogStore) GetCommitIndex() (uint64, error) {
	index, err := readNumber(s.db, commitKey)
	return min(index, s.span.Load().last), err
}

// DeleteRange deletes the entries from first to last inclusive, with one small write
// however many they are.
func (s *LogStore) DeleteRange(first, last uint64) error {
	if first > last {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// The key just past last's, since last+1 could overflow.
	end := append(logKey(last), 0)
	if err := s.db.DeleteRange(sift.Range{Start: logKey(first), End: end}); err != nil {
		return fmt.Errorf("siftraft: delete log entries: %w", err)
	}
	return s.loadSpan()
}

// Set stores a value of the stable store.
func (s *LogStore) Set(key, value []byte) error { return s.db.Put(stableKey(key), value) }

// Get returns what Set stored, or an empty value and no error for a missing key.
func (s *LogStore) Get(key []byte) ([]byte, error) {
	value, err := s.db.Get(stableKey(key))
	if errors.Is(err, sift.ErrNotFound) {
		return nil, nil
	}
	return value, err
}

// SetUint64 stores a number in the stable store.
func (s *LogStore) SetUint64(key []byte, n uint64) error { return s.Set(key, encodeNumber(n)) }

// GetUint64 returns what SetUint64 stored, or 0 and no error for a missing key.
func (s *LogStore) GetUint64(key []byte) (uint64, error) { return readNumber(s.db, stableKey(key)) }

// Stats returns the underlying store's statistics.
func (s *LogStore) Stats() sift.Stats { return s.db.Stats() }

// Close closes the store. Shut raft down first.
func (s *LogStore) Close() error { return s.db.Close() }
