package catalog

import (
	"sync"

	"github.com/siftkv/sift/internal/engine/files/manifest"
	"github.com/siftkv/sift/wal"
)

// Log is a write-ahead log. Once it is sealed, a writer may sync it while its flush closes it.
type Log struct {
	*wal.Writer
	Name manifest.Log

	mu     sync.Mutex
	closed bool
}

// Sync makes the log's records durable. A closed log's are in tables already.
func (l *Log) Sync() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	return l.Writer.Sync()
}

// Close closes the file, once.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	return l.Writer.Close()
}
