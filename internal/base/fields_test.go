package base

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/siftkv/sift/internal/base/formattest"
)

type sample struct {
	Small    uint16
	Signed   int64
	Name     []byte
	Settings Settings
	Items    []sampleItem
	Hint     uint64
}

type sampleItem struct{ N uint8 }

func (s *sample) fields(f *Fields) {
	IntField(f, 1, &s.Small)
	IntField(f, 2, &s.Signed)
	f.Bytes(4, &s.Name)
	f.Struct(5, "the settings", s.Settings.Fields)
	ListField(f, 6, "an item", &s.Items, func(item *sampleItem, f *Fields) { IntField(f, 1, &item.N) })
	IntField(f, Ignorable+1, &s.Hint)
}

func parseSample(src []byte) (s sample, err error) {
	err = ParseFields(src, "a sample", s.fields)
	return s, err
}

var fullSample = sample{
	Small: 0x102, Signed: -1, Name: []byte("ab"), Items: []sampleItem{{7}, {0}}, Hint: math.MaxUint32 + 1,
	Settings: Settings{TableFormat: TableFormat{BitsPerKey: 10, PrefixBytes: 6, Filter: NoFilter, Snappy: true}, Strategy: Leveled},
}

func TestLayout(t *testing.T) {
	formattest.Golden(t, AppendFields(nil, fullSample.fields), `
		01 02 0201
		02 08 ffffffffffffffff
		04 02 6162
		05 18 01 13 0108 0000000000002440 020106 030103 040101  020102
		06 03 010107  06 00
		81 05 0000000001`)
	formattest.Golden(t, AppendFields(nil, new(sample).fields), `05 02 01 00`)
}

func TestIgnorableFieldsAreSkipped(t *testing.T) {
	got, err := parseSample(formattest.Bytes(t, `010105  06 07 010107 ff02aaaa  8001ee 8000  810109  c801ee`))
	if want := (sample{Small: 5, Items: []sampleItem{{7}}, Hint: 9}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestOtherUnknownFieldsAndValuesAreRefusedByName(t *testing.T) {
	for src, named := range map[string]string{
		"010105 0300 040161": "field 3 of a sample",
		"7f01ee":             "field 127 of a sample",
		"06 03 020101":       "field 2 of an item",
		"05 03 040101":       "field 4 of the settings",
		"05 03 020104":       "value 4 in field 2 of the settings",
		"05 05 01 03 030104": "value 4 in field 3 of a table format",
		"05 05 01 03 040102": "value 2 in field 4 of a table format",
	} {
		_, err := parseSample(formattest.Bytes(t, src))
		if err = Locate("file", 0, err); !errors.Is(err, ErrInvalid) || errors.Is(err, ErrCorrupt) || !strings.HasSuffix(err.Error(), named) {
			t.Errorf("%s gave %v", src, err)
		}
	}
}

func TestMalformedFieldsAreDamage(t *testing.T) {
	for name, src := range map[string]string{
		"no length":            "01",
		"cut short":            "04 02 61",
		"a huge length":        "04 ffffffffffffffffff01",
		"past its struct":      "06 02 0101 07",
		"tag 0":                "00 00",
		"repeated":             "010105 010106",
		"out of order":         "020105 010106",
		"too large a value":    "01 03 000001",
		"too long an integer":  "02 09 000000000000000001",
		"an ignorable one cut": "ff 02 00",
	} {
		if _, err := parseSample(formattest.Bytes(t, src)); err == nil || !errors.Is(Locate("file", 0, err), ErrCorrupt) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func FuzzFields(f *testing.F) {
	f.Add(AppendFields(nil, fullSample.fields))
	f.Fuzz(func(t *testing.T, src []byte) {
		formattest.BoundAllocation(t, len(src), 50, func() {
			s, err := parseSample(src)
			if err != nil {
				return
			}
			encoded := AppendFields(nil, s.fields)
			if again, err := parseSample(encoded); err != nil || string(AppendFields(nil, again.fields)) != string(encoded) {
				t.Fatalf("%+v came back as %+v, %v", s, again, err)
			}
		})
	})
}
