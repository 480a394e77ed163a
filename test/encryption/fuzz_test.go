package encryption

import (
	"bytes"
	"errors"
	"path"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
)

// FuzzForgery writes over part of an encrypted file or stream, and gives the result sound checksums.
// Whatever can then be read or repaired must have been written.
func FuzzForgery(f *testing.F) {
	d := newDisk(f)
	db, want := d.filled(d.options(oldKey), 40)
	sound, stream := d.Kill(), streamOf(f, db)
	names := d.named(".sst", ".log", ".manifest", ".keys")
	for which := range len(names) + 1 {
		for _, at := range []int16{10, 32, 36, 200, -40, -400} {
			f.Add(uint8(which), at, []byte{0xff, 0, 1})
		}
	}
	forge := func(kind base.FileKind, file []byte, at int16, patch []byte) []byte {
		parts, used := partsOf(kind, file), len(bytes.TrimRight(file, "\x00"))
		file = bytes.Clone(file)
		copy(file[(int(at)%used+used)%used:], patch)
		for _, p := range parts {
			p.fix(file)
		}
		return file
	}
	f.Fuzz(func(t *testing.T, which uint8, at int16, patch []byte) {
		image, dirs := disk{sound.Kill(), t}, []string{home, "/copy"}
		var err error
		if i := int(which) % (len(names) + 1); i < len(names) {
			kind, _, _ := base.ParseFileName(path.Base(names[i]))
			ok(t, image.Overwrite(names[i], forge(kind, image.Files()[names[i]], at, patch)))
			_, err = image.options(oldKey).Repair(t.Context(), home, "/copy")
		} else {
			err = image.options(oldKey).Restore(t.Context(), "/copy", bytes.NewReader(forge(base.StreamFile, stream, at, patch)))
		}
		errs := []error{err}
		if err != nil {
			dirs = dirs[:1]
		}
		for _, dir := range dirs {
			got, err := image.read(dir, oldKey)
			for key, value := range got {
				if want[key] != value {
					t.Errorf("%s has %q under %q", dir, value, key)
				}
			}
			errs = append(errs, err)
		}
		for _, err := range errs {
			if err != nil && !errors.Is(err, sift.ErrCorrupt) && !errors.Is(err, sift.ErrKey) && !errors.Is(err, sift.ErrInvalid) {
				t.Error(err)
			}
		}
	})
}
