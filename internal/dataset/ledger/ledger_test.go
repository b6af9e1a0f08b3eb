package ledger

import (
	"bytes"
	"fmt"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/kv"
)

const (
	token  = "5f0c9a7e41d2"
	output = "w-000001.e" + token + ".bin"
)

func committed() Ledger {
	inputs := []Input{{Name: "w-000001.bin"}, {Name: "w-000002.bin"}}
	return Ledger{}.Begin(token).Commit(inputs, []Serial{{"w", 2}, {"w", 1}}, []string{output}, 3)
}

func TestReadersSeeTheInputsOrTheOutputs(t *testing.T) {
	names := []string{"w-000001.bin", output, "w-000002.bin", "w-000003.bin"}
	old := []string{"w-000001.bin", "w-000002.bin", "w-000003.bin"}
	begun := Ledger{}.Begin(token)
	for name, c := range map[string]struct {
		ledger Ledger
		want   []string
	}{
		"begun":     {begun, old},
		"renewed":   {begun.Renew(), old},
		"claimed":   {begun.Claim(committed().Edit.Inputs), old},
		"abandoned": {begun.Finish().Begin("000000000000"), old},
		"committed": {committed(), []string{output, "w-000003.bin"}},
	} {
		visible, err := c.ledger.Visible(names)
		require.NoError(t, err, name)
		assert.Equal(t, c.want, visible, name)
	}
	_, err := committed().Visible(old)
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestASuccessorCountsUnderEitherName(t *testing.T) {
	const successor = "train.e" + token + ".bin"
	l := Ledger{}.Begin(token).Commit([]Input{{Name: "train.bin", Successor: successor}}, nil, nil, 0)
	assert.True(t, l.Claims("train.bin"))
	for want, names := range map[string][]string{successor: {"train.bin", successor}, "train.bin": {"train.bin"}} {
		visible, err := l.Visible(names)
		require.NoError(t, err)
		assert.Equal(t, []string{want}, visible)
	}
}

func TestLedgerStaysSmall(t *testing.T) {
	l := committed().Finish()
	for i := range 1000 {
		random := fmt.Sprintf("%012x", i)
		l = l.Begin(random).Finish()
		l = l.Begin(token).Commit([]Input{{Name: "x.bin"}}, []Serial{{random, 1}}, nil, 1).Finish()
	}
	assert.Less(t, len(l.Encode()), 12_000)
	assert.Equal(t, 1003, l.Removed)
	assert.Equal(t, 2, l.Serial("w"), "a writer with a name is never forgotten")
	assert.Equal(t, 1, l.Serial(fmt.Sprintf("%012x", 999)))
}

func TestDecodeRefusesAnyChange(t *testing.T) {
	l := committed()
	data := l.Encode()
	decoded, err := Decode(l.Number, data)
	require.NoError(t, err)
	assert.Equal(t, l, decoded)

	for i := range data {
		_, err := Decode(l.Number, data[:i])
		require.ErrorIs(t, err, kv.ErrCorrupt, "cut at %d", i)
		changed := bytes.Clone(data)
		changed[i] ^= 1
		_, err = Decode(l.Number, changed)
		require.ErrorIs(t, err, kv.ErrCorrupt, "byte %d", i)
	}
	_, err = Decode(l.Number+1, data)
	assert.ErrorIs(t, err, kv.ErrCorrupt)
	_, err = Decode(l.Number, bytes.Replace(data, []byte("ledger 1"), []byte("ledger 2"), 1))
	assert.ErrorIs(t, err, kv.ErrVersion)

	l.Edit.Inputs[0].Name = "sub/../../other.bin"
	_, err = Decode(l.Number, l.Encode())
	assert.ErrorContains(t, err, "not the name of a shard")
}

func TestNames(t *testing.T) {
	assert.Equal(t, 12, Newest([]string{FileName(3), FileName(12), "000000013.tmp", "14", "edit.lock"}))
	assert.True(t, IsMixed(OutputStem("a-000002", token, true)+".bin"))
	assert.False(t, IsMixed(output))
	for name, want := range map[string]string{
		output:                                   "w-000001",
		"w-000001.e" + token + "-000001-5-a.bin": "w-000001",
		"train.eval.e" + token:                   "train.eval",
		OutputStem("a-000002", token, true):      "a-000002",
		"train.eval.bin":                         "",
		"w.e" + token + "0.bin":                  "",
	} {
		stem, _, ok := ParseOutput(name)
		assert.Equal(t, want, stem, name)
		assert.Equal(t, want != "", ok, name)
	}
}
