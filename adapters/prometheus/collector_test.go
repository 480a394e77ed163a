package siftprom

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/siftkv/sift"
)

type fixed sift.Stats

func (f fixed) Stats() sift.Stats { return sift.Stats(f) }

func TestNamesFollowPrometheusConventions(t *testing.T) {
	problems, err := testutil.CollectAndLint(NewCollector(fixed{}, nil))
	if err != nil || len(problems) > 0 {
		t.Fatal(problems, err)
	}
}

func TestEveryIntegerInStatsHasOneMetric(t *testing.T) {
	var stats sift.Stats
	for section, fields := range reflect.ValueOf(&stats).Elem().Fields() {
		if fields.Kind() != reflect.Struct || section.Name == "Options" {
			continue
		}
		for field, value := range fields.Fields() {
			name := section.Name + "." + field.Name
			if value.Kind() != reflect.Int64 || name == "Disk.Bytes" { // a sum of three others
				continue
			}
			value.SetInt(1)
			moved := slices.DeleteFunc(measure(stats), func(m measurement) bool { return m.value == 0 })
			if len(moved) != 1 {
				t.Errorf("%s moves %v", name, moved)
			}
			value.SetInt(0)
		}
	}
}

func TestExposition(t *testing.T) {
	stats := fixed{
		Reads:  sift.ReadStats{TablesPerRead: [8]int64{0: 5, 1: 3, 2: 1, 7: 2}},
		Writes: sift.WriteStats{Stall: 1500 * time.Millisecond},
		Runs:   []sift.RunStats{{Tables: []sift.TableStats{{Keys: 1}, {Keys: 2}}}, {Tables: []sift.TableStats{{Keys: 4}}}},
	}
	const want = `
# HELP sift_table_keys Keys in live tables, with tombstones and overwritten keys.
# TYPE sift_table_keys gauge
sift_table_keys 7
# HELP sift_tables_per_get Tables from which a point read took a block.
# TYPE sift_tables_per_get histogram
sift_tables_per_get_bucket{le="0"} 5
sift_tables_per_get_bucket{le="1"} 8
sift_tables_per_get_bucket{le="2"} 9
sift_tables_per_get_bucket{le="3"} 9
sift_tables_per_get_bucket{le="4"} 9
sift_tables_per_get_bucket{le="5"} 9
sift_tables_per_get_bucket{le="6"} 9
sift_tables_per_get_bucket{le="+Inf"} 11
sift_tables_per_get_sum 19
sift_tables_per_get_count 11
# HELP sift_write_stall_seconds_total Time that writers waited for flushes and merges.
# TYPE sift_write_stall_seconds_total counter
sift_write_stall_seconds_total 1.5
`
	err := testutil.CollectAndCompare(NewCollector(stats, nil), strings.NewReader(want),
		"sift_table_keys", "sift_tables_per_get", "sift_write_stall_seconds_total")
	if err != nil {
		t.Fatal(err)
	}
}

func TestOpenAndClosedStoresShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"open", "closed"} {
		db, err := sift.Open(t.TempDir(), sift.Options{})
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		registry.MustRegister(NewCollector(db, prometheus.Labels{"store": name}))
		if name == "closed" {
			db.Close()
		}
	}
	if n, err := testutil.GatherAndCount(registry, "sift_gets_total"); n != 2 || err != nil {
		t.Fatalf("got %d series, %v; want 2", n, err)
	}
}
