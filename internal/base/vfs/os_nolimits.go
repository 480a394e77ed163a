//go:build !(linux || darwin || dragonfly || freebsd || windows)

package vfs

import "os"

// The remaining systems are not asked about their limits.

func freeBytes(*os.File) (int64, error) { return UnlimitedBytes, nil }
func addressSpaceIsLimited() bool       { return false }
