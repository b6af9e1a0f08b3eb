// Package killtest kills real writer processes at random moments, on every linked
// backend, and checks each store against what its writer had acknowledged. It
// holds only tests. Set LARDER_LONG for many more kills, and build with the tag
// lmdb to include LMDB.
package killtest
