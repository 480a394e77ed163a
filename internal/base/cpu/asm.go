//go:build (amd64 || arm64) && !purego

package cpu

// Prefetch starts loading p into the processor's cache. It never faults, even on a mapping
// whose file is gone.
//
//go:noescape
func Prefetch(p []byte)
