package siftprom_test

import (
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/siftkv/sift"
	siftprom "github.com/siftkv/sift/adapters/prometheus"
)

func ExampleNewCollector() {
	db, err := sift.Open("", sift.Options{InMemory: true})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	registry := prometheus.NewRegistry()
	registry.MustRegister(siftprom.NewCollector(db, prometheus.Labels{"store": "users"}))

	if err := db.Put([]byte("key"), []byte("value")); err != nil {
		log.Fatal(err)
	}

	// A server would pass the registry to promhttp.HandlerFor instead.
	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "sift_batches_total" {
			fmt.Println(family.GetName(), family.GetMetric()[0].GetCounter().GetValue())
		}
	}
	// Output: sift_batches_total 1
}
