package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/siftkv/sift"
)

// BenchmarkLoad times a million entries from Open to Close, by three ways in.
func BenchmarkLoad(b *testing.B) {
	const entries, batchEntries = 1_000_000, 1000
	random := rand.New(rand.NewPCG(1, 2))
	var keys, values [][]byte
	var records, puts []byte
	for i := range entries {
		half := fmt.Sprintf("%016x%016x%018x", random.Uint64(), random.Uint64(), random.Uint64())
		keys, values = append(keys, fmt.Appendf(nil, "%016x", random.Uint64())), append(values, []byte(half+half))
		records = fmt.Appendf(records, `{"key":"%s","value":"%s"}`+"\n", keys[i], values[i])
		puts = fmt.Appendf(puts, "put %s %s\n", keys[i], values[i])
	}
	input := filepath.Join(b.TempDir(), "input")
	measure := func(name string, text []byte, load func(*session, *os.File) error) {
		if err := os.WriteFile(input, text, 0o666); err != nil {
			b.Fatal(err)
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				s := newSession(io.Discard, false)
				s.store.dir = b.TempDir()
				f, err := os.Open(input)
				if err = errors.Join(err, s.finish(b.Context(), load(s, f)), s.close(), f.Close()); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N)*entries/b.Elapsed().Seconds(), "entries/s")
		})
	}
	measure("library", nil, func(s *session, _ *os.File) (err error) {
		var batch sift.Batch
		for i := 0; i < entries && err == nil; i++ {
			if batch.Put(keys[i], values[i]); batch.Len() == batchEntries {
				err = s.store.apply(toCreate, &batch)
				batch.Reset()
			}
		}
		return err
	})
	measure("import", records, func(s *session, _ *os.File) error { return s.executeLine(b.Context(), "import '"+input+"'") })
	measure("script", puts, func(s *session, f *os.File) error { return s.script(b.Context(), f) })
}
