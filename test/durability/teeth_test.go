package durability

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var teethFlag = flag.Bool("crash.teeth", false, "remove each of the engine's syncs in turn; takes minutes")

// TestRemovingAnySyncFailsATest tests the tests. It rebuilds them once for each call in the engine
// that syncs, with that call doing nothing.
func TestRemovingAnySyncFailsATest(t *testing.T) {
	if !*teethFlag {
		t.Skip("needs -crash.teeth")
	}
	const root = "../.."
	const engineFiles = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{if or (ne $.Name "vfs") (eq . "helpers.go")}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}{{end}}`
	list, err := exec.Command("go", "list", "-deps", "-f", engineFiles, root).Output()
	must(t, err)
	for file := range strings.FieldsFuncSeq(string(list), func(r rune) bool { return r == '\n' }) {
		source, err := os.ReadFile(file)
		must(t, err)
		positions := token.NewFileSet()
		parsed, err := parser.ParseFile(positions, file, source, 0)
		must(t, err)
		for node := range ast.Preorder(parsed) {
			call, ok := node.(*ast.CallExpr)
			if !ok || !isSync(call) {
				continue
			}
			start, end := positions.Position(node.Pos()), positions.Position(node.End())
			mutant := fmt.Appendf(nil, "%sfunc() error { if false { return %s }; return nil }()%s",
				source[:start.Offset], source[start.Offset:end.Offset], source[end.Offset:])
			name := fmt.Sprintf("%s.%s:%d", parsed.Name, filepath.Base(file), start.Line)
			t.Run(name, func(t *testing.T) { wantFailure(t, file, mutant) })
		}
	}
}

func isSync(call *ast.CallExpr) bool {
	name := types.ExprString(call.Fun)
	// A RunWriter's Rewrite is a merge.
	return name != "writer.Rewrite" && regexp.MustCompile(`(^|\.)(Sync|SyncName|SyncManifests|MakeDir|Rewrite)$`).MatchString(name)
}

// wantFailure runs ever more of the tests with other contents for a file, until one fails.
func wantFailure(t *testing.T, file string, contents []byte) {
	dir := t.TempDir()
	mutant, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {file: mutant}})
	must(t, err, os.WriteFile(mutant, contents, 0o600), os.WriteFile(overlay, replace, 0o600))
	for _, args := range [][]string{
		{"../../internal/engine/files", "../../internal/engine/write"},
		{".", "-short", "-run", "Creation|Checkpoint|Unsynced|AcknowledgedWrites|Name"},
		{".", "-run", "Creation|AcknowledgedWrites|FullDisk"},
		{"../backup", "-run", "PowerCut|FailedOperation"},
		{".", "-run", "Crash|Error"},
	} {
		out, _ := exec.Command("go", append([]string{"test", "-vet=off", "-failfast", "-timeout=150s", "-overlay", overlay}, args...)...).CombinedOutput()
		if failed := regexp.MustCompile(`(?m)^--- FAIL: (\w+)`).FindSubmatch(out); failed != nil {
			t.Logf("caught by %s", failed[1])
			return
		}
		if strings.Contains(string(out), "[build failed]") {
			t.Fatalf("%s", out)
		}
	}
	t.Error("no test failed")
}
