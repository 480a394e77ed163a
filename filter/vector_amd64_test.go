//go:build !purego

package filter

import "testing"

func TestOlderProcessorsGetTheSameAnswers(t *testing.T) {
	defer func(avx2, avx512 bool) { useAVX2, useAVX512 = avx2, avx512 }(useAVX2, useAVX512)
	useAVX2, useAVX512 = false, false
	TestVectorLinesMatchPortable(t)
}
