package compatibility

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/siftkv/sift"
)

// These are the writes that made the files in testdata, so they must never change.

// history is a list of writes in order.
type history []write

// write is a put, unless it deletes a key or a range.
type write struct {
	sift.Entry
	deletes bool
	keys    *sift.Range
}

func put(key, value []byte, expires time.Time) write {
	return write{Entry: sift.Entry{Key: key, Value: value, Expires: expires}}
}

func del(key []byte) write { return write{Entry: sift.Entry{Key: key}, deletes: true} }

func deleteRange(start, end []byte) write { return write{keys: &sift.Range{Start: start, End: end}} }

func deleteAll() write { return deleteRange(nil, nil) }

func (h history) addTo(b *sift.Batch) {
	for _, w := range h {
		switch {
		case w.keys != nil && w.keys.End == nil:
			b.DeleteAll()
		case w.keys != nil:
			b.DeleteRange(*w.keys)
		case w.deletes:
			b.Delete(w.Key)
		default:
			b.PutEntry(w.Entry)
		}
	}
}

var (
	never     time.Time
	past      = time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC) // The writer's clock said 2000.
	farFuture = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
)

func stages(n int, stage func(int) history) (h history) {
	for i := range n {
		h = append(h, stage(i)...)
	}
	return h
}

func userKey(i int) []byte { return fmt.Appendf(nil, "user%05d", i) }

// usersStage writes records that resemble each other, so that tables use dictionaries. Each stage
// overwrites, deletes and expires some keys of those before it.
func usersStage(stage int) (h history) {
	for i := stage; i < 600; i += []int{1, 4, 15, 25, 35}[stage] {
		value := fmt.Appendf(nil, `{"id":%d,"stage":%d,"country":"New Zealand","subscription":"monthly","verified":true}`, i, stage)
		switch i % 11 {
		case 3:
			h = append(h, put(userKey(i), value, farFuture.Add(time.Duration(i))))
		case 5:
			h = append(h, put(userKey(i), value, past))
		case 7:
			h = append(h, del(userKey(i-1)))
		default:
			h = append(h, put(userKey(i), value, never))
		}
	}
	return append(h,
		deleteRange(userKey(100+90*stage), userKey(130+90*stage)),
		put(userKey(110+90*stage), nil, never),
		put(nil, fmt.Append(nil, "the empty key in stage ", stage), never),
	)
}

// threeFormatsStage makes each kind of write. The deletes are of keys from the first stage.
func threeFormatsStage(stage int) (h history) {
	key := func(i int) []byte { return fmt.Appendf(nil, "key%05d", i) }
	named := func(name string) []byte { return fmt.Appendf(nil, "with %s, in stage %d", name, stage) }
	for i := stage; i < 3600; i += []int{4, 60, 100, 700}[stage] {
		h = append(h, put(key(i), fmt.Append(nil, "stage ", stage), never))
	}
	return append(h,
		put(nil, named("the empty key"), never),
		put(named("an empty value"), nil, never),
		put(named("a long value"), bytes.Repeat([]byte{0xfe}, 1100), never),
		put(named("an expiry"), []byte("x"), farFuture.Add(time.Duration(stage))),
		del(key(3000+4*stage)),
		deleteRange(key(3100+40*stage), key(3120+40*stage)),
	)
}

// binaryKeysStage writes a third of the binaryKeys, and one of each other kind of entry.
func binaryKeysStage(stage int) (h history) {
	key := func(i int) []byte { return fmt.Appendf(nil, "key%09d", i) }
	for i, key := range binaryKeys() {
		if i%3 == stage {
			h = append(h, put(key, []byte{byte(i), byte(i >> 8)}, never))
		}
	}
	return append(h,
		del(key(stage-1)),
		deleteRange(key(stage+9), key(stage+10)),
		put(key(stage), nil, never),
		put(key(stage+10), make([]byte, 500), never),
		put(key(stage+20), nil, farFuture.Add(time.Duration(stage))),
	)
}

// binaryKeys have 0 to 40 bytes and end in bytes from 0x80, on which hashes that take a tail as
// signed chars disagree.
func binaryKeys() [][]byte {
	keys := [][]byte{{}}
	for length := 1; length <= 40; length++ {
		for variant := range 12 {
			var key []byte
			for source := rand.NewPCG(uint64(length), 1); len(key) < length; {
				key = binary.LittleEndian.AppendUint64(key, source.Uint64())
			}
			for i := max(0, length-7); i < length; i++ {
				key[i] |= 0x80
			}
			keys = append(keys, append(key[:length-1], byte(0x80+variant*11)))
		}
	}
	return keys
}

// largeValues has four writes for a table and two for a log, which format 1 kept there whatever their size.
func largeValues() (h history) {
	for _, w := range [][2]int{{1, 4095}, {2, 4096}, {3, 40000}, {4, 5000}, {4, 6000}, {5, 4097}} {
		key, size := w[0], w[1]
		h = append(h, put(fmt.Append(nil, "large", key), bytes.Repeat(fmt.Append(nil, key, ":", size, " "), size)[:size], never))
	}
	return h
}
