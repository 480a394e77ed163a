package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/internal/base"
)

func TestGroupsHoldEveryKeyOnceHoweverKeysAreNamed(t *testing.T) {
	for name, c := range map[string]struct {
		key  func(i int) string
		want []string // nil for any few
	}{
		"buckets": {func(i int) string { return []string{"my-a/", "my-b/"}[i%2] + fmt.Sprint(i) }, []string{"my-a/", "my-b/"}},
		"other separators": {
			func(i int) string { return []string{"user_", "upload_", "z:"}[i%3] + fmt.Sprint(i) }, []string{"upload_", "user_", "z:"},
		},
		"no separator": {func(i int) string { return []string{"left", "right"}[i%2] + fmt.Sprint(i) }, []string{"left", "right"}},
		"binary":       {func(i int) string { return string([]byte{byte(i), byte(i >> 8), 0xff})[:min(i, 3)] }, nil},
	} {
		db, err := sift.Open("", sift.Options{InMemory: true})
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		var keys [][]byte
		for i := range 2 * maxSeeks {
			keys = append(keys, []byte(c.key(i)))
			if err := db.Put(keys[i], nil); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		var covered base.Ranges
		for _, g := range (&grouper{Reader: db}).groups(nil) {
			if len(covered.Overlapping(base.Range(g.keys()))) > 0 {
				t.Errorf("%s: %q overlaps another group", name, g.prefix)
			}
			got, covered = append(got, string(g.prefix)), append(covered, base.Range(g.keys()))
		}
		if c.want != nil && !slices.Equal(got, c.want) || len(got) > maxSeeks {
			t.Errorf("%s: got %d groups, %.8q", name, len(got), got[:min(len(got), 9)])
		}
		for _, key := range keys {
			if _, found := covered.Find(key); !found {
				t.Fatalf("%s: %q is in no group", name, key)
			}
		}
	}
}

func TestChangeOfAnAbsentKeyFailsAPastedBatch(t *testing.T) {
	for _, line := range []string{"rename absent b", "expire absent 1h"} {
		sh := newTestShell(t, t.TempDir())
		sh.enter("begin", "put a 1")
		if sh.interact(line) == nil || sh.interact("commit") == nil || sh.enter("count") != "0\n" {
			t.Errorf("the batch outlived %s", line)
		}
	}
}
