package siftraft

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/siftkv/sift"
)

const generationPrefix = "state-"

var (
	currentKey  = []byte("generation")
	snapshotKey = []byte("snapshot") // the index of a snapshot's last command, then its ID
)

// generations lets one store replace another atomically. Each has a numbered
// directory, and a tiny store beside them holds the number of the current one.
// Unlike a rename, a write to that store is atomic and durable on every system.
type generations struct {
	dir     string
	root    *os.Root // dir as it was opened, wherever the path leads now
	opts    sift.Options
	pointer *sift.DB // its lock also keeps other processes out of dir
	current uint64
}

func openGenerations(dir string, opts sift.Options) (*generations, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	pointer, err := sift.Open(filepath.Join(dir, "current"), sift.Options{MustExist: opts.MustExist, Logger: opts.Logger})
	if err != nil {
		return nil, err
	}
	g := &generations{opts: opts, pointer: pointer}
	if g.current, err = readNumber(pointer, currentKey); err == nil {
		g.dir, err = filepath.EvalSymlinks(dir)
	}
	if err == nil {
		g.root, err = os.OpenRoot(g.dir)
	}
	if err != nil {
		return nil, errors.Join(err, pointer.Close())
	}
	return g, nil
}

func (g *generations) close() error { return errors.Join(g.pointer.Close(), g.root.Close()) }

func generationName(n uint64) string { return fmt.Sprintf("%s%06d", generationPrefix, n) }

func (g *generations) path(n uint64) string { return filepath.Join(g.dir, generationName(n)) }

// checkPath fails if the path no longer leads to the directory that was opened.
func (g *generations) checkPath() error {
	opened, err := g.root.Stat(".")
	if err != nil {
		return err
	}
	if named, err := os.Stat(g.dir); err != nil || !os.SameFile(opened, named) {
		return fmt.Errorf("%s was moved or replaced while it was open", g.dir)
	}
	return nil
}

func (g *generations) openCurrent() (*sift.DB, error) { return sift.Open(g.path(g.current), g.opts) }

// restoreNext fills and opens the next generation, which counts only after advance.
func (g *generations) restoreNext(stream io.Reader) (*sift.DB, error) {
	if err := errors.Join(g.checkPath(), g.removeOthers()); err != nil {
		return nil, err
	}
	next := g.path(g.current + 1)
	if err := (sift.Options{Key: g.opts.Key}).Restore(context.Background(), next, stream); err != nil {
		return nil, err
	}
	if err := g.checkPath(); err != nil { // a long stream leaves time for a move
		return nil, err
	}
	return sift.Open(next, g.opts)
}

func (g *generations) advance() error {
	if err := g.pointer.Put(currentKey, encodeNumber(g.current+1)); err != nil {
		return err
	}
	g.current++
	return nil
}

// noteSnapshot records the last command in a snapshot that the current state was the source
// of, or came from. Raft's index for it is higher if it ends on a barrier or a user's restore.
func (g *generations) noteSnapshot(id string, lastCommand uint64) error {
	return g.pointer.Put(snapshotKey, append(encodeNumber(lastCommand), id...))
}

// lastCommand returns the applied index from which a state holds all that a snapshot does.
func (g *generations) lastCommand(snapshot *raft.SnapshotMeta) (uint64, error) {
	note, err := g.pointer.Get(snapshotKey)
	if err != nil && !errors.Is(err, sift.ErrNotFound) {
		return 0, err
	}
	if len(note) < numberBytes || string(note[numberBytes:]) != snapshot.ID {
		return snapshot.Index, nil
	}
	return decodeNumber(note[:numberBytes])
}

// removeOthers removes replaced generations and those that a crash left unfinished.
func (g *generations) removeOthers() error {
	// After a failed advance, the disk may name either of two generations.
	if err := g.pointer.Err(); err != nil {
		return err
	}
	entries, err := fs.ReadDir(g.root.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, generationPrefix) && name != generationName(g.current) {
			if err := g.root.RemoveAll(name); err != nil {
				return err
			}
		}
	}
	return nil
}
