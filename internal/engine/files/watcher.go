package files

import (
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

// Watcher follows the manifest of a store that another process writes. It belongs to one goroutine.
type Watcher struct {
	Dir  vfs.Dir
	Keys *base.Keys

	state manifest.State
	read  version // when the state was
}

// version changes with every edit, since manifests only grow.
type version struct {
	newest base.FileNum
	bytes  int64
}

// WithState calls use with the state in force, and again as UntilStable would. It reads the manifest
// only if that has changed.
func (w *Watcher) WithState(use func(manifest.State) error) error {
	return UntilStable(w.Dir, func(l *Listing) error {
		now, err := l.version()
		if err == nil && (now != w.read || now == version{}) {
			w.read = version{}
			w.state, err = l.State(w.Keys)
		}
		if err != nil {
			return err
		}
		w.read = now
		return use(w.state)
	})
}

func (l *Listing) version() (version, error) {
	manifests := l.Files[base.ManifestFile]
	if len(manifests) == 0 {
		return version{}, nil
	}
	newest := manifests[len(manifests)-1]
	file, err := l.Dir.Open(base.ManifestFile.Name(newest))
	if err != nil {
		return version{}, err
	}
	defer file.Close()
	return version{newest, file.Size()}, nil
}
