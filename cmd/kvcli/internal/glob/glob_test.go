package glob

import (
	"math/rand/v2"
	"path"
	"strings"
	"testing"
)

func TestAgreesWithPathMatchWhereThereIsNoSlash(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(parts ...string) (text string) {
		for range random.IntN(5) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	for range 2000 {
		pattern := draw("a", "b", "é", ".", "*", "*", "?", "[a-b]", "[^a]", `[\]\-]`, `\*`)
		p, err := Compile(pattern)
		if err != nil {
			t.Fatal(pattern, err)
		}
		for range 20 {
			key := draw("a", "b", ".", "*", "-", "\n", "\xff")
			want, _ := path.Match(pattern, key)
			if got := p.Match([]byte(key)); got != want || got && !strings.HasPrefix(key, string(p.Prefix())) {
				t.Fatalf("%q matches %q: %v, with prefix %q", pattern, key, got, p.Prefix())
			}
		}
	}
}

func TestOtherPatterns(t *testing.T) {
	for pattern, key := range map[string]string{"a*z": "a/b/z", "a?z": "aéz", "[!a]": "b", `[\!a]`: "!", `\\`: `\`, "[[]": "["} {
		if p, err := Compile(pattern); err != nil || !p.Match([]byte(key)) {
			t.Errorf("%q does not match %q: %v", pattern, key, err)
		}
	}
	for _, pattern := range []string{"[", "[]", "[a", `a\`, "[z-a]", "\xff"} {
		if _, err := Compile(pattern); err == nil {
			t.Errorf("%q compiles", pattern)
		}
	}
}
