// Package apitest holds the black-box tests and benchmarks of package sift. They use
// only its public API, and package hook to shrink tables or swap the clock.
//
// They count work with Stats and never with time. A test that needs time to pass runs
// in a [testing/synctest] bubble, where a minute's sleep costs nothing.
//
// The model test takes more seeds, or repeats one:
//
//	go test ./internal/apitest -run Model -seeds 100
//	go test ./internal/apitest -run Model/tiered/binary -first-seed 42
package apitest
