//go:build !unix

package vfs

func mapIfPossible(r *osReader) Reader { return r }
