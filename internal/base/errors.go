// Package base holds the vocabulary that the engine's parts share: records, key
// ranges, time, file names and headers, settings and errors.
package base

import (
	"errors"
	"fmt"
)

// The root package exports and documents these.
var (
	ErrNotFound = errors.New("sift: key not found")
	ErrClosed   = errors.New("sift: closed")
	ErrReadOnly = errors.New("sift: store is read-only")
	ErrInvalid  = errors.New("sift: invalid argument")
	ErrCorrupt  = errors.New("sift: corrupt data")
	ErrFailed   = errors.New("sift: store has failed and must be reopened")
)

// CorruptError says where damage was found. It matches ErrCorrupt.
type CorruptError struct {
	File   string
	Offset int64
	Reason string
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%v in %s at offset %d: %s", ErrCorrupt, e.File, e.Offset, e.Reason)
}

// Unwrap returns ErrCorrupt.
func (e *CorruptError) Unwrap() error { return ErrCorrupt }

// Corrupt returns a *CorruptError.
func Corrupt(file string, offset int64, reason string) error {
	return &CorruptError{File: file, Offset: offset, Reason: reason}
}
