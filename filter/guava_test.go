package filter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// The cases, each "n_rate", for which testdata/guava holds what Guava 31.1 wrote.
var guavaVectors = []string{"0_0.03", "1_0.5", "7_0.01", "100_0.9", "100_1e-12", "1000_0.03"}

// guavaKey matches key in Reference.java. Its lengths cover whole and partial hash blocks.
func guavaKey(i int) string {
	if i == 0 {
		return ""
	}
	return strings.Repeat("kéy世", i%7) + strconv.Itoa(i)
}

// guavaCase builds a case in Go, and returns it with its Guava bytes and its number of keys.
func guavaCase(t testing.TB, name string) (c *Classic, data []byte, n int) {
	t.Helper()
	count, rate, _ := strings.Cut(name, "_")
	n = must(strconv.Atoi(count))
	c = must(NewClassic(uint64(n), must(strconv.ParseFloat(rate, 64))))
	for i := range n {
		c.AddString(guavaKey(i))
	}
	var buf bytes.Buffer
	if err := c.WriteGuava(&buf); err != nil {
		t.Fatal(err)
	}
	return c, buf.Bytes(), n
}

func checkGuavaFile(t *testing.T, dir, name string) {
	t.Helper()
	ours, written, _ := guavaCase(t, name)
	theirs := must(os.ReadFile(filepath.Join(dir, name+".bin")))
	if !bytes.Equal(written, theirs) {
		t.Errorf("%s: wrote %d bytes that differ from Guava's %d", name, len(written), len(theirs))
	}
	if read := must(ReadGuava(bytes.NewReader(theirs))); read.K() != ours.K() || !bytes.Equal(read.array, ours.array) {
		t.Errorf("%s: Guava's file reads as a different filter", name)
	}
}

func TestClassicMatchesGuavaVectors(t *testing.T) {
	for _, name := range guavaVectors {
		checkGuavaFile(t, "testdata/guava", name)
	}
}

func TestClassicMatchesInstalledGuava(t *testing.T) {
	if testing.Short() {
		t.Skip("starts Java")
	}
	jar := cmp.Or(os.Getenv("GUAVA_JAR"), "/usr/share/java/guava.jar")
	_, noJDK := exec.LookPath("javac")
	if _, noJar := os.Stat(jar); noJar != nil || noJDK != nil {
		t.Skip("needs a JDK, and Debian's libguava-java or GUAVA_JAR")
	}
	dir := t.TempDir()
	names := append(slices.Clone(guavaVectors), "12345_0.0001", "999_0.25", "100000_0.01")
	var want strings.Builder
	for _, name := range names {
		c, data, n := guavaCase(t, name)
		if err := os.WriteFile(filepath.Join(dir, name+".go.bin"), data, 0o644); err != nil {
			t.Fatal(err)
		}
		found := 0
		for i := range 10*n + 1000 {
			if c.MayContainString(guavaKey(i)) {
				found++
			}
		}
		fmt.Fprintln(&want, name, found, found)
	}

	java := exec.CommandContext(t.Context(), "java", append([]string{"-cp", jar, "testdata/guava/Reference.java", dir}, names...)...)
	java.Stderr = t.Output()
	got, err := java.Output()
	if err != nil || !slices.Equal(strings.Fields(string(got)), strings.Fields(want.String())) {
		t.Fatalf("Guava (error %v) found\n%s\nGo found\n%s", err, got, &want)
	}
	for _, name := range names {
		checkGuavaFile(t, dir, name)
		if *update && slices.Contains(guavaVectors, name) {
			save(t, filepath.Join("testdata/guava", name+".bin"), must(os.ReadFile(filepath.Join(dir, name+".bin"))))
		}
	}
}

func TestReadGuavaRefusesBadInput(t *testing.T) {
	_, good, _ := guavaCase(t, "7_0.01")
	inputs := []string{
		"\x00\x01\x00\x00\x00\x0112345678", // the old 32-bit strategy
		"\x01\x00\x00\x00\x00\x0112345678", // no hashes
		"\x01\x01\x00\x00\x00\x00",         // no words
		"\x01\x01\xff\xff\xff\xff12345678", // minus one
		"\x01\x01\x7f\xff\xff\xff12345678", // 16 GiB
	}
	for size := range good {
		inputs = append(inputs, string(good[:size]))
	}
	for _, input := range inputs {
		var err error
		spent := allocatedBytes(func() { _, err = ReadGuava(strings.NewReader(input)) })
		if !errors.Is(err, ErrCorrupt) || spent > 1<<20 {
			t.Errorf("%q: error %v after allocating %d bytes", input, err, spent)
		}
	}
}

func FuzzReadGuava(f *testing.F) {
	for _, name := range guavaVectors[:4] {
		_, data, _ := guavaCase(f, name)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r := bytes.NewReader(data)
		c, err := ReadGuava(r)
		if err != nil {
			checkIs(t, err, ErrCorrupt)
			return
		}
		var again bytes.Buffer
		if err := c.WriteGuava(&again); err != nil || !bytes.Equal(again.Bytes(), data[:len(data)-r.Len()]) {
			t.Fatalf("does not write back as read (error %v)", err)
		}
		if c.Add(data); !c.MayContain(data) {
			t.Fatal("lost a key")
		}
	})
}
