package main

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/siftkv/sift"
	siftprom "github.com/siftkv/sift/adapters/prometheus"
)

func main() {
	db, err := sift.Open("prometheus.data", sift.Options{})
	if err != nil {
		panic(err)
	}
	defer db.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(siftprom.NewCollector(db, prometheus.Labels{"store": "hello"}))
	families, err := registry.Gather()
	if err != nil {
		panic(err)
	}
	fmt.Println(families[0].GetMetric()[0].GetLabel()[0].GetValue())
}
