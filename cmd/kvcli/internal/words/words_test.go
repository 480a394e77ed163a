package words

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestSplit(t *testing.T) {
	for line, want := range map[string][]string{
		"":                               nil,
		"  # it's a comment":             nil,
		" put\tcolour  '#fff' ":          {"put", "colour", "#fff"},
		"del old # keep admin's":         {"del", "old"},
		"del old\t#":                     {"del", "old"},
		`a#b "#" --to="c#" --from=#d C#`: {"a#b", "#", "--to=c#", "--from=#d", "C#"},
		`it's C:\new {"a":1}`:            {"it's", `C:\new`, `{"a":1}`},
		`"" '' "a b" '"a" \n'`:           {"", "", "a b", `"a" \n`},
		`"\x00\xff\n\"\'\\\u00e9"`:       {"\x00\xff\n\"'\\é"},
		`--prefix="a b" --to= a="b`:      {"--prefix=a b", "--to=", `a="b`},
	} {
		split, err := Split(nil, line)
		var got []string
		for _, w := range split {
			got = append(got, w.Text)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("Split(%q) = %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestSplitNamesTheMistake(t *testing.T) {
	for line, want := range map[string]string{
		"del old #keep admin": "#keep could be data or a comment",
		"del old# keep admin": "old# could be data or a comment",
		"del old ## keep":     "## could be data or a comment",
		`put "a`:              "no closing quote",
		`put "a\"`:            "no closing quote",
		`put "a\`:             "no closing quote",
		`put 'it's'`:          "text follows the closing quote of 'it'",
		`put "C:\dir"`:        `bad escape \d`,
		`put "\x4"`:           `bad escape \x`,
		"put caf\xe9":         "not UTF-8",
		"p\x00u\x00t\x00":     "UTF-16",
		"# note\rput a b":     "carriage return",
	} {
		if _, err := Split(nil, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Split(%q) = %v; want %q", line, err, want)
		}
	}
}

func FuzzQuotedBytesAreSafeAndPasteBack(f *testing.F) {
	for _, seed := range []string{"", "a b", "--ttl", "--a='", "-5", "#", "#a", "a#", `{"a": "it's"}`, `{"a": 1}`, "'", "é\u202e\u009b\u00a0", "\ufffd"} {
		f.Add([]byte(seed))
	}
	for c := range 256 {
		f.Add([]byte{byte(c)})
		f.Add([]byte{'a', ' ', byte(c)})
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		quoted := Quote(b)
		for _, shown := range []string{quoted, Sanitize(string(b))} {
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return !strconv.IsPrint(r) }) {
				t.Fatalf("%q is shown as %q", b, shown)
			}
		}
		got, err := Split(nil, "put "+quoted+" value")
		if err != nil || len(got) != 3 || got[1].Text != string(b) || got[1].IsFlag() {
			t.Fatalf("%q is quoted as %s, which splits into %+v, %v", b, quoted, got, err)
		}
	})
}
