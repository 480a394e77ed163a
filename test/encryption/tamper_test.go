package encryption

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"path"
	"slices"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
	"github.com/siftkv/sift/wal"
)

// A part is a header, an extension, a block or a frame, and the means to give it sound checksums.
type part struct {
	start, end int
	fix        func(file []byte)
}

func headerAt(start int) part {
	return part{start, start + base.HeaderBytes, func(file []byte) {
		binary.LittleEndian.PutUint32(file[start+28:], crc32.Checksum(file[start:start+28], crc32.MakeTable(crc32.Castagnoli)))
	}}
}

// partsOf cuts up an encrypted file as someone without the key could.
func partsOf(kind base.FileKind, file []byte) []part {
	id, at := base.Identity(binary.LittleEndian.Uint64(file[12:])), base.HeaderBytes+base.ExtensionBytes(file[base.HeaderBytes:])
	sumAt := at - 4
	parts := []part{headerAt(0), {base.HeaderBytes, at, func(file []byte) {
		binary.LittleEndian.PutUint32(file[sumAt:], id.Checksum(base.HeaderBytes, file[base.HeaderBytes:sumAt]))
	}}}
	for used := len(bytes.TrimRight(file, "\x00")); at < used; at = parts[len(parts)-1].end {
		start := at
		switch {
		case kind == base.KeysFile:
			parts = append(parts, part{start, len(file), func([]byte) {}})
		case kind == base.TableFile && start == len(file)-base.HeaderBytes:
			parts = append(parts, headerAt(start))
		case kind == base.TableFile:
			length, n := binary.Uvarint(file[start+5:])
			end := start + 5 + n + int(length)
			parts = append(parts, part{start, end, func(file []byte) {
				binary.LittleEndian.PutUint32(file[start:], id.Checksum(int64(start), file[start+4:end]))
			}})
		default:
			payload := start + wal.RecordHeaderBytes
			if kind == base.StreamFile {
				payload = start + base.FrameBytes + 1
			}
			end := payload + int(binary.LittleEndian.Uint32(file[start+8:]))
			parts = append(parts, part{start, end, func(file []byte) { id.SealFrame(int64(start), file[start:payload], file[payload:end]) }})
		}
	}
	return parts
}

// forgeries calls try with each change of one bit that survives the fixing of the checksums.
func forgeries(kind base.FileKind, file []byte, try func(at int, p part, forged []byte)) {
	for _, p := range partsOf(kind, file) {
		for at := p.start; at < p.end; at++ {
			// The middle of a ciphertext is all alike.
			if at%41 != 0 && (testing.Short() && at%3 != 0 || at >= p.start+40 && at < p.end-2) {
				continue
			}
			forged := bytes.Clone(file)
			forged[at] ^= 0x20
			if p.fix(forged); !bytes.Equal(forged, file) {
				try(at, p, forged)
			}
		}
	}
}

func (d disk) withFile(name string, data []byte) disk {
	image := d.killed()
	ok(d.t, image.Overwrite(name, data))
	return image
}

func TestAChangeWithFreshChecksumsIsAnError(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	db, _ := d.filled(d.options(oldKey), 60)
	stream, image := streamOf(t, db), d.killed()
	judge := func(what string, p part, err error) {
		t.Helper()
		// A header may also claim a later format, or keys that the user's does not open.
		isHeader := p.start <= base.HeaderBytes || p.end-p.start == base.HeaderBytes
		if !isHeader || !errors.Is(err, sift.ErrInvalid) && !errors.Is(err, sift.ErrKey) {
			wantOnly(t, what, err, sift.ErrCorrupt)
		}
	}
	for _, name := range image.named(".sst", ".log", ".manifest", ".keys") {
		kind, _, _ := base.ParseFileName(path.Base(name))
		file := image.Files()[name]
		if len(partsOf(kind, file)) == 2 {
			continue // The spare log, in which nothing is sealed yet.
		}
		forgeries(kind, file, func(at int, p part, forged []byte) {
			judge(fmt.Sprint(name, " at ", at), p, second(image.withFile(name, forged).read(home, oldKey)))
		})
	}
	forgeries(base.StreamFile, stream, func(at int, p part, forged []byte) {
		judge(fmt.Sprint("the stream at ", at), p, image.options(oldKey).Restore(t.Context(), "/restored", bytes.NewReader(forged)))
	})
}

