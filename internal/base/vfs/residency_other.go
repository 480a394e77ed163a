//go:build unix && !linux

package vfs

// residency tracks nothing here: pages arrive by plain faults.
type residency struct{}

func newResidency(int) residency          { return residency{} }
func (residency) holds(_, _ int) bool     { return false }
func (residency) load(_ []byte, _, _ int) {}
