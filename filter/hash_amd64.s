//go:build !purego

#include "textflag.h"
#include "murmur3_amd64.h"

// MurmurHash3 (x64, 128 bits) of eight keys at once, one in each 64-bit lane.

// Picks the lengths out of eight slice headers: five from their first 16 words, three from the rest.
DATA lengthWords<>+0(SB)/8, $0x0603000d0a070401
GLOBL lengthWords<>(SB), RODATA|NOPTR, $8

DATA evenWords<>+0(SB)/8, $0x0e0c0a0806040200
GLOBL evenWords<>(SB), RODATA|NOPTR, $8

#define H1 Z0
#define H2 Z1
#define LENGTH Z2
#define LEFT Z3 // bytes not yet hashed; negative once a key has ended
#define ZERO Z16
#define ONE Z17
#define SIXTEEN Z18
#define C1 Z19
#define C2 Z20
#define N1 Z21
#define N2 Z22
#define F1 Z23
#define F2 Z24
#define LENGTH_WORDS Z25
#define EVEN Z26
#define ODD Z27

#define CONSTANT(value, reg) \
	MOVQ         $value, AX \
	VPBROADCASTQ AX, reg

// LOAD reads key i's next 16 bytes. The mask turns those past its end into zeros without touching them.
#define LOAD(i, reg) \
	MOVQ       (24*i)(SI), AX \
	KMOVW      (2*i)(SP), K1  \
	VMOVDQU8.Z (AX)(BX*1), K1, reg

#define LOAD_FOUR(i, x, z) \
	LOAD(i, x)                \
	LOAD((i+1), X6)           \
	VINSERTI32X4 $1, X6, z, z \
	LOAD((i+2), X6)           \
	VINSERTI32X4 $2, X6, z, z \
	LOAD((i+3), X6)           \
	VINSERTI32X4 $3, X6, z, z

// ROUND mixes word k into h. A last, partial block stops at the xor, so the rest is masked by K2.
#define ROUND(h, other, k, first, turnK, second, turnH, add) \
	VPMULLQ first, k, k    \
	VPROLQ  $turnK, k, k   \
	VPMULLQ second, k, k   \
	VPXORQ  k, h, h        \
	VPROLQ  $turnH, h, k   \
	VPADDQ  other, k, k    \
	VPSLLQ  $2, k, Z6      \
	VPADDQ  add, k, k      \
	VPADDQ  Z6, k, K2, h

#define XORSHIFT(h) \
	VPSRLQ $33, h, Z6 \
	VPXORQ Z6, h, h

#define FINISH(h) \
	XORSHIFT(h)      \
	VPMULLQ F1, h, h \
	XORSHIFT(h)      \
	VPMULLQ F2, h, h \
	XORSHIFT(h)

// func sumAllAVX512(hashes []Hash, keys [][]byte)
TEXT ·sumAllAVX512(SB), NOSPLIT, $16-48
	MOVQ      hashes_base+0(FP), DI
	MOVQ      keys_base+24(FP), SI
	MOVQ      keys_len+32(FP), CX
	VPXORQ    ZERO, ZERO, ZERO
	CONSTANT(1, ONE)
	CONSTANT(16, SIXTEEN)
	CONSTANT(MURMUR_C1, C1)
	CONSTANT(MURMUR_C2, C2)
	CONSTANT(MURMUR_N1, N1)
	CONSTANT(MURMUR_N2, N2)
	CONSTANT(MURMUR_F1, F1)
	CONSTANT(MURMUR_F2, F2)
	VPMOVZXBQ lengthWords<>(SB), LENGTH_WORDS
	VPMOVZXBQ evenWords<>(SB), EVEN
	VPADDQ    ONE, EVEN, ODD
	MOVL      $0xe0, AX
	KMOVW     AX, K3
	JMP       more

next:
	VMOVDQU64 (SI), LENGTH
	VPERMT2Q  64(SI), LENGTH_WORDS, LENGTH
	VPERMQ    128(SI), LENGTH_WORDS, K3, LENGTH
	VMOVDQA64 LENGTH, LEFT
	VPXORQ    H1, H1, H1
	VPXORQ    H2, H2, H2
	XORL      BX, BX

block:
	// One 16-bit load mask a key. A shift by 64 or more gives zero, and so all ones.
	VPMAXSQ ZERO, LEFT, Z4
	VPSLLVQ Z4, ONE, Z4
	VPSUBQ  ONE, Z4, Z4
	VPMOVQW Z4, X4
	VMOVDQU X4, (SP)

	LOAD_FOUR(0, X4, Z4)
	LOAD_FOUR(4, X5, Z5)
	VMOVDQA64 Z4, Z7
	VPERMT2Q  Z5, EVEN, Z4
	VPERMT2Q  Z5, ODD, Z7

	VPCMPQ $5, SIXTEEN, LEFT, K2 // LEFT >= 16
	ROUND(H1, H2, Z4, C1, 31, C2, 27, N1)
	ROUND(H2, H1, Z7, C2, 33, C1, 31, N2)

	ADDQ     $16, BX
	VPSUBQ   SIXTEEN, LEFT, LEFT
	VPCMPGTQ ZERO, LEFT, K1
	KORTESTB K1, K1
	JNE      block

	VPXORQ    LENGTH, H1, H1
	VPXORQ    LENGTH, H2, H2
	VPADDQ    H2, H1, H1
	VPADDQ    H1, H2, H2
	FINISH(H1)
	FINISH(H2)
	VPADDQ    H2, H1, H1
	VMOVDQU64 H1, (DI)
	ADDQ      $(8*24), SI
	ADDQ      $64, DI

more:
	SUBQ $8, CX
	JGE  next
	VZEROUPPER
	RET
