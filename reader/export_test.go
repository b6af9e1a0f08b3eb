package reader

import "testing"

// OpenLazily makes every folder of more than two shards count as large, for one test.
func OpenLazily(t testing.TB) {
	old := maxEager
	maxEager = 2
	t.Cleanup(func() { maxEager = old })
}

// OpenStores counts the stores that d has open.
func OpenStores(d *Dataset) int {
	d.source.mu.Lock()
	defer d.source.mu.Unlock()
	return len(d.source.handles)
}
