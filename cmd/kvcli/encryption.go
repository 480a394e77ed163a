package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs"
	"github.com/siftkv/sift/internal/engine"
	"github.com/siftkv/sift/internal/engine/files"
	"github.com/siftkv/sift/internal/tools/newstore"
	"github.com/siftkv/sift/internal/tools/stream"
	"github.com/siftkv/sift/internal/userinput"
)

// A key is never an argument, which other users could see in the list of processes.
const (
	keyVariable     = "KVCLI_KEY"
	keyFileVariable = "KVCLI_KEY_FILE"
)

// takeKey finds the store's key. An empty variable is an error, or a failed lookup would make a plain store.
func (s *session) takeKey(c *call) (err error) {
	text, hasText := os.LookupEnv(keyVariable)
	path, hasPath := os.LookupEnv(keyFileVariable)
	key := &s.store.options.Key
	switch {
	case c.has("key-file"):
		*key, err = readKey(c.keyFile)
	case hasText && hasPath:
		err = usagef("set %s or %s, not both", keyVariable, keyFileVariable)
	case hasPath:
		*key, err = readKey(path)
	case hasText:
		if *key = userinput.DecodeKey(text); *key == nil {
			err = usagef("%s must be %s", keyVariable, userinput.KeyForms)
		}
	}
	return err
}

func readKey(path string) ([]byte, error) {
	key, err := userinput.ReadKey(expandHome(path))
	if err != nil {
		return nil, usageError{err}
	}
	return key, nil
}

// unlock returns the keys of the store in dir, which may be damaged or missing.
func unlock(dir string, key []byte) (*base.Keys, error) {
	keys, err := base.NewKeys(key)
	if err != nil {
		return nil, err
	}
	opened, err := vfs.OS.OpenDir(dir)
	if err != nil {
		return keys, err
	}
	defer opened.Close()
	return keys, files.UntilStable(opened, func(l *files.Listing) error { return l.Unlock(keys) })
}

// encrypted holds even if the user has forgotten to give the key.
func (s *store) encrypted() bool {
	if s.options.Key != nil || s.db != nil && !s.missing {
		return s.options.Key != nil
	}
	_, err := unlock(s.dir, nil)
	return errors.Is(err, sift.ErrKey)
}

func (s *session) rekey(c *call) error {
	if !c.has("new-key-file") {
		return usagef("rekey needs --new-key-file FILE")
	}
	key, err := interruptibly(c.ctx, func() ([]byte, error) { return readKey(c.newKeyFile) })
	if err != nil {
		return err
	}
	db, err := s.store.open(toChange)
	if err != nil {
		return err
	}
	if s.store.missing {
		return s.store.noStore()
	}
	if s.store.options.Key == nil {
		return usagef("the store is not encrypted; copy DST --new-key-file FILE makes one that is")
	}
	if err := db.Rekey(c.ctx, key); err != nil {
		return err
	}
	s.store.options.Key = key
	return s.acknowledge(nil, "OK")
}

func (s *session) copy(c *call) (err error) {
	key := s.store.options.Key
	switch {
	case c.args[0] == "":
		return usagef("DST is empty")
	case c.decrypt && c.has("new-key-file"):
		return usagef("give --decrypt or --new-key-file, not both")
	case c.decrypt:
		key = nil
	case c.has("new-key-file"):
		if key, err = interruptibly(c.ctx, func() ([]byte, error) { return readKey(c.newKeyFile) }); err != nil {
			return err
		}
	}
	db, err := s.store.existing()
	if err != nil {
		return err
	}
	var count int64
	err = s.await("copying", func() (err error) {
		count, err = s.store.copyTo(c.ctx, db, c.args[0], key)
		return err
	})
	if err != nil {
		return err
	}
	form := "not encrypted"
	if key != nil {
		form = "encrypted"
	}
	result := struct {
		Keys      int64 `json:"keys"`
		Encrypted bool  `json:"encrypted"`
	}{count, key != nil}
	return report(s, result, func() { s.printf("copied %s to %s, %s\n", counted(count, "key"), brief([]byte(c.args[0])), form) })
}

// copyTo restores a snapshot of the store under any key or none, all or nothing.
func (s *store) copyTo(ctx context.Context, db *sift.DB, dst string, key []byte) (count int64, err error) {
	to := newstore.Destination{Env: engine.Env{FS: vfs.OS}, Settings: func(same base.Settings) base.Settings { return same }}
	if to.Path, err = filepath.Abs(dst); err != nil {
		return 0, err
	}
	source, err := vfs.OS.OpenDir(s.dir)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	snapshot, err := db.NewSnapshot()
	if err != nil {
		return 0, err
	}
	defer snapshot.Close()

	r, w := io.Pipe()
	var writer sync.WaitGroup
	defer writer.Wait()
	defer r.Close()
	writer.Go(func() {
		_, err := snapshot.WriteTo(w)
		w.CloseWithError(err)
	})
	from, _ := base.NewKeys(s.options.Key) // readKey has checked both.
	to.Keys, _ = base.NewKeys(key)
	in, err := stream.NewReader(r, from)
	if err != nil {
		return 0, err
	}
	return to.Load(ctx, in.Settings, files.AccessOf(source), in.Records)
}
