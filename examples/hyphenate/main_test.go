package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/siftkv/sift"
)

func TestRulesAndExceptionsTogether(t *testing.T) {
	var out strings.Builder
	if err := run(strings.NewReader("Seven tigers never wander,\n\x1b fantastic stone table!"), &out); err != nil {
		t.Fatal(err)
	}
	const want = "sev-en\nti-gers\nnev-er\nwan-der\nfan-tas-tic\nstone\nta-ble\nasked the store about 2 of 7 words\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", &out, want)
	}
}

func TestEveryExceptionDefiesTheRules(t *testing.T) {
	for broken := range strings.FieldsSeq(exceptions) {
		if byRule(strings.ReplaceAll(broken, "-", "")) == broken {
			t.Errorf("%s is regular", broken)
		}
	}
}

func TestFalsePositivesAreRareAndHarmless(t *testing.T) {
	db, err := sift.Open("", sift.Options{InMemory: true})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	var many []string
	for i := range 5000 {
		many = append(many, fmt.Sprint("riv-er", i))
	}
	h, err := newHyphenator(db, many)
	if err != nil {
		t.Fatal(err)
	}
	for i := range 10_000 {
		if got, err := h.hyphenate(fmt.Sprint("tiger", i)); err != nil || got != fmt.Sprint("ti-ger", i) {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	if gets := db.Stats().Reads.Gets; gets == 0 || gets > 150 {
		t.Errorf("%d reads for 10,000 regular words, want about 100", gets)
	}
}
