package base

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"testing"
)

func keysOf(b byte) *Keys { return must(NewKeys(bytes.Repeat([]byte{b}, KeyBytes))) }

// sealFile returns a file that carries keys and has one part.
func sealFile(keys *Keys, contents []byte) []byte {
	header, cipher := keys.Begin(KeysFile, Header{Identity: 7})
	return cipher.Seal(header, int64(len(header)), []byte("label"), contents)
}

func openFile(keys *Keys, file []byte) ([]byte, error) {
	_, cipher, err := keys.Open(KeysFile, "file", file)
	if err != nil {
		return nil, err
	}
	contents, ok := cipher.Open(nil, int64(cipher.HeaderBytes()), []byte("label"), file[cipher.HeaderBytes():])
	if !ok {
		return nil, ErrCorrupt
	}
	return contents, nil
}

func TestOnlyAKeyOfTheRightSizeIsTaken(t *testing.T) {
	if keys, err := NewKeys(nil); keys != nil || err != nil {
		t.Errorf("no key gave %v, %v", keys, err)
	}
	for _, size := range []int{0, 16, 31, 33, 64} {
		if _, err := NewKeys(make([]byte, size)); !errors.Is(err, ErrInvalid) {
			t.Errorf("%d bytes gave %v", size, err)
		}
	}
}

// This follows docs/formats.md with nothing but the standard library.
func TestLayoutOfAnEncryptedFile(t *testing.T) {
	file := sealFile(keysOf(1), []byte("contents"))
	open := func(secret, salt []byte, context string, sealed, authenticated []byte) []byte {
		key := must(hkdf.Key(sha256.New, secret, salt, context, 32))
		return must(must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(key)))).Open(nil, nil, sealed, authenticated))
	}
	field := func(fields *[]byte, tag byte) []byte {
		if (*fields)[0] != tag {
			t.Fatalf("found tag %d for %d", (*fields)[0], tag)
		}
		contents := (*fields)[2:][:(*fields)[1]]
		*fields = (*fields)[2+len(contents):]
		return contents
	}
	end := 32 + 4 + int(binary.LittleEndian.Uint32(file[32:])) + 4
	fields := file[36 : end-4]
	salt, id, sealedKeys := field(&fields, 1), field(&fields, 2), field(&fields, 3)
	list := open(bytes.Repeat([]byte{1}, 32), salt, "sift data keys", sealedKeys, nil)
	entry := field(&list, 1)
	listedID, secret := field(&entry, 1), field(&entry, 2)
	contents := open(secret, salt, string(file[:end]), file[end:], append(binary.LittleEndian.AppendUint64(nil, uint64(end)), "label"...))
	if string(file[:12]) != "siftkeys\x02\x00\x01\x00" || !bytes.Equal(id, listedID) || string(contents) != "contents" {
		t.Errorf("%q holds %q under %x, and lists %x", file[:12], contents, id, listedID)
	}
}

func TestAPartOpensOnlyInItsOwnPlace(t *testing.T) {
	keys := keysOf(1)
	header, own := keys.Begin(LogFile, Header{Identity: 7})
	_, twin := keys.Begin(LogFile, Header{Identity: 7})
	_, reopened, err := keys.Open(LogFile, "log", header)
	if err != nil {
		t.Fatal(err)
	}
	sealed := own.Seal(nil, 100, []byte{1}, []byte("part"))
	if bytes.Equal(sealed, own.Seal(nil, 100, []byte{1}, []byte("part"))) {
		t.Error("a nonce was used twice, as it would be after a write is taken back")
	}
	for _, c := range []struct {
		cipher *Cipher
		offset int64
		label  byte
		want   bool
	}{{reopened, 100, 1, true}, {twin, 100, 1, false}, {own, 101, 1, false}, {own, 100, 2, false}} {
		if plain, ok := c.cipher.Open(nil, c.offset, []byte{c.label}, sealed); ok != c.want || ok && string(plain) != "part" {
			t.Errorf("at %d with label %d: %q, %v", c.offset, c.label, plain, ok)
		}
	}
}

func TestAWrongKeyIsNotDamage(t *testing.T) {
	var plain *Keys
	for _, c := range [][2]*Keys{{keysOf(1), keysOf(2)}, {keysOf(1), plain}, {plain, keysOf(1)}} {
		if _, err := openFile(c[1], sealFile(c[0], nil)); !errors.Is(err, ErrKey) || errors.Is(err, ErrCorrupt) {
			t.Errorf("a file gave %v", err)
		}
		// The manifest has vouched for the key, so a log that does not fit is not the store's.
		header, _ := c[0].Begin(LogFile, Header{})
		if _, _, err := c[1].Open(LogFile, "log", header); !errors.Is(err, ErrCorrupt) {
			t.Errorf("a log gave %v", err)
		}
	}
}

