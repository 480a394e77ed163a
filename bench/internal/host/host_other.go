//go:build !linux

package host

import "errors"

var errNotLinux = errors.New("the benchmarks measure through Linux's /proc and page cache")

// Use fails, except on Linux.
func Use() (Usage, error) { return Usage{CollectorCPU: collectorCPU()}, errNotLinux }

// Evict fails, except on Linux.
func Evict(string) error { return errNotLinux }

// DiskBytes fails, except on Linux.
func DiskBytes(string) (int64, error) { return 0, errNotLinux }
