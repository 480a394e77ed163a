//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Throughout: SI is the first line, R8 their number, R9 the probes, and R10 and R11 remix's constants.
// DX holds a hash and then its draws, and DI its line.

// Position i of a draw starts at bit i of byte i. fieldBytes moves that byte and the next to lane i.
DATA fieldBytes<>+0(SB)/8, $0x8080020180800100
DATA fieldBytes<>+8(SB)/8, $0x8080040380800302
DATA fieldBytes<>+16(SB)/8, $0x8080060580800504
DATA fieldBytes<>+24(SB)/8, $0x8080808080800706
GLOBL fieldBytes<>(SB), RODATA|NOPTR, $32

DATA laneNumbers<>+0(SB)/8, $0x0706050403020100
GLOBL laneNumbers<>(SB), RODATA|NOPTR, $8

#define SETUP \
	SHRQ $6, R8            \
	MOVQ $const_root2, R10 \
	MOVQ $const_root3, R11

#define FIND_LINE \
	MULXQ R8, AX, DI \
	SHLQ  $6, DI     \
	ADDQ  SI, DI

#define REMIX \
	XORQ  R10, DX     \
	MULXQ R11, AX, DX \
	XORQ  AX, DX

// PROBE_DRAW remixes DX and tests all seven of its positions at once. It leaves a bit in AX for each
// one that is among the CX probes still owed and is clear in the line. Y5 holds laneNumbers.
#define PROBE_DRAW \
	REMIX                                 \
	VMOVQ        DX, X0                   \
	VPBROADCASTQ X0, Y0                   \
	VPSHUFB      fieldBytes<>(SB), Y0, Y0 \
	VPSRLVD      Y5, Y0, Y0               \ // the positions, under bits that do not matter
	VPSRLD       $5, Y0, Y1               \
	VPERMD       (DI), Y1, Y2             \
	VPERMD       32(DI), Y1, Y3           \
	VPSLLD       $23, Y0, Y1              \
	VBLENDVPS    Y1, Y3, Y2, Y2           \ // the 32-bit word that holds each
	VPSLLD       $27, Y0, Y0              \
	VPSRLD       $27, Y0, Y0              \
	VPSRLVD      Y0, Y2, Y2               \
	VPSLLD       $31, Y2, Y2              \
	VMOVMSKPS    Y2, AX                   \
	NOTL         AX                       \
	ANDL         $0x7f, AX                \
	BZHIL        CX, AX, AX

// PROBE leaves the zero flag set if all CX bits of the hash in DX are set.
#define PROBE \
	FIND_LINE                      \
	XORL  BX, BX                   \
draw:                              \
	PROBE_DRAW                     \
	ORL   AX, BX                   \
	SUBQ  $const_probesPerDraw, CX \
	JGT   draw                     \
	TESTL BX, BX

// func probe(lines []byte, h Hash, probes int) bool
TEXT ·probe(SB), NOSPLIT, $0-41
	CMPB      ·useAVX2(SB), $0
	JEQ       portable
	MOVQ      lines_base+0(FP), SI
	MOVQ      lines_len+8(FP), R8
	MOVQ      h+24(FP), DX
	MOVQ      probes+32(FP), CX
	VPMOVZXBD laneNumbers<>(SB), Y5
	SETUP
	PROBE
	SETEQ     ret+40(FP)
	VZEROUPPER
	RET

portable:
	JMP ·probePortable(SB)

// func probeAllAVX2(found []bool, lines []byte, hashes []Hash, probes int)
TEXT ·probeAllAVX2(SB), NOSPLIT, $0-80
	MOVQ      found_base+0(FP), R14
	MOVQ      lines_base+24(FP), SI
	MOVQ      lines_len+32(FP), R8
	MOVQ      hashes_base+48(FP), R12
	MOVQ      hashes_len+56(FP), R13
	MOVQ      probes+72(FP), R9
	VPMOVZXBD laneNumbers<>(SB), Y5
	SETUP
	JMP       more

next:
	MOVQ (R12), DX
	ADDQ $8, R12
	MOVQ R9, CX
	PROBE
	SETEQ (R14)
	INCQ  R14

more:
	DECQ R13
	JGE  next
	VZEROUPPER
	RET

// SET_BIT sets in Z1 the next position of the draw in Z0. Each lane shifts a one by the position less
// the lane's first bit, and a shift outside 0 to 63 gives zero.
#define SET_BIT \
	VPANDQ  Z6, Z0, Z2 \
	VPSRLQ  $9, Z0, Z0 \
	VPSUBQ  Z5, Z2, Z2 \
	VPSLLVQ Z2, Z7, Z2 \
	VPORQ   Z2, Z1, Z1 \
	DECQ    CX         \
	JEQ     store

// func addAllAVX512(lines []byte, hashes []Hash, probes int)
TEXT ·addAllAVX512(SB), NOSPLIT, $0-56
	MOVQ         lines_base+0(FP), SI
	MOVQ         lines_len+8(FP), R8
	MOVQ         hashes_base+24(FP), R12
	MOVQ         hashes_len+32(FP), R13
	MOVQ         probes+48(FP), R9
	VPMOVZXBQ    laneNumbers<>(SB), Z5
	VPSLLQ       $6, Z5, Z5
	MOVQ         $(const_lineBits-1), AX
	VPBROADCASTQ AX, Z6
	VPSRLQ       $8, Z6, Z7
	SETUP
	JMP          more

next:
	MOVQ  (R12), DX
	ADDQ  $8, R12
	FIND_LINE
	MOVQ  R9, CX
	VPXOR X1, X1, X1

draw:
	REMIX
	VPBROADCASTQ DX, Z0
	SET_BIT
	SET_BIT
	SET_BIT
	SET_BIT
	SET_BIT
	SET_BIT
	SET_BIT
	JMP draw

store:
	VPORQ     (DI), Z1, Z1
	VMOVDQU64 Z1, (DI)

more:
	DECQ R13
	JGE  next
	VZEROUPPER
	RET
