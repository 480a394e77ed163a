//go:build unix

package outfile

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"syscall"
)

// umask is read at start-up, because reading it changes it for a moment.
var umask = func() fs.FileMode {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return fs.FileMode(mask)
}()

// restrict lets nobody use f who is kept out of the store, or of a file that f replaces.
// Those of replaced that are nil do not count.
func restrict(f *os.File, store []fs.FileInfo, replaced ...fs.FileInfo) error {
	replaced = slices.DeleteFunc(replaced, func(info fs.FileInfo) bool { return info == nil })
	mode := 0o666 &^ umask
	if len(replaced) > 0 {
		old := replaced[len(replaced)-1]
		mode = old.Mode().Perm() & 0o666
		// Both may be refused, and the modes below allow for that.
		uid, gid := owner(old)
		_ = f.Chown(-1, gid)
		if !slices.ContainsFunc(store, func(info fs.FileInfo) bool { u, _ := owner(info); return u != uid }) {
			_ = f.Chown(uid, -1)
		}
	}
	if len(store) == 0 {
		mode &= 0o600
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	_, gid := owner(info)
	for _, limit := range slices.Concat(store, replaced) {
		mode &= allowedBy(limit, gid)
	}
	_ = f.Chmod(mode) // some file systems refuse and some pretend, so look at the result
	if info, err = f.Stat(); err == nil && info.Mode()&^mode&0o044 != 0 {
		return errors.New("its file system cannot keep it private; to write there anyway, redirect standard output")
	}
	return err
}

// allowedBy returns the widest mode for a file of group gid that admits no more people
// than limit does.
func allowedBy(limit fs.FileInfo, gid int) fs.FileMode {
	const read, readAndEnter = 0o4, 0o5
	need := fs.FileMode(read)
	if limit.IsDir() {
		need = readAndEnter
	}
	class := func(bits fs.FileMode) fs.FileMode {
		if bits&need != need {
			return 0
		}
		return bits & 0o6
	}
	group, others := class(limit.Mode()>>3), class(limit.Mode())
	if _, limitGID := owner(limit); limitGID != gid {
		// Anyone may be in either class of limit.
		group, others = group&others, group&others
	}
	return 0o600 | group<<3 | others
}

func owner(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}
