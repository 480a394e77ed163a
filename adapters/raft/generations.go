package siftraft

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/siftkv/sift"
)

const generationPrefix = "state-"

var currentKey = []byte("generation")

// generations lets one store replace another atomically. Each has a numbered
// directory, and a tiny store beside them holds the number of the current one.
// Unlike a rename, a write to that store is atomic and durable on every system.
type generations struct {
	dir     string
	opts    sift.Options
	pointer *sift.DB // its lock also keeps other processes out of dir
	current uint64
}

func openGenerations(dir string, opts sift.Options) (*generations, error) {
	pointer, err := sift.Open(filepath.Join(dir, "current"), sift.Options{MustExist: opts.MustExist, Logger: opts.Logger})
	if err != nil {
		return nil, err
	}
	current, err := readNumber(pointer, currentKey)
	if err != nil {
		return nil, errors.Join(err, pointer.Close())
	}
	return &generations{dir: dir, opts: opts, pointer: pointer, current: current}, nil
}

func (g *generations) path(n uint64) string {
	return filepath.Join(g.dir, fmt.Sprintf("%s%06d", generationPrefix, n))
}

func (g *generations) openCurrent() (*sift.DB, error) { return sift.Open(g.path(g.current), g.opts) }

// restoreNext fills and opens the next generation, which counts only after advance.
func (g *generations) restoreNext(stream io.Reader) (*sift.DB, error) {
	if err := g.removeOthers(); err != nil {
		return nil, err
	}
	next := g.path(g.current + 1)
	if err := sift.Restore(context.Background(), next, stream); err != nil {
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

// removeOthers removes replaced generations and those that a crash left unfinished.
func (g *generations) removeOthers() error {
	// After a failed advance, the disk may name either of two generations.
	if err := g.pointer.Err(); err != nil {
		return err
	}
	entries, err := os.ReadDir(g.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(g.dir, entry.Name())
		if strings.HasPrefix(entry.Name(), generationPrefix) && path != g.path(g.current) {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		}
	}
	return nil
}
