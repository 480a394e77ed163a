package vfs_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/siftkv/sift/internal/base/vfs"
)

func tempDir(t testing.TB) vfs.Dir { return openDir(t, vfs.OS, t.TempDir()) }

// tempFile makes a directory that holds "file", and returns that file's path too.
func tempFile(t testing.TB, size int) (vfs.Dir, string) {
	dir := tempDir(t)
	writeFile(t, dir, "file", randomBytes(size))
	return dir, filepath.Join(dir.Path(), "file")
}

func TestTruncationUnderAMappingIsAnError(t *testing.T) {
	dir, path := tempFile(t, 1<<20)
	buf := make([]byte, 600)
	r := opened(t, dir.Map, "file")
	must(t, second(r.ReadAt(buf, 300<<10)))
	must(t, os.Truncate(path, 128<<10))
	for _, off := range []int64{300 << 10, 900 << 10, 128<<10 - 100} {
		if _, err := r.ReadAt(buf, off); err == nil {
			t.Errorf("read at %d worked", off)
		}
	}
	must(t, second(r.ReadAt(buf, 0)))
	if debug.SetPanicOnFault(false) {
		t.Error("ReadAt left SetPanicOnFault on")
	}
}

func TestTruncationUnderALogIsAnError(t *testing.T) {
	record := randomBytes(140)
	for _, records := range []int{1, 5000} { // before and after the window is mapped
		dir := tempDir(t)
		log := created(t, dir.CreateLog, "log")
		for range records {
			must(t, log.Append(record))
		}
		must(t, os.Truncate(filepath.Join(dir.Path(), "log"), 0))
		if log.Append(record) == nil || second(log.Write(record)) == nil && log.Sync() == nil {
			t.Errorf("after %d records, a write to a truncated log worked", records)
		}
	}
}

func TestMapHoldsNoDescriptorAndAllocatesNothing(t *testing.T) {
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(entries)
	}
	dir, _ := tempFile(t, 1<<20)
	buf := make([]byte, 600)
	before := descriptors()
	r := opened(t, dir.Map, "file")
	if after := descriptors(); after > before {
		t.Errorf("descriptors rose from %d to %d", before, after)
	}
	if n := testing.AllocsPerRun(5000, func() { _, _ = r.ReadAt(buf, rand.Int64N(1<<19)) }); n > 0 {
		t.Errorf("%v allocations a read", n)
	}
}

func TestNearlyEmptyLogStaysSmall(t *testing.T) {
	dir := tempDir(t)
	log := created(t, dir.CreateLog, "log")
	must(t, second(log.Write([]byte("header"))), log.Sync(), log.Append([]byte("record")))
	if size := opened(t, dir.Open, "log").Size(); size > 64<<10 {
		t.Errorf("the log takes %d bytes", size)
	}
}

func evict(t testing.TB, path string) {
	f, err := os.Open(path)
	must(t, err)
	must(t, unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED), f.Close())
}

func TestColdFileReadsCorrectly(t *testing.T) {
	const size = 1<<20 + 5
	dir, path := tempFile(t, size)
	evict(t, path)
	r, got := opened(t, dir.Map, "file"), make([]byte, size)
	must(t, second(r.ReadAt(got[4000:4600], 4000)))
	must(t, second(r.ReadAt(got, 0)))
	if !bytes.Equal(got, randomBytes(size)) {
		t.Error("wrong bytes")
	}
}

func readers(dir vfs.Dir) map[string]func(string) (vfs.Reader, error) {
	return map[string]func(string) (vfs.Reader, error){"map": dir.Map, "pread": dir.Open}
}

