package sheet

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
)

func describe(r jsonl.Record) string {
	return fmt.Sprintf("%s=%s %d", r.Key, r.Value, r.Expires.Unix())
}

func read(text string, keyFields ...string) (got []string, d *Decoder, err error) {
	d = &Decoder{Separator: ',', KeyFields: keyFields}
	err = d.Each(strings.NewReader(text), func(_ int64, r jsonl.Record) error {
		got = append(got, describe(r))
		return nil
	})
	return got, d, err
}

func export(t *testing.T, separator rune, records ...jsonl.Record) string {
	var text strings.Builder
	w := NewWriter(&text, separator)
	for _, r := range records {
		if err := w.Write(r); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestAnyBytesSurviveARoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{"'", "=", "-", "+", "@", "1", "key", `"`, ",", ";", "\t", " ", "\n", "\r", "\x00", "\xfb", "é", "\u202e"}
	draw := func() (b []byte) {
		for range random.IntN(4) {
			b = append(b, parts[random.IntN(len(parts))]...)
		}
		return b
	}
	for _, n := range []int{0, 1, 2, 8000} {
		var records []jsonl.Record
		var want []string
		for i := range n {
			records = append(records, jsonl.Record{Key: draw(), Value: draw()})
			if i%3 == 1 {
				records[i].Expires = time.Unix(int64(i), 5)
			}
			want = append(want, describe(records[i]))
		}
		for _, separator := range ",\t" {
			if got, d, err := read(export(t, separator, records...)); err != nil || d.Unfinished() || !slices.Equal(got, want) {
				t.Errorf("%d records with %q come back as %d that differ: %v", n, separator, len(got), err)
			}
		}
	}
}

func TestNoCutOfAnExportPassesForWhole(t *testing.T) {
	text := export(t, ',', jsonl.Record{Key: []byte("a"), Value: []byte("x,\ny")}, jsonl.Record{Key: []byte("b"), Value: []byte("12")})
	for end := range len(text) - len("es\n") {
		if got, d, err := read(text[:end]); err == nil && !d.Unfinished() && len(got) > 0 {
			t.Errorf("%q passes for whole", text[:end])
		}
	}
}

func TestSavedFormsReadAlike(t *testing.T) {
	want := []string{describe(jsonl.Record{Key: []byte("7"), Value: []byte(`{"Id":"7","size":"5\", 1,5"}`)})}
	for _, text := range []string{
		"Id,size\n7,\"5\"\", 1,5\"",
		"Id;size\r\n7;5\", 1,5\r\n;\r\n",
		"sep=;\nId;size;\n\n7;5\", 1,5;\n",
		"Id\tsize\r7\t5\", 1,5\r",
		"Disks, by \"size\"\n,\nExported,today\n Id ,size\n7,\"5\"\", 1,5\"\n",
		"\"Id\", \"size\"\n\"7\", \"5\"\", 1,5\"\n",
		",Id,size\n,7,\"5\"\", 1,5\"\n,Id,size\n",
	} {
		if got, _, err := read(text, "id"); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q reads as %q, %v", text, got, err)
		}
	}
}

func TestDataDoesNotPassForTheHeader(t *testing.T) {
	if got, d, err := read("id,tags\n1,a|id|b\n2,c\n", "id"); err != nil || len(got) != 2 || d.Skipped != 0 {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "empty",
		"a;b\n1;2\n":                           `choose --key among ["a" "b"]`,
		"k\x00e\x00":                           "UTF-16",
		"key,value,key\n":                      "two columns",
		"key,value,age\n":                      `unexpected column "age"`,
		"Title\nkey,value\na,\"1\n2\"\n\nb\n":  "line 6: the row has 1 of the header's 2 cells",
		"key,value\na,1,5\n":                   "line 2: the row has more cells",
		"key,value,\na,1,5\n":                  "line 2: cell 3 has no name",
		"key,value\na,\"1\nb,2\n":              "line 2: a cell starts with a quote",
		"key,value\n,1\n":                      "line 2: the key's column",
		"key,value\na,caf\xe9\n":               "line 2: not UTF-8",
		"key,value,expires\na,1,01/02/2030\n":  `line 2: column "expires"`,
		"key,value,base64\na,not this,value\n": `line 2: column "value"`,
	} {
		if _, _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}
