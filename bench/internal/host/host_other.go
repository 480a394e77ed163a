//go:build !linux

package host

import (
	"errors"
	"os/exec"
)

var errNotLinux = errors.New("the benchmarks measure through Linux's /proc and page cache")

// Use fails, except on Linux.
func Use() (Usage, error) { return Usage{CollectorCPU: collectorCPU()}, errNotLinux }

// Evict fails, except on Linux.
func Evict(string) error { return errNotLinux }

// DiskBytes fails, except on Linux.
func DiskBytes(string) (int64, error) { return 0, errNotLinux }

// StartOnOneCore fails, except on Linux.
func StartOnOneCore(*exec.Cmd) error { return errNotLinux }

// HoldAllBut fails, except on Linux.
func HoldAllBut(int64) (int64, error) { return 0, errNotLinux }
