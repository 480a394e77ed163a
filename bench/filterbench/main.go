// Filterbench measures package filter beside other Go filters, and exits with status 1 if it misses a target.
//
//	go run ./filterbench [-keys 100000000] [-rate 0.01] [speed | rates]
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	keys := flag.Uint64("keys", 100_000_000, "keys in the large filters")
	rate := flag.Float64("rate", 0.01, "false-positive rate of the filters that are timed")
	flag.Usage = func() {
		log.Print("usage: filterbench [flags] [speed | rates]")
		flag.PrintDefaults()
	}
	flag.Parse()
	part := flag.Arg(0)
	if flag.NArg() > 1 || *keys < 100 || part != "" && part != "speed" && part != "rates" {
		flag.Usage()
		os.Exit(2)
	}

	var targets []target
	collect := func(more []target, err error) {
		if err != nil {
			log.Fatal(err)
		}
		targets = append(targets, more...)
	}
	if part != "speed" {
		collect(measureRates(os.Stdout, *keys))
	}
	if part != "rates" {
		collect(measureSpeed(os.Stdout, *keys, *rate))
	}
	if err := judge(os.Stdout, targets); err != nil {
		log.Fatal(err)
	}
}

// A target is a measurement and the bound that it must keep.
type target struct {
	name       string
	got, bound float64
	isCeiling  bool
}

func judge(w io.Writer, targets []target) (err error) {
	for _, t := range targets {
		verdict, side, met := "ok", "least", t.got >= t.bound
		if t.isCeiling {
			side, met = "most", t.got <= t.bound
		}
		if !met {
			verdict, err = "MISSED", errors.New("a target was missed")
		}
		fmt.Fprintf(w, "%-6s  %s: %.2f (at %s %g)\n", verdict, t.name, t.got, side, t.bound)
	}
	return err
}
