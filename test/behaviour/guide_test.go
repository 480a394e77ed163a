package behaviour

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestGuideSnippetsComeFromTheExamples(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		ok(t, err)
		return strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	paths, err := filepath.Glob("../../example*_test.go")
	ok(t, err)
	var examples string
	for _, path := range paths {
		examples += strings.ReplaceAll(read(path), "\n\t", "\n")
	}
	snippets := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read("../../docs/guide.md"), -1)
	if len(snippets) == 0 {
		t.Error("the guide has no snippets")
	}
	for _, snippet := range snippets {
		if !strings.Contains(examples, snippet[1]) {
			t.Errorf("no Example holds this snippet:\n%s", snippet[1])
		}
	}
}
