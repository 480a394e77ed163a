package behaviour

import (
	"os"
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
	examples := strings.ReplaceAll(read("../../example_test.go"), "\n\t", "\n")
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
