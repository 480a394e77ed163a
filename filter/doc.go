// Package filter tells, in a few bits a key, that a key is certainly not in a set.
//
// A filter never denies a key that it was given. It wrongly accepts other keys at a rate that is
// chosen when it is made.
package filter
