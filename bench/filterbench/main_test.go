package main

import (
	"io"
	"strings"
	"testing"
)

func TestEveryContenderRunsAtASmallSize(t *testing.T) {
	var out strings.Builder
	if _, err := measureSpeed(&out, 10_000, 0.01); err != nil {
		t.Fatal(err)
	}
	for _, c := range []contender{siftBloom, siftClassic, siftRibbon, bitsAndBlooms, splitBlock} {
		if !strings.Contains(out.String(), c.name) {
			t.Errorf("no row for %s in\n%s", c.name, &out)
		}
	}
}

func TestRatesAreMeasuredOnAbsentKeys(t *testing.T) {
	targets, err := measureRates(io.Discard, 500_000)
	if err != nil {
		t.Fatal(err)
	}
	if percent := targets[0].got; percent < 2.7 || percent > 3.3 {
		t.Errorf("measured %v%% of a filter built for 3%%", percent)
	}
}

func TestAMissedTargetIsAnError(t *testing.T) {
	for _, c := range []struct {
		target target
		met    bool
	}{
		{target{got: 2.5, bound: 2}, true},
		{target{got: 1.9, bound: 2}, false},
		{target{got: 3.0, bound: 3.06, isCeiling: true}, true},
		{target{got: 3.1, bound: 3.06, isCeiling: true}, false},
	} {
		if err := judge(io.Discard, []target{c.target}); (err == nil) != c.met {
			t.Errorf("%+v gave %v", c.target, err)
		}
	}
}