func BenchmarkWarmRead(b *testing.B) {
	const size = 1 << 20
	dir, _ := tempFile(b, size)
	buf := make([]byte, 600)
	for name, open := range readers(dir) {
		b.Run(name, func(b *testing.B) {
			r := opened(b, open, "file")
			for off := int64(0); b.Loop(); off = (off + 7919) % (size / 2) {
				if _, err := r.ReadAt(buf, off); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkScan opens a file afresh and reads it through in prefetched windows.
func BenchmarkScan(b *testing.B) {
	const size, window = 64 << 20, 256 << 10
	dir, path := tempFile(b, size)
	buf := make([]byte, 600)
	for _, cold := range []bool{false, true} {
		b.Run(fmt.Sprint("cold=", cold), func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				if cold {
					evict(b, path)
				}
				r, err := dir.Map("file")
				for off := int64(0); err == nil && off < size-600; off += 600 {
					if off%window < 600 {
						r.Prefetch(off, 2*window)
					}
					_, err = r.ReadAt(buf, off)
				}
				must(b, err, r.Close())
			}
		})
	}
}

func BenchmarkColdRead(b *testing.B) {
	const size, reads = 256 << 20, 4096
	dir, path := tempFile(b, size)
	for name, open := range readers(dir) {
		for _, goroutines := range []int{1, 32} {
			b.Run(fmt.Sprint(name, "/", goroutines), func(b *testing.B) {
				for b.Loop() {
					b.StopTimer()
					evict(b, path)
					b.StartTimer()
					r, err := open("file")
					must(b, err)
					var wg sync.WaitGroup
					for range goroutines {
						wg.Go(func() {
							buf := make([]byte, 600)
							for range reads / goroutines {
								if _, err := r.ReadAt(buf, rand.Int64N(size-600)); err != nil {
									b.Error(err)
								}
							}
						})
					}
					wg.Wait()
					must(b, r.Close())
				}
				b.ReportMetric(float64(b.N)*reads/b.Elapsed().Seconds(), "reads/s")
			})
		}
	}
}

// logs compares a log with what it would cost with no reservation and no mapping.
var logs = map[string]func(vfs.Dir, string, vfs.Access) (vfs.File, error){"log": vfs.Dir.CreateLog, "plain": vfs.Dir.Create}

// BenchmarkAppend fills a log to a memtable's size.
func BenchmarkAppend(b *testing.B) {
	const records, burst = 500_000, 100
	record := randomBytes(140)
	for name, create := range logs {
		b.Run(name, func(b *testing.B) {
			var busy, pause time.Duration
			dir := tempDir(b)
			for b.Loop() {
				log, err := create(dir, "log", anyone)
				for i := 0; err == nil && i < records; i += burst {
					start := time.Now()
					for j := 0; err == nil && j < burst; j++ {
						err = log.Append(record)
					}
					took := time.Since(start)
					busy, pause = busy+took, max(pause, took)
				}
				must(b, err, log.Close(), dir.Remove("log"))
			}
			b.ReportMetric(float64(busy)/float64(b.N)/records, "ns/op")
			b.ReportMetric(float64(pause.Microseconds()), "µs-longest-pause")
		})
	}
}

func BenchmarkWriteAndSync(b *testing.B) {
	for name, create := range logs {
		for _, c := range []struct{ appends, bytes int }{{0, 140}, {0, 9000}, {10, 140}} {
			b.Run(fmt.Sprintf("%s/appends=%d/bytes=%d", name, c.appends, c.bytes), func(b *testing.B) {
				log, err := create(tempDir(b), "log", anyone)
				must(b, err)
				defer log.Close()
				record := randomBytes(c.bytes)
				for b.Loop() {
					for range c.appends {
						must(b, log.Append(record))
					}
					must(b, second(log.Write(record)), log.Sync())
				}
			})
		}
	}
}

// BenchmarkSyncAndNamed shows what it costs to check a log's name after each sync.
func BenchmarkSyncAndNamed(b *testing.B) {
	record := randomBytes(140)
	for _, named := range []bool{false, true} {
		b.Run(fmt.Sprint("named=", named), func(b *testing.B) {
			log := created(b, tempDir(b).CreateLog, "log")
			for b.Loop() {
				must(b, second(log.Write(record)), log.Sync())
				if named {
					must(b, log.Named("log"))
				}
			}
		})
	}
}
