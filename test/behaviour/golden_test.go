package behaviour

import (
	"flag"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/siftkv/sift"
)

var writeGolden = flag.Bool("write-golden", false, "write testdata/store-v1, which must not exist; only for a new format")

// goldenDir holds the image of a store: a Ribbon run, a Bloom run and a live log. Every
// later version on every platform must read it, so it is never regenerated.
var goldenDir = filepath.Join("testdata", "store-v1")

// goldenKeys have 0 to 40 bytes and end in bytes from 0x80, where hashes that take a
// tail as signed chars part ways.
func goldenKeys() [][]byte {
	keys := [][]byte{{}}
	for length := 1; length <= 40; length++ {
		for variant := range 12 {
			key := noise(length, length)
			for i := max(0, length-7); i < length; i++ {
				key[i] |= 0x80
			}
			key[length-1] = byte(0x80 + variant*11)
			keys = append(keys, key)
		}
	}
	return keys
}

// writeGoldenStage writes a third of the keys, and one of each other kind of entry.
func writeGoldenStage(w writer, stage int) error {
	for i, key := range goldenKeys() {
		if i%3 == stage {
			if err := w.Put(key, []byte{byte(i), byte(i >> 8)}); err != nil {
				return err
			}
		}
	}
	for _, err := range []error{
		w.Delete(key(stage - 1)),
		w.DeleteRange(keyRange(stage+9, stage+10)),
		w.Put(key(stage), nil),
		w.Put(key(stage+10), make([]byte, 500)),
		w.PutEntry(sift.Entry{Key: key(stage + 20), Expires: time.Date(2200, 1, 1, 0, 0, 0, stage, time.UTC)}),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

func makeGoldenStore(t *testing.T) {
	s := open(t, sift.Options{Compaction: sift.Tiered, Filter: sift.FilterOptions{Kind: sift.Ribbon}})
	ok(t, writeGoldenStage(s, 0))
	s.opts.Filter = sift.FilterOptions{Kind: sift.Bloom, PrefixBytes: 3}
	s.reopen()
	ok(t, writeGoldenStage(s, 1))
	s.flush()
	ok(t, writeGoldenStage(s, 2))
	ok(t, os.MkdirAll(filepath.Dir(goldenDir), 0o755))
	ok(t, os.Mkdir(goldenDir, 0o755))
	for name, data := range stableFiles(t, s.dir) {
		ok(t, os.WriteFile(filepath.Join(goldenDir, name), data, 0o644))
	}
}

func TestStoredKeysAreFoundOnEveryPlatform(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		if *writeGolden {
			makeGoldenStore(t)
		}
		want := new(oracle)
		for stage := range 3 {
			ok(t, writeGoldenStage(want, stage))
		}
		s := open(t, sift.Options{})
		s.dir = filepath.Join(s.root, "golden")
		ok(t, os.CopyFS(s.dir, os.DirFS(goldenDir)))
		for _, s.opts = range []sift.Options{{ReadOnly: true}, {MustExist: true}} {
			s.reopen()
			tables := s.tables()
			if n := len(tables); n < 2 || tables[n-1].Filter != sift.Ribbon || tables[n-2].Filter != sift.Bloom {
				t.Fatalf("want a Bloom table over a Ribbon table, got %+v", tables)
			}
			want.check(t, s, key(0), key(1), key(10), key(11))
			for _, key := range goldenKeys() {
				want.checkScans(t, s, sift.Prefix(key[:min(3, len(key))]))
			}
			s.verify()
		}
	})
}
