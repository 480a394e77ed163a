//go:build darwin || dragonfly || freebsd

package vfs

import (
	"math"
	"os"

	"golang.org/x/sys/unix"
)

func freeBytes(f *os.File) (int64, error) {
	var st unix.Statfs_t
	if err := control(f, func(fd int) error { return unix.Fstatfs(fd, &st) }); err != nil {
		return 0, err
	}
	return availableBytes(uint64(st.Blocks), int64(st.Bavail), int64(st.Bsize)), nil
}

func addressSpaceIsLimited() bool { return softLimit(unix.RLIMIT_AS) < math.MaxInt64 }
