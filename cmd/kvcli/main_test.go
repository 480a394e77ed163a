package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/filter"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"kvcli": main}) }

func TestScripts(t *testing.T) {
	err := exec.Command("kvcli", "--version").Run()
	if errors.Is(err, syscall.ENOEXEC) {
		t.Skip("an emulated process cannot start another")
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": cmdExits, "bytes": cmdBytes, "serve": cmdServe, "damage": cmdDamage,
			"locate": cmdLocate, "crash": cmdCrash, "passes": cmdPasses, "await": cmdAwait,
		},
	})
}

// exits CODE ARG... runs kvcli, and wants that exit code.
func cmdExits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec("kvcli", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// bytes FILE TEXT writes TEXT, with Go's escapes resolved.
func cmdBytes(ts *testscript.TestScript, _ bool, args []string) {
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[1], `"`, `\"`) + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o666))
}

// serve DIR KEY... plays a running service: it writes the keys and holds the store open.
func cmdServe(ts *testscript.TestScript, _ bool, args []string) {
	db, err := sift.Open(ts.MkAbs(args[0]), sift.Options{})
	ts.Check(err)
	ts.Defer(func() { db.Close() })
	for _, key := range args[1:] {
		ts.Check(db.Put([]byte(key), []byte("served")))
	}
}

// crash DIR KEY... leaves what a writer of the keys would if it were killed, and damages the last.
func cmdCrash(ts *testscript.TestScript, _ bool, args []string) {
	cmdServe(ts, false, append([]string{args[0] + ".live"}, args[1:]...))
	ts.Check(os.CopyFS(ts.MkAbs(args[0]), os.DirFS(ts.MkAbs(args[0]+".live"))))
	logs, err := filepath.Glob(ts.MkAbs(args[0] + "/*.log"))
	ts.Check(err)
	at := strings.Index(ts.ReadFile(logs[0]), args[len(args)-1])
	cmdDamage(ts, false, []string{logs[0], strconv.Itoa(at)})
}

// locate NAME PATTERN sets $NAME to the largest matching file.
func cmdLocate(ts *testscript.TestScript, _ bool, args []string) {
	paths, err := filepath.Glob(ts.MkAbs(args[1]))
	ts.Check(err)
	largest := int64(-1)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Size() > largest {
			largest = info.Size()
			ts.Setenv(args[0], path)
			ts.Setenv(args[0]+"NAME", filepath.Base(path))
		}
	}
	if largest < 0 {
		ts.Fatalf("nothing matches %s", args[1])
	}
}

// await PATTERN waits until a file matches.
func cmdAwait(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		paths, err := filepath.Glob(ts.MkAbs(args[0]))
		if ts.Check(err); len(paths) > 0 {
			return
		} else if time.Now().After(deadline) {
			ts.Fatalf("nothing matches %s", args[0])
		}
	}
}

// damage FILE OFFSET flips a byte.
func cmdDamage(ts *testscript.TestScript, _ bool, args []string) {
	offset, err := strconv.Atoi(args[1])
	ts.Check(err)
	data := []byte(ts.ReadFile(args[0]))
	data[offset] ^= 0xff
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o666))
}

// passes FORMAT FILE KEY... asks a filter file about the keys.
func cmdPasses(ts *testscript.TestScript, negated bool, args []string) {
	var f filter.Filter
	var err error
	if r := strings.NewReader(ts.ReadFile(args[1])); args[0] == "guava" {
		f, err = filter.ReadGuava(r)
	} else {
		f, err = filter.Read(r)
	}
	ts.Check(err)
	for _, key := range args[2:] {
		if f.MayContain([]byte(key)) == negated {
			ts.Fatalf("MayContain(%q) = %v", key, negated)
		}
	}
}

func TestEveryCommandIsScriptedAndDocumented(t *testing.T) {
	read := func(pattern string) (text string) {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			text += string(data)
		}
		return text
	}
	scripts, manual := read("testdata/*.txtar"), read("../../docs/kvcli.md")
	for _, name := range commandNames() {
		if !regexp.MustCompile(`(?m)^(kvcli \S+ )?` + name + `\b`).MatchString(scripts) {
			t.Errorf("no script runs %s", name)
		}
		if !strings.Contains(manual, "`"+name) {
			t.Errorf("the manual lacks %s", name)
		}
		for _, flag := range findCommand(name).flags {
			if !strings.Contains(manual, "--"+flag) {
				t.Errorf("the manual lacks %s --%s", name, flag)
			}
		}
	}
}
