package workload

import "github.com/siftkv/sift/bench/internal/engine"

// timeIngest loads an empty store, until merges have caught up, and checks every row.
func (s *session) timeIngest(sorted bool) (Sample, error) {
	_, ingester, err := openFor[engine.Ingester](s, s.defaults())
	if err != nil {
		return Sample{}, err
	}
	data := *s.data
	data.Sequential = sorted
	w := NewWorker(s.store.NewClient(engine.PlainGet), &data, 0)
	t, err := timed(func() (timing, error) {
		t := timing{done: []int{data.Keys}}
		err := ingester.Ingest(func(yield func(key, value []byte) bool) {
			for i := 0; i < data.Keys && yield(w.entry(w.loadedID(i), 0)); i++ {
			}
		})
		if err != nil {
			return t, err
		}
		confirming, err := s.store.Settle()
		t.elapsed -= confirming
		return t, err
	})
	if err != nil {
		return Sample{}, err
	}
	return t.rate(1), w.scanAll(false)
}

func ingestSorted(s *session, row string) error {
	sample, err := s.timeIngest(true)
	if err == nil {
		s.report(row, sample)
	}
	return err
}

// ingestUnsorted compares an ingest with a fill in batches.
func ingestUnsorted(s *session, name string) error {
	ingested, err := s.timeIngest(false)
	if err != nil {
		return err
	}
	s.report(name+"/rows", ingested)
	report := s.emit
	defer func() { s.emit = report }()
	s.emit = func(batches Sample) {
		batches.Value = ingested.Value / batches.Value
		report(batches)
	}
	return fillInBatches(s, name+"/lead")
}
