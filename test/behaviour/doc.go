// Package behaviour holds the black-box tests and benchmarks of package sift. They use
// only its public API, and Options.SetEnv to shrink tables or set the clock.
//
// They count work with Stats and never with time. A test that needs time to pass runs
// in a [testing/synctest] bubble, where a minute's sleep costs nothing.
//
// The model test takes more seeds, or repeats one:
//
//	go test ./test/behaviour -run Model -full-scale -seeds 100 -timeout 0
//	go test ./test/behaviour -run Model/tiered/binary -full-scale -first-seed 42
//
// The flag -full-scale also turns on the tests that take real minutes or gigabytes.
package behaviour
