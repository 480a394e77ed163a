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
//
// # Limits
//
// A filter may take 16 GiB, or 1 GiB on a 32-bit machine. More, or a rate outside (0, 1) or out of
// reach, is [ErrInvalid]. On Linux, filters of 8 MiB and up ask for huge pages.
//
// # Format
//
// frame.go and block.go show the layouts, and golden files in testdata pin them. Every build writes the
// same bytes. Arithmetic is modulo 2^64, and bit i of an array is bit i%8 of byte i/8.
//
//	h, h2       = MurmurHash3_x64_128(key, seed 0)
//	fold(x, c)  = high 64 bits of x*c xor low 64 bits of x*c
//	scale(x, n) = high 64 bits of x*n
//	remix(x)    = fold(x xor R2, R3)
//	R2 = 0x6a09e667f3bcc909  R3 = 0xbb67ae8584caa73b  R5 = 0x3c6ef372fe94f82b  R7 = 0xa54ff53a5f1d36f1
//
// A Classic's body is M bits, a multiple of 64. Probe i is h + i*h2 with its top bit cleared, modulo M.
//
// A Bloom's body is L lines of 64 bytes, and a key uses line scale(h, L). remix(h) gives its first seven
// positions there, 9 bits each from the lowest, and each further remix seven more, up to 32 probes.
//
// A Ribbon's body is S shards, each a 4-byte length and a block, and a key uses shard scale(h, S). A
// block has W words and G groups of 64 slots, at least 3. A group has one word for each of its W/G
// columns, and the last W%G groups have one more.
//
//	x     = remix(h + seed*R5)
//	start = scale(x, 64*G - 64) - 32, clamped to [0, 64*G - 129]
//	band  = 128 bits: fold(x, R2) | 1, then fold(x, R5)
//
// The key may be present if, for each column c of the group that holds slot start, the xor of slots
// start + j over the set bits j of band equals bit c of fold(x, R7).
package filter
