package outfile

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// createUnnamed returns nil if the file system cannot make such a file, or name it later.
func createUnnamed(dir *os.Root) *os.File {
	parent, err := dir.Open(".")
	if err != nil {
		return nil
	}
	defer parent.Close()
	fd, err := unix.Openat(int(parent.Fd()), ".", unix.O_TMPFILE|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil
	}
	f := os.NewFile(uintptr(fd), "the new file")
	if _, err := os.Stat(procPath(f)); err != nil {
		f.Close()
		return nil
	}
	return f
}

func linkUnnamed(f *os.File, dir *os.Root, name string) error {
	parent, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer parent.Close()
	return os.NewSyscallError("link", unix.Linkat(unix.AT_FDCWD, procPath(f), int(parent.Fd()), name, unix.AT_SYMLINK_FOLLOW))
}

func procPath(f *os.File) string { return fmt.Sprint("/proc/self/fd/", f.Fd()) }
