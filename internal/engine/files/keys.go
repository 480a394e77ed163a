package files

import (
	"cmp"
	"math"
	"slices"

	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine/files/manifest"
)

// A plain store can be repaired without its manifest, and an encrypted one must be too, though
// the manifest has its data keys. So each manifest comes with a spare copy of them, which Open
// never needs: a header, and then no bytes, sealed so that the header is authenticated.
func writeSpareKeys(dir *Directory, keys *base.Keys) (name string, err error) {
	file, err := dir.New(base.KeysFile)
	if err != nil {
		return "", err
	}
	header, cipher := keys.Begin(base.KeysFile, base.Header{Identity: base.NewIdentity()})
	_, err = file.Write(cipher.Seal(header, int64(len(header)), nil, nil))
	if err = vfs.Finish(file, err); err != nil {
		dir.Discard(file.Name(), nil)
		return "", err
	}
	return file.Name(), nil
}

// Rekey starts a manifest under other keys, which names these logs. The rename that puts it in
// force is the one moment at which the store's key changes.
func (c *Catalog) Rekey(keys *base.Keys, logs []manifest.Log, publish func(*Tree)) error {
	return c.install(true, func(edit *manifest.Edit, _ *Tree) error {
		edit.Logs = logs
		return nil
	}, keys, publish)
}

// DropOldHistory drops the kept logs that are under an earlier data key, which are the oldest.
func (c *Catalog) DropOldHistory(publish func(*Tree)) error {
	old := func(history manifest.History) (count int64) {
		for i, log := range history {
			if log.DataKey != c.dir.Keys.Current() {
				count = int64(i + 1)
			}
		}
		return count
	}
	if old(c.State().History) == 0 {
		return nil
	}
	return c.Install(false, func(edit *manifest.Edit, _ *Tree) error {
		edit.Dropped = old(c.state.History)
		return nil
	}, publish)
}

// ReadSpareKeys returns an error if there are spare copies and none opens. After a crash one may be
// torn or stale beside a sound one, so keys learn nothing from them.
func (l *Listing) ReadSpareKeys(keys *base.Keys) error { return l.learnSpareKeys(keys.Clone()) }

func (l *Listing) learnSpareKeys(keys *base.Keys) (failure error) {
	for _, num := range slices.Backward(l.Files[base.KeysFile]) {
		data, err := readStart(l.Dir, base.KeysFile.Name(num), math.MaxInt32)
		if err == nil {
			err = openSpareKeys(keys, PathOf(l.Dir, base.KeysFile, num), data)
		}
		if err == nil {
			return nil
		}
		failure = cmp.Or(failure, err)
	}
	return failure
}

func openSpareKeys(keys *base.Keys, path string, data []byte) error {
	_, cipher, err := keys.Open(base.KeysFile, path, data)
	if err != nil {
		return err
	}
	end := cipher.HeaderBytes()
	if _, ok := cipher.Open(nil, int64(end), nil, data[end:]); !ok {
		return base.Corrupt(path, int64(end), base.Altered)
	}
	return nil
}

// readStart reads up to n bytes of a file.
func readStart(dir vfs.Dir, name string, n int64) ([]byte, error) {
	file, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	start := make([]byte, min(n, file.Size()))
	if got, err := file.ReadAt(start, 0); got < len(start) {
		return nil, err
	}
	return start, nil
}

// Unlock teaches keys the data keys of a store whose manifest may be damaged or lost. It returns
// ErrKey unless keys fit the store, as far as any file shows.
func (l *Listing) Unlock(keys *base.Keys) error {
	if manifests := l.Files[base.ManifestFile]; len(manifests) > 0 {
		if _, err := ReadLog(l.Dir, keys, base.ManifestFile, slices.Max(manifests)); !IsLost(err) {
			return err
		}
	}
	if err := l.learnSpareKeys(keys); len(l.Files[base.KeysFile]) > 0 && !IsLost(err) {
		return err
	}
	var misfit error
	for _, kind := range [...]base.FileKind{base.LogFile, base.TableFile} {
		for _, num := range l.Files[kind] {
			start, err := readStart(l.Dir, kind.Name(num), base.HeaderBytes)
			if err != nil && !IsLost(err) {
				return err
			}
			path := PathOf(l.Dir, kind, num)
			if header, err := kind.ParseHeader(path, start); err == nil {
				if keys == nil && !header.Encrypted {
					return nil
				}
				misfit = cmp.Or(misfit, keys.Check(path, header), base.Corrupt(l.Dir.Path(), 0, "every copy of the data keys is lost"))
			}
		}
	}
	return misfit
}
