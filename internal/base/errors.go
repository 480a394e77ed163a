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
	ErrKey      = errors.New("sift: wrong encryption key")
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

// ErrMalformed is a decoder's error for bytes that no release writes.
var ErrMalformed = errors.New("malformed contents")

// Unknown is a decoder's error for something that only a later release writes. It names that thing.
type Unknown string

func (u Unknown) Error() string { return string(u) }

// Locate turns a decoder's error into the user's. What a later release wrote is not damage, or
// Repair would drop it.
func Locate(file string, offset int64, err error) error {
	if unknown, ok := errors.AsType[Unknown](err); ok {
		return fmt.Errorf("%w: %s needs a later release of sift: this one does not know %w", ErrInvalid, file, unknown)
	}
	return Corrupt(file, offset, err.Error())
}
