package durability

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/internal/base/vfs/faultfs"
)

// specimen is a small store to damage. Its newer runs overwrite and delete keys of the
// older ones, so that a table which went unread would show as an older value.
type specimen struct {
	disk
	want state
	keys []string

	tried, refused, readErrors, verifyErrors int
}

// newSpecimen returns a closed store of three runs, and the image of it from before Close.
func newSpecimen(t *testing.T, opts sift.Options) (closed, killed *specimen) {
	d, g, repeats := newDisk(t), newGenerator(1, 60, 6, 20), 3 // repeats give Snappy something to do
	if opts.Filter.Kind == sift.Ribbon {
		g, repeats = newGenerator(1, 140, 6, 8), 1 // a table of fewer keys gets a Bloom filter
	}
	d.key = opts.Key
	opts.MemtableBytes, opts.Compaction = roomy.MemtableBytes, sift.Tiered
	d.forbidMerges()
	db, want := d.open(opts), state{}
	var all []edit
	for _, key := range g.keys {
		all = append(all, edit{key: key, value: strings.Repeat(g.put(key).value, repeats)})
	}
	for _, batch := range [][]edit{
		all,
		{g.put(g.keys[2]), {key: g.keys[5]}, g.put(g.keys[20]), g.put(g.keys[30]), {key: g.keys[40], end: g.keys[42]}},
		{{key: g.keys[10], end: g.keys[12]}, {key: g.keys[20]}, g.put(g.keys[11]), g.put(g.keys[30])},
	} {
		must(t, db.Flush(), apply(db, false, batch...))
		want = want.after(batch...)
	}
	image := d.killed()
	must(t, db.Close())
	d.Inject(nil)
	db = d.open(readOnly)
	if runs := db.Stats().Runs; len(runs) != 3 {
		t.Fatalf("the store has %d runs", len(runs))
	}
	must(t, db.Close())
	return &specimen{disk: d, want: want, keys: g.keys}, &specimen{disk: image, want: want, keys: g.keys}
}

// newSpecimenOfValues returns a closed store with a kept log and a value file. Each has a dead value.
func newSpecimenOfValues(t *testing.T, opts sift.Options) *specimen {
	d, g := newDisk(t), newGenerator(1, 5, 6, 200)
	d.key, opts.MemtableBytes = opts.Key, roomy.MemtableBytes
	d.forbidMerges()
	large := func(i int) edit { return edit{key: g.keys[i], value: strings.Repeat(g.put(g.keys[i]).value, 350)} }
	db, want := d.open(opts), state{}
	for _, batch := range [][]edit{
		{large(0), large(1)},
		{large(2), large(2), large(3), large(4)},
		{{key: g.keys[0]}, g.put(g.keys[3])},
	} {
		must(t, db.Flush(), apply(db, false, batch...))
		want = want.after(batch...)
	}
	must(t, db.Close())
	if d.Inject(nil); len(d.paths("*.val")) != 1 || len(d.paths("*.log")) != 3 {
		t.Fatalf("the store has %q", d.paths("*"))
	}
	return &specimen{disk: d, want: want, keys: g.keys}
}

func TestNoDamagedValueFileGivesAWrongAnswer(t *testing.T) {
	t.Parallel()
	for name, key := range map[string][]byte{"plain": nil, "encrypted": storeKey} {
		inBubble(t, name, func(t *testing.T) {
			s := newSpecimenOfValues(t, sift.Options{Key: key})
			files := s.Files()
			for _, name := range []string{s.paths("*.log")[0], s.paths("*.val")[0]} {
				for off := int(*seedFlag % 29); off < len(files[name]); off += 87 * stride(5) {
					noticed := s.refused + s.readErrors + s.verifyErrors
					s.try(fmt.Sprintf("%s at %d", path.Base(name), off), s.with(name, flipped(files[name], off, 1<<(off%8))))
					if s.refused+s.readErrors+s.verifyErrors == noticed {
						t.Fatalf("Verify passed %s with byte %d changed", name, off)
					}
				}
			}
			s.eachFile()
		})
	}
}

// forbidMerges lets flushes make tables, but not merges, whatever the policy wants.
func (d disk) forbidMerges() {
	table := faultfs.On("*.sst", faultfs.Create)
	d.Inject(faultfs.Match(func(op faultfs.Op) bool {
		return table(op) && bytes.Contains(debug.Stack(), []byte("(*RunWriter).rewrite"))
	}).Fail(injected))
}

// try holds a damaged image to the promise: every answer is right or is ErrCorrupt. It reads
// the image as it is, and then after a merge that could launder the damage.
func (s *specimen) try(what string, image disk) {
	s.t.Helper()
	s.tried++
	if !s.whileOpen(what, image, readOnly, s.readAndVerify) {
		s.refused++
	}
	s.whileOpen(what+", after a merge", image, tiny, s.mergeAndRead)
}

func (s *specimen) whileOpen(what string, image disk, opts sift.Options, use func(string, *sift.DB)) (opened bool) {
	db, err := image.openOrUntouched(what, opts)
	if err != nil {
		s.wantCorrupt(what, err)
		return false
	}
	defer db.Close()
	use(what, db)
	return true
}

func (s *specimen) read(what string, db *sift.DB) (failed bool) {
	excused, err := wrongAnswer(db, s.want, s.keys, sift.ErrCorrupt)
	if err != nil {
		s.t.Fatalf("%s: %v", what, err)
	}
	return excused > 0
}

func (s *specimen) readAndVerify(what string, db *sift.DB) {
	failed, err := s.read(what, db), db.Verify(context.Background())
	switch {
	case failed:
		s.readErrors++
	case err != nil:
		s.verifyErrors++
	default:
		return
	}
	s.wantCorrupt(what+", in Verify", err)
}