func TestRotationTakesEffectOnlyOnceSaved(t *testing.T) {
	keys := keysOf(1)
	table, _ := keys.Begin(TableFile, Header{})
	first := keys.Current()
	if err := keys.Rotate(keysOf(2), func(*Keys) error { return ErrFailed }); err == nil || keys.Current() != first || !keys.Match(keysOf(1).user) {
		t.Fatalf("a failed rotation gave %v, or changed the keys", err)
	}
	var saved []byte
	err := keys.Rotate(keysOf(2), func(next *Keys) error {
		saved = sealFile(next, nil)
		_, err := openFile(keys, saved)
		if keys.Current() != first {
			t.Error("new files would get a data key that is not durable yet")
		}
		return err
	})
	if err != nil || keys.Current() == first || !keys.Match(keysOf(2).user) {
		t.Fatalf("a rotation gave %v, or left the keys", err)
	}
	if _, err := openFile(keysOf(1), saved); !errors.Is(err, ErrKey) {
		t.Errorf("the old key gave %v", err)
	}
	fresh := keysOf(2)
	must(openFile(fresh, saved))
	if _, cipher, err := fresh.Open(TableFile, "table", table); err != nil || cipher.DataKey() != first || fresh.Current() != keys.Current() {
		t.Errorf("an older table gave %v, or the wrong data key is in use", err)
	}
}

// withSoundChecksums recomputes an encrypted file's checksums, as far as its lengths allow.
func withSoundChecksums(file []byte) []byte {
	if file = bytes.Clone(file); len(file) < HeaderBytes+ExtensionLengthBytes {
		return file
	}
	binary.LittleEndian.PutUint32(file[28:], crc32.Checksum(file[:28], castagnoli))
	id, end := Identity(binary.LittleEndian.Uint64(file[12:])), HeaderBytes+ExtensionBytes(file[HeaderBytes:])
	if end <= len(file) {
		binary.LittleEndian.PutUint32(file[end-4:], id.Checksum(HeaderBytes, file[HeaderBytes:end-4]))
	}
	return file
}

func TestEveryChangeToAFileIsAnError(t *testing.T) {
	sound := sealFile(keysOf(1), []byte("contents"))
	for at := range sound {
		changed := bytes.Clone(sound)
		changed[at] ^= 1
		for _, file := range [][]byte{changed, sound[:at]} {
			if _, err := openFile(keysOf(1), file); !errors.Is(err, ErrCorrupt) {
				t.Errorf("damage at %d gave %v", at, err)
			}
		}
		forged := withSoundChecksums(changed)
		if _, err := openFile(keysOf(1), forged); err == nil && !bytes.Equal(forged, sound) {
			t.Errorf("a change at %d with fresh checksums passed", at)
		}
	}
}

func FuzzEncryptedFile(f *testing.F) {
	f.Add(sealFile(keysOf(1), []byte("contents")))
	f.Fuzz(func(t *testing.T, file []byte) {
		data, err := openFile(keysOf(1), withSoundChecksums(file))
		if err == nil && string(data) != "contents" || err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrKey) && !errors.Is(err, ErrInvalid) {
			t.Errorf("got %q, %v", data, err)
		}
	})
}

// The list is sealed, so no change to a file reaches its decoder.
func FuzzDataKeyList(f *testing.F) {
	f.Add(AppendFields(nil, (&dataKeyList{{1, randomKey()}, {2, []byte("short")}}).fields))
	f.Fuzz(func(t *testing.T, list []byte) {
		keys, e := keysOf(1), &extension{salt: randomKey(), dataKey: 1}
		e.sealedKeys = newAEAD(keys.user, e.salt, keyListContext).Seal(nil, nil, list, nil)
		if err := keys.unlock("file", e); err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrInvalid) {
			t.Error(err)
		}
		for _, key := range keys.known {
			if len(key.secret) != KeyBytes {
				t.Errorf("learned a key of %d bytes", len(key.secret))
			}
		}
	})
}

func BenchmarkSeal(b *testing.B) {
	_, c := keysOf(1).Begin(LogFile, Header{})
	for name, size := range map[string]int{"record": 120, "block": 1024} {
		plain, label := make([]byte, size), make([]byte, 12)
		sealed := c.Seal(nil, 0, label, plain)
		b.Run("seal "+name, func(b *testing.B) {
			for b.Loop() {
				c.Seal(sealed[:0], 0, label, plain)
			}
		})
		b.Run("open "+name, func(b *testing.B) {
			stored := bytes.Clone(sealed)
			for b.Loop() {
				copy(stored, sealed)
				c.Open(stored, 0, label, stored)
			}
		})
	}
}
