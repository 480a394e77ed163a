package vfs

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

var fullErrors = []error{
	windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED,
	syscall.ENOSPC, syscall.EDQUOT, // from a simulated disk
}

// freeBytes asks the handle for its path, since the one that opened it may lead elsewhere by now.
func freeBytes(dir *os.File) (int64, error) {
	path := make([]uint16, windows.MAX_PATH)
	for {
		n, err := windows.GetFinalPathNameByHandle(windows.Handle(dir.Fd()), &path[0], uint32(len(path)), 0)
		if err != nil {
			return UnlimitedBytes, nil // some RAM disks cannot say
		}
		if int(n) < len(path) {
			path = append(path[:n], '\\', 0) // a network share needs the backslash
			break
		}
		path = make([]uint16, n+1)
	}
	var free uint64
	err := windows.GetDiskFreeSpaceEx(&path[0], &free, nil, nil)
	return int64(min(free, uint64(UnlimitedBytes))), err
}

func addressSpaceIsLimited() bool { return false }

func mapForReading(f *os.File, size int) ([]byte, error) {
	section, err := windows.CreateFileMapping(windows.Handle(f.Fd()), nil, windows.PAGE_READONLY, 0, 0, nil)
	if err != nil {
		return nil, err
	}
	defer windows.CloseHandle(section) //nolint:errcheck // the view keeps it
	address, err := windows.MapViewOfFile(section, windows.FILE_MAP_READ, 0, 0, uintptr(size))
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size), nil
}

func munmap(data []byte) error { return windows.UnmapViewOfFile(uintptr(unsafe.Pointer(&data[0]))) }

var prefetchVirtualMemory = windows.NewLazySystemDLL("kernel32.dll").NewProc("PrefetchVirtualMemory")

// startReading is a hint, so a refusal costs only time.
func startReading(pages []byte) {
	span := struct {
		start *byte
		bytes uintptr
	}{&pages[0], uintptr(len(pages))}
	if prefetchVirtualMemory.Find() == nil {
		// Call would move span to the heap.
		_, _, _ = syscall.SyscallN(prefetchVirtualMemory.Addr(), uintptr(windows.CurrentProcess()), 1, uintptr(unsafe.Pointer(&span)), 0)
	}
}
