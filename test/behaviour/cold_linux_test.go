package behaviour

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/siftkv/sift"
)

// evict drops a closed store's files from the page cache.
func evict(b *testing.B, dir string) {
	paths, err := filepath.Glob(filepath.Join(dir, "*"))
	ok(b, err)
	for _, path := range paths {
		file, err := os.Open(path)
		ok(b, err)
		ok(b, unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
		ok(b, file.Close())
	}
}

// BenchmarkColdGetMany reads 256 keys from the disk, together and one by one.
func BenchmarkColdGetMany(b *testing.B) {
	const stored = 300_000
	dir := b.TempDir()
	db, err := sift.Open(dir, sift.Options{NoSync: true})
	ok(b, err)
	for i := range stored {
		ok(b, db.Put(key(i), noise(i, 100)))
	}
	ok(b, db.Close())
	keys, random := make([][]byte, 256), rand.New(rand.NewPCG(1, 2))
	for i := range keys {
		keys[i] = key(random.IntN(stored))
	}
	for name, read := range map[string]func(*testing.B, *sift.DB){
		"GetMany": func(b *testing.B, db *sift.DB) {
			_, err := db.GetMany(keys)
			ok(b, err)
		},
		"loop": func(b *testing.B, db *sift.DB) {
			for _, k := range keys {
				_, err := db.Get(k)
				ok(b, err)
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				evict(b, dir)
				b.StartTimer()
				db, err := sift.Open(dir, sift.Options{ReadOnly: true})
				ok(b, err)
				read(b, db)
				ok(b, db.Close())
			}
		})
	}
}
