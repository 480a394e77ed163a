package host

import (
	"errors"
	"os"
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

// DiskBytes returns the space allocated to the files in dir.
func DiskBytes(dir string) (total int64, err error) {
	err = eachFile(dir, func(f *os.File) error {
		var stat unix.Stat_t
		err := unix.Fstat(int(f.Fd()), &stat)
		total += stat.Blocks * 512
		return err
	})
	return total, err
}
