package printable_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/larderdb/larder/internal/sys/printable"
)

func TestString(t *testing.T) {
	assert.Equal(t, `café 猫 "a\b"`, printable.String(`café 猫 "a\b"`))
	assert.Equal(t, `\x1b[2J\n\u009b\u202e\xff`, printable.String("\x1b[2J\n\u009b\u202e\xff"))
}

func TestIsFormula(t *testing.T) {
	for cell, want := range map[string]bool{"=1": true, " +1": true, "@a": true, "\tx": true, "＝1": true, "": false, "a=1": false} {
		assert.Equal(t, want, printable.IsFormula(cell), cell)
	}
}

func TestSize(t *testing.T) {
	for bytes, want := range map[int64]string{999: "999 B", 1000: "1.0 kB", 999_950: "1.0 MB", 25_500_000: "25.5 MB", 1<<63 - 1: "9.2 EB"} {
		assert.Equal(t, want, printable.Size(bytes))
	}
}
