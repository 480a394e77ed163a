package sift_test

import (
	"fmt"
	"path/filepath"

	"github.com/siftkv/sift"
)

func ExampleNewPool() {
	dir, remove := scratchDir()
	defer remove()

	pool := sift.NewPool(64 << 20)
	for _, tenant := range []string{"ada", "grace"} {
		db, err := sift.Open(filepath.Join(dir, tenant), sift.Options{Pool: pool})
		check(err)
		defer db.Close()
		check(db.Put([]byte("owner"), []byte(tenant)))
		fmt.Println(tenant, "shares", db.Stats().Memory.BudgetBytes>>20, "MiB")
	}
	// Output:
	// ada shares 64 MiB
	// grace shares 64 MiB
}
