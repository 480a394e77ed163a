package main

import (
	"fmt"
	"testing"
)

func TestDelCountsDenseAndSparseLists(t *testing.T) {
	for _, step := range []int{1, 7, 300} {
		sh := newTestShell(t, t.TempDir())
		sh.enter("fill 1000")
		line := `del "" sample:0 z`
		for i := step; i <= 1000; i += step {
			line += fmt.Sprintf(" sample:%d", i)
		}
		if got, want := sh.enter(line), "deleted "+counted(1000/step, "key")+"; 3 absent\n"; got != want {
			t.Errorf("every %dth key gives %q, want %q", step, got, want)
		}
		if got := sh.enter("count"); got != fmt.Sprintln(1000-1000/step) {
			t.Errorf("every %dth key leaves %s", step, got)
		}
	}
}
