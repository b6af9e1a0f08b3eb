// Package gametest tests games and episodes on every backend. The tests are here so
// that the backends' modules stay out of the go.sum of a program that uses only BinFile.
package gametest