func TestAnAlteredLastRecordIsDamageAndATornOneIsNot(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	_, want := d.filled(d.options(oldKey), 10)
	name := d.named(".log")[0]
	file := d.Files()[name]
	parts := partsOf(base.LogFile, file)
	last := parts[len(parts)-1]
	file[last.end-20] ^= 1
	delete(want, string(keyOf(12)))
	d.withFile(name, file).holds(home, oldKey, want)

	last.fix(file)
	image := d.withFile(name, file)
	wantOnly(t, "Open", second(sift.Open(home, image.options(oldKey))), sift.ErrCorrupt)
	report, err := image.options(oldKey).Repair(t.Context(), home, "/repaired")
	if err != nil || !slices.Equal(report.Damaged, []string{path.Base(name)}) {
		t.Errorf("Repair gave %+v, %v", report, err)
	}
	image.holds("/repaired", oldKey, want)
}

func TestAMovedBlockWithAFreshChecksumIsCorrupt(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	db := d.open(home, sift.Options{Key: oldKey, Compression: sift.NoCompression})
	for i := range 4 { // Each has a block to itself, of the same size.
		ok(t, db.Put(keyOf(i), bytes.Repeat([]byte{byte(i)}, 4090)))
	}
	ok(t, db.Compact(t.Context(), sift.Range{}), db.Close())
	type block struct {
		file string
		part
	}
	var blocks []block
	files := d.Files()
	for _, name := range d.named(".sst") {
		for _, p := range partsOf(base.TableFile, files[name]) {
			if p.end-p.start > 4090 {
				blocks = append(blocks, block{name, p})
			}
		}
	}
	if len(blocks) != 4 || blocks[0].file == blocks[3].file || blocks[0].file != blocks[1].file {
		t.Fatalf("the blocks are %v", blocks)
	}
	for i, to := range blocks {
		for j, from := range blocks {
			moved := bytes.Clone(files[to.file])
			copy(moved[to.start:to.end], files[from.file][from.start:from.end])
			if to.fix(moved); i != j {
				db := d.withFile(to.file, moved).open(home, sift.Options{Key: oldKey, ReadOnly: true})
				wantOnly(t, fmt.Sprint(j, " in place of ", i), second(db.Get(keyOf(i))), sift.ErrCorrupt)
			}
		}
	}
}

// Whoever has no key can still write a plain file, and give it the identity that the manifest expects.
func TestAPlainLogInAnEncryptedStoreIsCorrupt(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	d.filled(d.options(oldKey), 10)
	name := d.named(".log")[0]
	header, err := base.LogFile.ParseHeader(name, d.Files()[name])
	header.Encrypted = false
	ok(t, err)
	wantOnly(t, "Open", second(d.withFile(name, base.LogFile.AppendHeader(nil, header)).read(home, oldKey)), sift.ErrCorrupt)
}

func TestRepairNeedsOnlyOneCopyOfEachKey(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	db, want := d.filled(d.options(oldKey), 300)
	ok(t, db.Rekey(t.Context(), newKey))
	want.put(t, db, 400, 410)
	images := map[string]disk{"no manifest": d.killed().remove(".manifest"), "no spare keys": d.killed().remove(".keys")}
	for _, name := range d.named(".manifest", ".keys", ".sst") {
		file := d.Files()[name]
		clear(file[:64])
		images[name+" without its header"] = d.withFile(name, file)
	}
	for _, what := range slices.Sorted(maps.Keys(images)) {
		image := images[what]
		wantOnly(t, what, second(image.options(oldKey).Repair(t.Context(), home, "/repaired")), sift.ErrKey)
		if report, err := image.options(newKey).Repair(t.Context(), home, "/repaired"); err != nil || len(report.Damaged) == 0 && what != "no spare keys" {
			t.Fatalf("%s: %+v, %v", what, report, err)
		}
		image.holds("/repaired", newKey, want)
	}
	lost := d.killed().remove(".manifest", ".keys")
	wantOnly(t, "no copy", second(lost.options(newKey).Repair(t.Context(), home, "/repaired")), sift.ErrCorrupt)
	wantOnly(t, "no copy and no key", second(lost.options(nil).Repair(t.Context(), home, "/repaired")), sift.ErrKey)
}

func TestRepairOfAnAlteredBlockLosesOnlyThatBlock(t *testing.T) {
	t.Parallel()
	d := newDisk(t)
	db, want := d.filled(d.options(oldKey), 300)
	ok(t, db.Close())
	name := d.named(".sst")[0]
	file := d.Files()[name]
	first := partsOf(base.TableFile, file)[2] // Later blocks may need it for their dictionary.
	file[first.end-1] ^= 1
	first.fix(file)
	image := d.withFile(name, file)
	report, err := image.options(oldKey).Repair(t.Context(), home, "/repaired")
	if err != nil || len(report.Suspect) != 1 || report.Keys < int64(len(want))-32 {
		t.Fatalf("%+v, %v", report, err)
	}
	maps.DeleteFunc(want, func(key, _ string) bool { return key < string(report.Suspect[0].End) })
	image.holds("/repaired", oldKey, want)
}
