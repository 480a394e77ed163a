// Package source reads a Pebble, Badger, goleveldb or bbolt store as sift entries, and never changes it.
//
// Each store is read by its own engine, opened read-only. Even so, some engines make lock files or
// remove leftovers, so they are given a shadow: a scratch directory of links to the store's files.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime/debug"

	"github.com/siftkv/sift"
)

// ErrInUse reports that a store has a writer.
var ErrInUse = errors.New("a running program has it open; stop that first")

// Options say what a store's files cannot.
type Options struct {
	LogDirs   []string // where Pebble keeps its logs or Badger its values, if not in the store
	BadgerKey []byte
	UserMeta  bool   // put Badger's UserMeta byte before each value
	Separator string // joins the names of nested bbolt buckets
}

// Walk calls visit with each live entry, in the engine's order. The bytes are lent for the call.
// The notes tell the user of anything that is not carried over as it was.
type Walk func(visit func(sift.Entry) error) (notes []string, err error)

// engine opens a store for reading. The shadow is an empty directory.
type engine struct {
	name string
	open func(ctx context.Context, s *Store, shadow string) (Walk, io.Closer, error)
}

// Store is a store whose engine is known, and whose writers are kept out until Close.
type Store struct {
	Options
	Path  string        // what the user named, without links
	Dir   string        // where its files are
	Files []fs.FileInfo // in Dir
	Main  string        // the name of the one that marks it as a store

	engine engine
	locks  []io.Closer
}

// Find recognises the store at path, which is a directory or a bbolt file, and locks it.
func Find(path string, options Options) (_ *Store, err error) {
	s := &Store{Options: options}
	if s.Path, err = resolve(path); err != nil {
		return nil, err
	}
	if err = s.recognise(s.Path); err == nil && s.OwnsDir() {
		if err = s.lock(); err == nil {
			s.Files, err = listFiles(s.Dir) // A writer may have been closing.
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Engine returns the name of the engine that wrote the store.
func (s *Store) Engine() string { return s.engine.name }

// OwnsDir reports whether the store is all of Dir, rather than the file Main alone.
func (s *Store) OwnsDir() bool { return s.engine.name != boltEngine.name }

// Read opens the store for the length of a call to use. It may fill the empty directory scratch.
func (s *Store) Read(ctx context.Context, scratch string, use func(Walk) error) (err error) {
	// The engines meet damage with a panic, or a fault in a mapped file. One that has
	// may still hold its own locks, so it is not closed.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s cannot read it, so it is probably damaged: %.200s", s.Engine(), fmt.Sprint(cause))
		}
	}()
	walk, db, err := s.engine.open(ctx, s, scratch)
	if err != nil {
		return err
	}
	err = use(walk)
	_ = db.Close() // It has written nothing.
	return err
}

// Close lets writers in again.
func (s *Store) Close() (err error) {
	for _, lock := range s.locks {
		err = errors.Join(err, lock.Close())
	}
	return err
}

// OutOfOrder returns the error for a key that is not greater than the one before it.
func OutOfOrder(key, previous []byte) error {
	return fmt.Errorf("the key %.100q follows %.100q, so the store has a custom comparer or is damaged", key, previous)
}

func errComparer(name string) error {
	return fmt.Errorf("its keys are ordered by the comparer %q, and sift orders keys as bytes", name)
}
