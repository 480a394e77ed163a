package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Use returns this process's usage.
func Use() (Usage, error) {
	self, err := procfs.Self()
	if err != nil {
		return Usage{}, err
	}
	io, ioErr := self.IO()
	status, statusErr := self.NewStatus()
	var times unix.Rusage
	timesErr := unix.Getrusage(unix.RUSAGE_SELF, &times)
	return Usage{
		ReadBytes:      int64(io.ReadBytes),
		WrittenBytes:   int64(io.WriteBytes),
		AnonymousBytes: int64(status.RssAnon),
		CPU:            time.Duration(times.Utime.Nano() + times.Stime.Nano()),
		CollectorCPU:   collectorCPU(),
	}, errors.Join(ioErr, statusErr, timesErr)
}

// Evict drops a store's files from the page cache, except for pages that are mapped.
func Evict(dir string) error {
	return eachFile(dir, func(f *os.File) error {
		return errors.Join(f.Sync(), unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
	})
}

// DiskBytes returns the space allocated to the files in dir, which may be in use.
func DiskBytes(dir string) (total int64, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return 0, err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		var stat unix.Stat_t
		var size int64
		if entry.IsDir() {
			size, err = DiskBytes(path)
		} else {
			err = unix.Lstat(path, &stat)
			size = stat.Blocks * 512
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		total += size
	}
	return total, nil
}

// StartOnOneCore starts a command that may use only the last of this process's processors.
func StartOnOneCore(cmd *exec.Cmd) error {
	// A process inherits the processors of the thread that starts it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, one unix.CPUSet
	if err := unix.SchedGetaffinity(0, &all); err != nil {
		return err
	}
	for cpu, left := 0, all.Count(); left > 0; cpu++ {
		if all.IsSet(cpu) {
			left--
			one.Zero()
			one.Set(cpu)
		}
	}
	if err := unix.SchedSetaffinity(0, &one); err != nil {
		return err
	}
	return errors.Join(cmd.Start(), unix.SchedSetaffinity(0, &all))
}

// HoldAllBut takes the available memory, less spareBytes, for the rest of this process's
// life, and makes the process the first that the kernel kills for memory.
func HoldAllBut(spareBytes int64) (heldBytes int64, err error) {
	if err := os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0); err != nil {
		return 0, err
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	info, err := proc.Meminfo()
	if err != nil {
		return 0, err
	}
	if heldBytes = int64(*info.MemAvailableBytes) - spareBytes; heldBytes <= 0 {
		return 0, nil
	}
	held, err := unix.Mmap(-1, 0, int(heldBytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err == nil && *info.SwapTotal > 0 {
		if err = unix.Mlock(held); err != nil {
			err = fmt.Errorf("keep the held memory out of swap (raise ulimit -l, or turn swap off): %w", err)
		}
	}
	return heldBytes, err
}
