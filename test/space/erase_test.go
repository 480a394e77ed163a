package space

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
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

func TestErasedNeighbourOfLargeValuesIsInNoFile(t *testing.T) {
	for name, n := range map[string]int{"in a value file": 1, "in a kept log": 20} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				disk, secret := faultfs.New(), []byte("zoe@example.com")
				s := openSimulated(t, disk, sift.Options{}, 5*kib)
				s.fill(n)
				ok(t, s.Put(secret, make([]byte, 2*kib)), s.Flush(), s.Delete(secret), s.Compact(t.Context(), sift.Prefix(secret)))
				findsNo(t, disk, "after Compact", secret)
				s.check()
			})
		})
	}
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
				valueBytes := func(i int) int {
					if seed%2 == 1 && i%20 == 0 {
						return base.LargeValueBytes << (i / 20 % 3)
					}
					return 40
				}
				for round := range 12 {
					for range 300 {
						if i := random.IntN(n); random.IntN(40) == 0 {
							ok(t, s.DeleteRange(sift.Range{Start: tagged(i), End: tagged(i + 1 + random.IntN(20))}))
						} else {
							ok(t, s.Put(tagged(i), append(tag(-i-1), make([]byte, valueBytes(i))...)))
						}
					}
					if random.IntN(3) == 0 {
						time.Sleep(5 * time.Second)
					}
					i := random.IntN(n)
					if round%2 == 0 {
						i -= i % 20
					}
					ok(t, s.Delete(tagged(i)), s.Compact(t.Context(), sift.Prefix(tagged(i))))
					findsNo(t, disk, "after Compact", tag(i), tag(-i-1))
				}
			})
		})
	}
}

func TestCompactReportsAFileThatItCannotRemove(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there any refusal may be for a reader in another process")
	}
	inBubble(t, func(t *testing.T) {
		disk, secret := faultfs.New(), []byte("zoe@example.com")
		s := openSimulated(t, disk, sift.Options{}, 10)
		disk.Inject(faultfs.On("*", faultfs.Remove).Fail(faultfs.Fault{Err: faultfs.ErrInjected}))
		ok(t, s.Put(secret, nil), s.Delete(secret))
		if err := s.Compact(t.Context(), sift.Range{}); !errors.Is(err, faultfs.ErrInjected) {
			t.Errorf("got %v", err)
		}
		disk.Inject(nil)
		ok(t, s.Compact(t.Context(), sift.Range{}))
		findsNo(t, disk, "after Compact", secret)
	})
}

// A cursor that passes many deletes may leave a range delete in the memtable, from the key it sought.
func TestCursorDoesNotBringAnErasedKeyBackToAFile(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk, secret := faultfs.New(), append(key(0), "zoe@example.com"...)
		s := openSimulated(t, disk, sift.Options{NoSync: true, Compression: sift.NoCompression}, 100)
		s.fill(3000)
		ok(t, s.Put(secret, nil), s.Flush(), s.Delete(secret))
		for i := range 300 {
			ok(t, s.delete(1+i))
		}
		ok(t, s.Flush())
		for range s.Scan(sift.Range{Start: secret}) {
			break
		}
		ok(t, s.Compact(t.Context(), sift.Range{}), s.put(0), s.Flush())
		findsNo(t, disk, "after the next flush", secret[len(key(0)):])
	})
}

func TestSeekingAnErasedKeyDoesNotStoreIt(t *testing.T) {
	for name, bounds := range map[string]func(secret []byte) sift.Range{
		"as the start": func(secret []byte) sift.Range { return sift.Range{Start: secret} },
		"as the end":   func(secret []byte) sift.Range { return sift.Range{Start: key(900), End: secret} },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				disk, secret := faultfs.New(), append(key(1000), "zoe@example.com"...)
				s := openSimulated(t, disk, sift.Options{NoSync: true, Compression: sift.NoCompression}, 100)
				s.fill(3000)
				ok(t, s.Put(secret, nil), s.Flush(), s.Delete(secret), s.Compact(t.Context(), sift.Range{}))
				for i := range 200 {
					ok(t, s.delete(900+i))
				}
				for range s.Scan(bounds(secret)) {
					break
				}
				if ok(t, s.Flush()); s.Stats().Runs[0].Tables[0].RangeDeletes == 0 {
					t.Error("the scan left no bridge")
				}
				findsNo(t, disk, "after the next flush", secret[len(key(1000)):])
				s.check()
			})
		})
	}
}

func TestCompactWaitsForAFlushThatHoldsTheOldTables(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		disk, secret := faultfs.New(), []byte("zoe@example.com")
		s := openSimulated(t, disk, sift.Options{Compression: sift.NoCompression}, 10)
		s.fill(100)
		ok(t, s.Put(secret, nil), s.Flush(), s.Delete(secret), s.Flush())
		var tables atomic.Int64 // The merge's comes first, and takes a second. The flush's takes two.
		disk.Inject(func(op faultfs.Op) faultfs.Fault {
			if faultfs.On("*.sst", faultfs.Create)(op) {
				time.Sleep(time.Duration(tables.Add(1)) * time.Second)
			}
			return faultfs.Fault{}
		})
		flushed := make(chan error, 1)
		time.AfterFunc(time.Second/2, func() { flushed <- errors.Join(s.put(0), s.Flush()) })
		ok(t, s.Compact(t.Context(), sift.Range{}))
		findsNo(t, disk, "after Compact", secret)
		ok(t, <-flushed)
	})
}
