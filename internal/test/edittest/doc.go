// Package edittest holds the suites that put a folder through more than one package can:
// a crash at every operation of each edit, random accidents under live readers and
// writers, and a soak of processes that are killed.
//
// LARDER_LONG=1 runs every kind of fault at every operation. The others have flags:
//
//	go test ./internal/test/edittest -run Accidents -seeds 1000
//	go test ./internal/test/edittest -run Soak -soak 5m -timeout 1h
package edittest
