// Package hook lets tests and benchmarks replace what lies under a store, without
// adding to the public options.
package hook

import (
	"path/filepath"
	"sync"
	"time"

	"github.com/siftkv/sift/internal/base/vfs"
)

// Env is a store's surroundings. A zero field means the default.
type Env struct {
	FS          vfs.FS
	Now         func() time.Time
	EvenFilters bool  // every table gets the same bits a key
	TableBytes  int64 // the smallest target size of a table
}

var (
	mu   sync.Mutex
	envs = map[string]Env{}
)

// Set makes stores at or below dir use env, until undo is called.
func Set(dir string, env Env) (undo func()) {
	dir = filepath.Clean(dir)
	mu.Lock()
	defer mu.Unlock()
	envs[dir] = env
	return func() {
		mu.Lock()
		defer mu.Unlock()
		delete(envs, dir)
	}
}

// For returns the surroundings of the store in dir, with FS and Now filled in.
func For(dir string) Env {
	mu.Lock()
	defer mu.Unlock()
	dir = filepath.Clean(dir)
	env, found := envs[dir]
	for !found && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		env, found = envs[dir]
	}
	if env.FS == nil {
		env.FS = vfs.OS
	}
	if env.Now == nil {
		env.Now = time.Now
	}
	return env
}
