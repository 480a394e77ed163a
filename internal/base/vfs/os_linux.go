package vfs

import (
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// syncData skips the metadata that reading the bytes back does not need.
func syncData(f *os.File) error { return pathError("sync", f.Name(), control(f, unix.Fdatasync)) }

func reserve(f *os.File, off, n int64) error {
	return control(f, func(fd int) error { return unix.Fallocate(fd, 0, off, n) })
}

func freeBytes(f *os.File) (int64, error) {
	var st unix.Statfs_t
	if err := control(f, func(fd int) error { return unix.Fstatfs(fd, &st) }); err != nil {
		return 0, err
	}
	return availableBytes(st.Blocks, int64(st.Bavail), int64(st.Frsize)), nil //nolint:unconvert // the type varies
}

// surelyLeadsTo asks for no times. Once they have been asked for, the kernel gives the
// next write a finer one, which costs that write a journal entry.
func (d *osDir) surelyLeadsTo(name string, device, inode uint64) bool {
	var st unix.Statx_t
	err := control(d.self, func(dir int) error { return unix.Statx(dir, name, 0, unix.STATX_INO, &st) })
	return err == nil && st.Ino == inode && unix.Mkdev(st.Dev_major, st.Dev_minor) == device
}

func addressSpaceIsLimited() bool { return softLimit(unix.RLIMIT_AS) < math.MaxInt64 }

// awaitPages is refused before Linux 5.14.
func awaitPages(pages []byte) { advise(pages, unix.MADV_POPULATE_READ) }
