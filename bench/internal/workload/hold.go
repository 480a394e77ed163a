package workload

import (
	"fmt"
	"io"
	"os"

	"github.com/siftkv/sift/bench/internal/host"
)

// HoldMemory starts a process that holds all the available memory but spareBytes. If the
// machine runs out, the kernel kills that process first, and release then fails.
func HoldMemory(spareBytes int64) (release func() error, err error) {
	holder, err := startReady(Job{Role: holding, SpareBytes: spareBytes})
	if err != nil {
		return nil, err
	}
	return func() error {
		if err := holder.wait(); err != nil {
			return fmt.Errorf("the process that held the memory: %w", err)
		}
		return nil
	}, nil
}

// hold reports once it has the memory, and keeps it until its parent lets go or dies.
func hold(spareBytes int64, emit func(Sample)) error {
	held, err := host.HoldAllBut(spareBytes)
	if err != nil {
		return err
	}
	emit(Sample{Value: float64(held)})
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
