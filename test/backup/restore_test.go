package backup

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/siftkv/sift"
)

func TestRestoreKeepsEntriesAndOptionsAndStopsAtTheEnd(t *testing.T) {
	db, want := layered(t, "", sift.Options{
		InMemory: true, Compression: sift.NoCompression, Filter: sift.FilterOptions{Kind: sift.Ribbon, BitsPerKey: 7, PrefixBytes: 4},
	}, 1)
	want.put(t, db, sift.Entry{})
	want.put(t, db, sift.Entry{Key: bytes.Repeat([]byte{0xff}, sift.MaxKeyBytes), Value: make([]byte, 3<<20)})
	empty := open(t, "", sift.Options{InMemory: true})
	both := bytes.NewBuffer(append(append(streamOf(t, db), streamOf(t, empty)...), "more"...))

	d := newDisk(t)
	ok(t, d.options().Restore(t.Context(), "/full", iotest.HalfReader(both)))
	ok(t, d.options().Restore(t.Context(), "/empty", iotest.OneByteReader(both)))
	if both.String() != "more" {
		t.Errorf("Restore left %q unread", both)
	}
	want.check(t, d.contents("/full"))
	model{}.check(t, d.contents("/empty"))
	if got := open(t, "/full", d.options()).Stats().Options; got != db.Stats().Options {
		t.Errorf("the options are %+v", got)
	}
}

func TestAStreamIsOfItsSnapshotAndItsEntriesStillExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDisk(t)
		db, want := layered(t, "/src", d.options(), 1)
		later := maps.Clone(want)
		want.put(t, db, sift.Entry{Key: []byte("brief"), Expires: time.Now().Add(time.Hour)})
		snapshot, err := db.NewSnapshot()
		ok(t, err)
		ok(t, db.DeleteAll())
		var stream bytes.Buffer
		_, err = snapshot.WriteTo(&stream)
		ok(t, errors.Join(err, snapshot.Close(), d.options().Restore(t.Context(), "/dst", &stream)))
		want.check(t, d.contents("/dst"))
		time.Sleep(time.Hour)
		later.check(t, d.contents("/dst"))

		if n, err := snapshot.WriteTo(&stream); n != 0 || !errors.Is(err, sift.ErrClosed) {
			t.Errorf("a closed snapshot wrote %d bytes, with %v", n, err)
		}
	})
}

func TestRestoreRefusesEveryCutAndFlip(t *testing.T) {
	db := open(t, "", sift.Options{InMemory: true})
	model{}.write(t, db, seeded(1), 10)
	stream, d := streamOf(t, db), newDisk(t)
	for at := range stream {
		for _, bad := range [][]byte{stream[:at], flipAt(at)(bytes.Clone(stream))} {
			wantError(t, d.options().Restore(t.Context(), "/dst", bytes.NewReader(bad)), sift.ErrCorrupt)
		}
		broken := io.MultiReader(bytes.NewReader(stream[:at]), iotest.ErrReader(io.ErrClosedPipe))
		wantError(t, d.options().Restore(t.Context(), "/dst", broken), io.ErrClosedPipe)
	}
	if names := d.list("/"); len(names) > 0 {
		t.Errorf("%q was left behind", names)
	}
}

func TestAStreamOfADamagedStoreNeverRestores(t *testing.T) {
	d, _ := crashed(t, 1)
	for _, file := range d.named("/src", ".sst") {
		d.edit(file, flipAt(50))
	}
	snapshot, err := open(t, "/src", d.with(sift.Options{ReadOnly: true})).NewSnapshot()
	ok(t, err)
	defer snapshot.Close()
	var stream bytes.Buffer
	_, err = snapshot.WriteTo(&stream)
	wantError(t, err, sift.ErrCorrupt)
	wantError(t, d.options().Restore(t.Context(), "/dst", &stream), sift.ErrCorrupt)
}
