// Package encryption tests that an encrypted store shows no key or value in any file, refuses a
// wrong key and any altered byte, and changes its key safely. The other suites run encrypted too.
package encryption