func (s *specimen) mergeAndRead(what string, db *sift.DB) {
	if err := db.Compact(context.Background(), sift.Range{}); err != nil {
		s.wantCorrupt(what, err)
	}
	s.read(what, db)
}

func (s *specimen) wantCorrupt(what string, err error) {
	s.t.Helper()
	if corrupt, ok := errors.AsType[*sift.CorruptError](err); !ok || corrupt.File == "" {
		s.t.Fatalf("%s: got %v, want a CorruptError that names a file", what, err)
	}
}

func (s *specimen) report() {
	s.t.Logf("%d damaged images: Open refused %d, reads failed in %d, and only Verify in %d; the rest had lost nothing",
		s.tried, s.refused, s.readErrors, s.verifyErrors)
}

// eachByte tries damage at every offset of the files that match a pattern.
func (s *specimen) eachByte(pattern string, damage func(data []byte, off int) []byte) {
	s.t.Helper()
	files := s.Files()
	for _, name := range s.paths(pattern) {
		for off := 0; off < len(files[name]); off += slowStride(13) {
			s.try(fmt.Sprintf("%s at %d", path.Base(name), off), s.with(name, damage(files[name], off)))
		}
	}
}

func TestNoFlippedByteGivesAWrongAnswer(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options sift.Options
		mask    func(off int) byte
	}{
		"one bit": {sift.Options{}, func(off int) byte { return 1 << ((uint64(off) + *seedFlag) % 8) }},
		"all bits, uncompressed and encrypted, with Ribbon": {
			sift.Options{Key: storeKey, Compression: sift.NoCompression, Filter: sift.FilterOptions{Kind: sift.Ribbon, PrefixBytes: 4}},
			func(int) byte { return 0xff },
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			s, _ := newSpecimen(t, c.options)
			s.eachByte("sift-*", func(data []byte, off int) []byte { return flipped(data, off, c.mask(off)) })
			s.report()
		})
	}
}

func TestNoTruncatedFileGivesAWrongAnswer(t *testing.T) {
	t.Parallel()
	inBubble(t, "closed", func(t *testing.T) {
		s, _ := newSpecimen(t, sift.Options{})
		s.eachByte("sift-*", func(data []byte, off int) []byte { return data[:off] })
		s.report()
	})
}

// eachFile removes, empties, zeroes and swaps the files, and puts each in another's place.
func (s *specimen) eachFile() {
	files, names := s.Files(), s.paths("sift-*")
	for _, a := range names {
		s.try("without "+a, s.without(a))
		s.try(a+" emptied", s.with(a, nil))
		s.try(a+" zeroed", s.with(a, make([]byte, len(files[a]))))
		for _, b := range names {
			if a != b {
				s.try(a+" replaced by "+b, s.with(a, files[b]))
			}
			if a < b {
				s.try(a+" swapped with "+b, s.with(a, files[b]).with(b, files[a]))
			}
		}
	}
	s.report()
}

func TestNoMissingOrSwappedFileGivesAWrongAnswer(t *testing.T) {
	t.Parallel()
	inBubble(t, "closed", func(t *testing.T) {
		s, _ := newSpecimen(t, sift.Options{})
		s.eachFile()
	})
	inBubble(t, "killed", func(t *testing.T) {
		_, s := newSpecimen(t, sift.Options{})
		s.eachFile()
	})
	inBubble(t, "killed and encrypted", func(t *testing.T) {
		_, s := newSpecimen(t, sift.Options{Key: storeKey})
		s.eachFile()
	})
	// It has no table yet, so it is the easiest to mistake for a creation that was cut short.
	inBubble(t, "killed while new", func(t *testing.T) {
		d, g := newDisk(t), newGenerator(1, 40, 6, 50)
		want := fill(t, d.open(roomy), g, state{}, 5)
		(&specimen{disk: d.killed(), want: want, keys: g.keys}).eachFile()
	})
}

// Tables and blocks of one size, each with a sound checksum, differ only in where they belong.
func TestSoundBytesInTheWrongPlaceAreCorrupt(t *testing.T) {
	t.Parallel()
	inBubble(t, "closed", func(t *testing.T) {
		s := &specimen{disk: newDisk(t)}
		s.forbidMerges()
		db := s.open(sift.Options{Compression: sift.NoCompression, Compaction: sift.Tiered})
		for _, letter := range []byte("ab") {
			var batch []edit
			for i := range 4 {
				batch = append(batch, edit{key: fmt.Sprint(i), value: string(bytes.Repeat([]byte{letter + byte(i)}, 4000))})
			}
			s.want = s.want.after(batch...)
			must(t, apply(db, false, batch...), db.Flush())
		}
		must(t, db.Close())

		type block struct {
			file       string
			start, end int
		}
		var blocks []block
		files := s.Files()
		for _, name := range s.paths("*.sst") {
			// A block is a checksum, a kind, a length and a payload. Each here holds one value.
			for start := base.HeaderBytes; ; {
				length, n := binary.Uvarint(files[name][start+5:])
				if length < 4000 {
					break
				}
				end := start + 5 + n + int(length)
				blocks, start = append(blocks, block{name, start, end}), end
			}
		}
		if len(blocks) != 8 {
			t.Fatalf("found %d data blocks", len(blocks))
		}
		for _, to := range blocks {
			for _, from := range blocks {
				if data := files[to.file]; from != to {
					moved := slices.Concat(data[:to.start], files[from.file][from.start:from.end], data[to.end:])
					s.try(fmt.Sprint(to, " replaced by ", from), s.with(to.file, moved))
				}
			}
		}
		s.eachFile()
	})
}
