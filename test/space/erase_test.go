package space

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// findsNo fails the test if any file holds one of the secrets.
func findsNo(t *testing.T, disk *faultfs.FS, when string, secrets ...[]byte) {
	t.Helper()
	for name, data := range disk.Files() {
		for _, secret := range secrets {
			if bytes.Contains(data, secret) {
				t.Fatalf("%s, %s holds %q", when, name, secret)
			}
		}
	}
}

func TestDeletedLastKeyOfATableIsInNoFileAfterCompact(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk, secret := faultfs.New(), []byte("zoe@example.com")
		s := openSimulated(t, disk, sift.Options{}, 10)
		s.fill(10)
		ok(t, s.Put(secret, nil), s.Flush(), s.Delete(secret), s.Compact(t.Context(), sift.Range{}))
		findsNo(t, disk, "after Compact", secret)
		ok(t, s.Close())
		findsNo(t, disk, "after Close", secret)
	})
}

// Keys are stored without the prefix that they share, so each ends in a tag of its own to look for.
func TestErasedKeysAndValuesAreInNoFile(t *testing.T) {
	tag := func(i int) []byte { return fmt.Appendf(nil, "<%016x>", rand.NewPCG(uint64(i), 2).Uint64()) }
	tagged := func(i int) []byte { return append(key(i), tag(i)...) }
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				const n = 600
				disk, random := faultfs.New(), rand.New(rand.NewPCG(seed, 0))
				s := openSimulated(t, disk, sift.Options{
					NoSync: true, MemtableBytes: 8 * kib, Compression: sift.NoCompression, Compaction: sift.Strategy(1 + seed%3),
				}, 0)
				for range 12 {
					for range 300 {
						if i := random.IntN(n); random.IntN(40) == 0 {
							ok(t, s.DeleteRange(sift.Range{Start: tagged(i), End: tagged(i + 1 + random.IntN(20))}))
						} else {
							ok(t, s.Put(tagged(i), append(tag(-i-1), make([]byte, 40)...)))
						}
					}
					if random.IntN(3) == 0 {
						time.Sleep(5 * time.Second)
					}
					i := random.IntN(n)
					ok(t, s.Delete(tagged(i)), s.Compact(t.Context(), sift.Prefix(tagged(i))))
					findsNo(t, disk, "after Compact", tag(i), tag(-i-1))
				}
			})
		})
	}
}
