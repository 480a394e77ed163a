package space

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/siftkv/sift"
)

// smallDisk mounts a real file system of the given size, or skips the test.
func smallDisk(t *testing.T, bytes int) string {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", bytes)); err != nil {
		t.Skip("cannot mount a tmpfs:", err)
	}
	t.Cleanup(func() { ok(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// fillWithJunk takes every block that is left.
func fillWithJunk(t *testing.T, dir string) {
	junk, err := os.CreateTemp(dir, "junk")
	ok(t, err)
	defer junk.Close()
	for block := make([]byte, 4*kib); err == nil; {
		_, err = junk.Write(block)
	}
}

func TestStoreRecoversOnARealFullDisk(t *testing.T) {
	for deletes, free := range someDeletes(3) {
		t.Run("it fills the disk/"+deletes, func(t *testing.T) {
			t.Parallel()
			dir := smallDisk(t, 16*mib)
			s := open(t, filepath.Join(dir, "store"), unsynced, 1000)
			n := s.putUntilFull(0)
			ok(t, s.Close())
			fillWithJunk(t, dir)
			s.start()
			s.check()
			free(s, n)
			s.recovers(n)
		})
		t.Run("another fills it/"+deletes, func(t *testing.T) {
			t.Parallel()
			dir := smallDisk(t, 32*mib)
			s := open(t, filepath.Join(dir, "store"), sift.Options{}, 1000)
			s.fill(6000)
			fillWithJunk(t, dir)
			n := s.putUntilFull(6000)
			free(s, n)
			s.recovers(n)
		})
	}
}

func TestOverwritesNeverFillARealDisk(t *testing.T) {
	t.Parallel()
	liveBytes := 100 * mib
	if testing.Short() {
		liveBytes /= 25
	}
	overwrite(t, smallDisk(t, 4*liveBytes), unsynced, liveBytes)
}
