//go:build !linux

package vfs

func newLog(f osFile) Log { return f }

func (f osFile) Append(p []byte) error {
	_, err := f.Write(p)
	return err
}
