// Package filter tells, in a few bits a key, that a key is certainly not in a set.
//
// A filter never denies a key that it was given. It wrongly accepts other keys at a rate that is
// chosen when it is made.
//
//   - [Bloom], from [New], is the one to start with: a lookup reads one cache line.
//   - [Ribbon] is the smallest, for a set that is known in full.
//   - [Classic] is the textbook filter, and exchanges files with Guava.
//   - [Doorkeeper] remembers only recent keys, to guard a cache.
//
// The first three write a checksummed form that [Read] reads on any machine.
//
// A storage engine that keeps its own files uses the layer below: [Sum] hashes a key once, a [Builder]
// turns hashes into a [Block], [Rate] predicts its false positives, and [Split] shares a budget of bits
// among sorted runs.
//
// Keys are hashed with MurmurHash3 and no secret, so someone who chooses the keys can cause false
// positives, though never false negatives. The build tag purego leaves out the amd64 assembly.
package filter
