// Package space tests what sift promises about the disk's space: a full disk is no dead end,
// damage does not stop merges, tables stay few, and what is erased is gone.
package space
