package backup_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/backup"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// setUp returns a store and a directory, which the function removes.
func setUp() (db *sift.DB, dir string, done func()) {
	dir, err := os.MkdirTemp("", "sift")
	check(err)
	db, err = sift.Open(filepath.Join(dir, "orders"), sift.Options{HistoryBytes: 1 << 30})
	check(err)
	return db, dir, func() { check(errors.Join(db.Close(), os.RemoveAll(dir))) }
}

func printOrder(dir string) {
	db, err := sift.Open(dir, sift.Options{ReadOnly: true})
	check(err)
	defer db.Close()
	status, err := db.Get([]byte("order:1"))
	check(err)
	fmt.Printf("%s\n", status)
}

// A nightly job saves, and keeps thirty days.
func ExampleRepo_Save() {
	db, dir, done := setUp()
	defer done()
	ctx := context.Background()
	check(db.Put([]byte("order:1"), []byte("paid")))

	repo := backup.Repo{Storage: backup.Dir(filepath.Join(dir, "backups"))}
	point, err := repo.Save(ctx, db)
	check(err)
	check(repo.Prune(ctx, time.Now().AddDate(0, 0, -30)))
	check(repo.Verify(ctx))

	check(db.DeleteAll()) // by mistake
	check(repo.Restore(ctx, filepath.Join(dir, "restored"), point.Time))
	printOrder(filepath.Join(dir, "restored"))
	// Output: paid
}

// A service backs itself up as it runs, and stops the backup before it closes the store.
func ExampleRepo_Follow() {
	db, dir, done := setUp()
	defer done()

	repo := backup.Repo{Storage: backup.Dir(filepath.Join(dir, "backups"))}
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- repo.Follow(ctx, db) }()

	check(db.Put([]byte("order:1"), []byte("shipped")))
	waitUntilBackedUp(repo, db)
	stop()
	fmt.Println(<-ended)

	check(repo.Restore(context.Background(), filepath.Join(dir, "restored"), time.Time{}))
	printOrder(filepath.Join(dir, "restored"))
	// Output:
	// context canceled
	// shipped
}

func waitUntilBackedUp(repo backup.Repo, db *sift.DB) {
	snapshot, err := db.NewSnapshot()
	check(err)
	defer snapshot.Close()
	for ; ; time.Sleep(10 * time.Millisecond) {
		points, err := repo.Points(context.Background())
		if check(err); len(points) > 0 && points[len(points)-1].Position == snapshot.Position() {
			return
		}
	}
}
