package compatibility

import (
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
)

func TestBackupsSpanTheUpgrade(t *testing.T) {
	forEach(t, stores, func(t *testing.T, f fixture) {
		dir, before, after, repo := f.copy(t), newPath(t), newPath(t), backup.Repo{Storage: backup.Dir(newPath(t))}
		db := open(t, dir, readOnly)
		old, err := repo.Save(t.Context(), db)
		ok(t, err)
		ok(t, db.Close())
		db = open(t, dir, sift.Options{})
		apply(t, db, newWrites)
		_, err = repo.Save(t.Context(), db)
		ok(t, err)
		ok(t, repo.Verify(t.Context()))
		ok(t, repo.Restore(t.Context(), before, old.Time))
		ok(t, repo.Restore(t.Context(), after, time.Time{}))
		f.check(t, before, sift.Options{})
		f.then(newWrites).check(t, after, sift.Options{})
	})
}
