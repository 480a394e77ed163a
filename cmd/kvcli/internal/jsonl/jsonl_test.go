package jsonl

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestDecode(t *testing.T) {
	for _, c := range []struct{ field, line, key, value string }{
		{"", `{"key":"a","value":""}`, "a", ""},
		{"", `{ "value": "\u00e9\n", "expires": null, "k\u0065y": "a" }`, "a", "é\n"},
		{"", `{"key":12345678901234567890,"value":{"a": [1]}}`, "12345678901234567890", `{"a": [1]}`},
		{"", `{"key_base64":"\/w==","value_base64":"AA=="}`, "\xff", "\x00"},
		{"id", `{"x":{"id":1},"i":2,"id":"a"}`, "a", `{"x":{"id":1},"i":2,"id":"a"}`},
		{"x.id", `{"x":{"id":1},"id":"a"}`, "1", `{"x":{"id":1},"id":"a"}`},
		{"x.id", `{"x":2,"x.id":3}`, "3", `{"x":2,"x.id":3}`},
	} {
		d := Decoder{KeyFields: fields(c.field)}
		if r, err := d.Decode([]byte(c.line)); err != nil || string(r.Key) != c.key || string(r.Value) != c.value {
			t.Errorf("%s gives %q = %q, %v", c.line, r.Key, r.Value, err)
		}
	}
}

func TestExpirySpellings(t *testing.T) {
	want := time.Date(2030, 1, 2, 3, 4, 5, 5e8, time.UTC)
	for _, text := range []string{"2030-01-02T03:04:05.5Z", "2030-01-02 04:04:05.5+01:00", "2030-01-02T04:34:05.5+0130", "2030-01-02 01:04:05.5-02"} {
		r, err := new(Decoder).Decode([]byte(`{"key":"","value":"","expires":"` + text + `"}`))
		if err != nil || !r.Expires.Equal(want) {
			t.Errorf("%s gives %v, %v", text, r.Expires, err)
		}
	}
}

func TestDecodeNamesTheCause(t *testing.T) {
	for _, c := range []struct{ field, line, want string }{
		{"", `[{"key":"a"}]`, "an array"},
		{"", `// note`, "not a JSON object"},
		{"", `{`, "ends inside"},
		{"", `{"key":"a","value":"b`, "ends inside"},
		{"", `{"key":"a","value":"b"},`, "text follows the object, at byte 24"},
		{"", `{"key":"a" "value":"b"}`, "bad JSON at byte 12"},
		{"", `{"key":"a"}`, `one of "value"`},
		{"", `{"key":"a","key_base64":"","value":""}`, `one of "key"`},
		{"", `{"key":"a","key":"b","value":""}`, "duplicate"},
		{"", `{"key":null,"value":""}`, "a string or a number, not null"},
		{"", `{"key":"a","value":null}`, "null cannot be stored"},
		{"", `{"key":"a","value":"b","ttl":5}`, `unexpected field "ttl"`},
		{"", `{"key":"a","value_base64":"!"}`, "illegal base64"},
		{"", `{"key":"a","value":"","expires":"2030-01-02T03:04:05"}`, "is not a time with a zone"},
		{"", "{\"key\":\"caf\xe9\",\"value\":\"\"}", "invalid UTF-8"},
		{"", `{"key":"\ud800","value":""}`, "surrogate"},
		{"id", `{"ID":1}`, `no field "id"`},
		{"id", `{"id":[1]}`, "not [1]"},
		{"id", `{"id":1,"x":tru}`, "bad JSON"},
		{"a.b", `{"a":{"b":1},"a.b":2}`, "more than one"},
	} {
		d := Decoder{KeyFields: fields(c.field)}
		if _, err := d.Decode([]byte(c.line)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gives %v; want %q", c.line, err, c.want)
		}
	}
}

func FuzzRecordsRoundTrip(f *testing.F) {
	f.Add([]byte("key"), []byte("plain"), int64(0))
	f.Add([]byte("\xff\x00"), []byte("\"\\\n\x7f\u009b\u202e\U000e0001😀\ufffd"), int64(1_900_000_000_123_456_789))
	f.Add([]byte{}, []byte("\xed\xa0\x80"), int64(1))
	f.Fuzz(func(t *testing.T, key, value []byte, nanos int64) {
		want := Record{Key: key, Value: value}
		if nanos != 0 {
			want.Expires = time.Unix(0, nanos)
		}
		line := Append(nil, want)
		if bytes.ContainsAny(line, "\x1b\x7f\u009b\u202e\U000e0001") {
			t.Fatalf("%q is not safe on a terminal", line)
		}
		got, err := new(Decoder).Decode(bytes.TrimSpace(line))
		if err != nil || !json.Valid(line) || !bytes.Equal(got.Key, key) || !bytes.Equal(got.Value, value) || !got.Expires.Equal(want.Expires) {
			t.Fatalf("%q gives %+v, %v", line, got, err)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	text := strings.Repeat("0123456789", 10)
	for _, c := range []struct{ name, field, line string }{
		{"plain", "", `{"key":"0123456789abcdef","value":"` + text + `"}`},
		{"escaped", "", `{"key":"0123456789abcdef","value":"{\"id\":1,\"name\":\"` + text[:70] + `\",\"ok\":true}"}`},
		{"document", "id", `{"id":"0123456789abcdef","age":42,"ok":true,"name":"` + text[:60] + `"}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			d, line := Decoder{KeyFields: fields(c.field)}, []byte(c.line)
			for b.Loop() {
				if _, err := d.Decode(line); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func fields(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, ",")
}
