package backup

import (
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
)

func TestABackupIsAsPrivateAsItsSource(t *testing.T) {
	root := t.TempDir()
	src, repo, dst := filepath.Join(root, "src"), filepath.Join(root, "repo"), filepath.Join(root, "dst")
	db := open(t, src, sift.Options{})
	model{}.write(t, db, seeded(1), 5)
	ok(t, db.Close())
	modes{0o700, 0o600}.set(t, src)
	mkdirWithMode(t, repo, 0o777)
	r := backup.Repo{Storage: backup.Dir(repo)}
	_, err := r.Save(t.Context(), open(t, src, sift.Options{ReadOnly: true}))
	ok(t, err)
	ok(t, r.Restore(t.Context(), dst, latest))
	for _, path := range append(append(glob(t, repo, "*"), glob(t, dst, "*")...), dst) {
		if mode := fs.FileMode(stat(t, path).Mode); mode&0o077 != 0 {
			t.Errorf("%s has mode %o", path, mode.Perm())
		}
	}
}
