// Package siftprom exports a sift store's statistics as Prometheus metrics.
package siftprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/siftkv/sift"
)

// Source is a [sift.DB], or anything else that reports a store's statistics.
type Source interface{ Stats() sift.Stats }

// NewCollector returns a collector that calls Stats once for each scrape. Every metric
// carries labels, which may be nil, and must differ between stores in one registry.
func NewCollector(source Source, labels prometheus.Labels) prometheus.Collector {
	c := &collector{source: source}
	for _, m := range measure(sift.Stats{}) {
		c.descs = append(c.descs, prometheus.NewDesc("sift_"+m.name, m.help, nil, labels))
	}
	c.tablesPerRead = prometheus.NewDesc("sift_tables_per_get", "Tables from which a point read took a block.", nil, labels)
	return c
}

type collector struct {
	source        Source
	descs         []*prometheus.Desc // in the order of measure
	tablesPerRead *prometheus.Desc
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
	out <- c.tablesPerRead
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	send := func(desc *prometheus.Desc, metric prometheus.Metric, err error) {
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		out <- metric
	}
	stats := c.source.Stats()
	for i, m := range measure(stats) {
		metric, err := prometheus.NewConstMetric(c.descs[i], m.kind, m.value)
		send(c.descs[i], metric, err)
	}
	metric, err := histogram(c.tablesPerRead, stats.Reads.TablesPerRead[:])
	send(c.tablesPerRead, metric, err)
}

// histogram takes counts[n] observations of each n. The last count includes all larger
// n, so it falls in the +Inf bucket and makes the sum a lower bound.
func histogram(desc *prometheus.Desc, counts []int64) (prometheus.Metric, error) {
	var total uint64
	var sum float64
	buckets := map[float64]uint64{}
	for n, count := range counts {
		total += uint64(count)
		sum += float64(n) * float64(count)
		if n < len(counts)-1 {
			buckets[float64(n)] = total
		}
	}
	return prometheus.NewConstHistogram(desc, total, sum, buckets)
}
