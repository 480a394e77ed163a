// Hyphenate breaks the English words on its standard input by simple rules. Words that defy the rules
// are in a store, and a Bloom filter spares nearly all others the trip. This is the use for which
// Burton Bloom proposed the filter in 1970.
//
//	echo "Seven tigers never wander" | go run ./examples/hyphenate
package main

import (
	"bufio"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"strings"

	"github.com/siftkv/sift"
	"github.com/siftkv/sift/filter"
)

//go:embed exceptions.txt
var exceptions string

func main() {
	if err := run(os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

var letters = regexp.MustCompile(`\pL+`)

func run(in io.Reader, out io.Writer) (err error) {
	db, err := sift.Open("", sift.Options{InMemory: true}) // a real dictionary would name a directory
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	h, err := newHyphenator(db, strings.Fields(exceptions))
	if err != nil {
		return err
	}

	words, text := 0, bufio.NewScanner(in)
	text.Split(bufio.ScanWords)
	for text.Scan() {
		for _, word := range letters.FindAllString(strings.ToLower(text.Text()), -1) {
			broken, err := h.hyphenate(word)
			if err != nil {
				return err
			}
			fmt.Fprintln(out, broken)
			words++
		}
	}
	fmt.Fprintf(out, "asked the store about %d of %d words\n", db.Stats().Reads.Gets, words)
	return text.Err()
}

type hyphenator struct {
	db        *sift.DB
	irregular *filter.Bloom
}

// newHyphenator stores each exception, such as "riv-er", under its plain spelling.
func newHyphenator(db *sift.DB, exceptions []string) (*hyphenator, error) {
	irregular, err := filter.New(uint64(len(exceptions)), 0.01)
	if err != nil {
		return nil, err
	}
	var batch sift.Batch
	for _, broken := range exceptions {
		word := []byte(strings.ReplaceAll(broken, "-", ""))
		batch.Put(word, []byte(broken))
		irregular.Add(word)
	}
	return &hyphenator{db, irregular}, db.Apply(&batch)
}

func (h *hyphenator) hyphenate(word string) (string, error) {
	if !h.irregular.MayContainString(word) {
		return byRule(word), nil
	}
	broken, err := h.db.Get([]byte(word))
	if errors.Is(err, sift.ErrNotFound) {
		return byRule(word), nil // a false positive costs a read, never a wrong answer
	}
	return string(broken), err
}

// syllableStart matches one consonant sound and the vowel after it.
var syllableStart = regexp.MustCompile(`(?:[cpst]h|[bcdfgpt]r|[bcfgp]l|[b-df-hj-np-tv-xz])[aeiouy]`)

// byRule breaks before each syllableStart that has a vowel and two letters before it, and three letters from it on.
func byRule(word string) string {
	var pieces []string
	from := 0
	for _, match := range syllableStart.FindAllStringIndex(word, -1) {
		if at := match[0]; at >= 2 && len(word)-at >= 3 && strings.ContainsAny(word[from:at], "aeiouy") {
			pieces, from = append(pieces, word[from:at]), at
		}
	}
	return strings.Join(append(pieces, word[from:]), "-")
}
