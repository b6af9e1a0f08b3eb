// Package edittest holds the suites that put a folder through more than one package can:
// a crash at every operation of each edit, random accidents under live readers and
// writers, and a soak of processes that are killed.
//
// LARDER_LONG=1 runs every kind of fault at every operation, and many more seeds. The
// soak's length is a flag:
//
//	go test ./internal/test/edittest -run Soak -soak 5m -timeout 1h
package edittest
