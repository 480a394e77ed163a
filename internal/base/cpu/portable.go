//go:build !(amd64 || arm64) || purego

package cpu

// Prefetch does nothing on this processor.
func Prefetch([]byte) {}
