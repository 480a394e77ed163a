// Package compatibility tests that what earlier releases wrote stays readable, and that what only
// a later release could have written is refused and left alone.
package compatibility
