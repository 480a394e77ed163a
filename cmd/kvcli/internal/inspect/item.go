package inspect

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/siftkv/sift/cmd/kvcli/internal/jsonl"
	"github.com/siftkv/sift/cmd/kvcli/internal/words"
	"github.com/siftkv/sift/internal/base"
)

// An Item is one line about a file.
type Item struct {
	Type   string
	Depth  int // 0 for the file itself; a part is deeper than what holds it
	fields []field
}

// A field holds both of its printed forms.
type field struct{ name, text, json string }

// String returns the item as an indented line of name=value pairs.
func (it Item) String() string {
	var line strings.Builder
	line.WriteString(strings.Repeat("  ", it.Depth) + it.Type)
	for _, f := range it.fields {
		line.WriteString(" " + f.name + "=" + f.text)
	}
	return line.String()
}

// JSON returns the item as one line of JSON.
func (it Item) JSON() []byte {
	line := jsonl.AppendField([]byte{'{'}, "type", []byte(it.Type))
	for _, f := range it.fields {
		line = append(append(line, ','), f.json...)
	}
	return append(line, "}\n"...)
}

func number[N ~int | ~int64 | ~uint16 | ~uint64 | ~float64](name string, n N) field {
	text := fmt.Sprint(n)
	return field{name, text, strconv.Quote(name) + ":" + text}
}

func text[T string | []byte](name string, value T) field {
	return field{name, words.Quote([]byte(value)), string(jsonl.AppendField(nil, name, []byte(value)))}
}

func moment(name string, t base.Time) field {
	return text(name, t.Std().UTC().Format(time.RFC3339Nano))
}

func identity(name string, id base.Identity) field {
	return text(name, fmt.Sprintf("%016x", uint64(id)))
}
