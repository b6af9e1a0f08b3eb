//go:build !linux

package vfs

func exchangeAtomically(_, _ string) bool { return false }
