//go:build !unix

package outfile

import (
	"io/fs"
	"os"
)

// restrict has no modes to set: a file takes its directory's access list.
func restrict(*os.File, []fs.FileInfo, ...fs.FileInfo) error { return nil }
