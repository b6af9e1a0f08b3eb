package reader_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

func filterSample(t *testing.T) (reader.Sample, format.Schema) {
	sample := reader.Sample{
		"label": tensor.Scalar[uint8](3), "delta": tensor.Scalar[int16](-2), "big": tensor.Scalar[uint64](math.MaxUint64),
		"id": tensor.Scalar[int64](1<<53 + 1), "score": tensor.Scalar[float32](0.1), "half": tensor.Scalar(tensor.ToF16(0.1)),
		"loss": tensor.Scalar(math.NaN()), "ok": tensor.Scalar(true), "a=b c": tensor.Text("x y"), "note": tensor.Text(""),
		"one": tensor.New([]int32{7}), "pair": tensor.New([]int32{1, 2}),
		"age": tensor.Scalar[int64](0), "age.valid": tensor.Scalar(false),
	}
	schema, err := format.SchemaOf(sample)
	require.NoError(t, err)
	return sample, schema
}

func TestConditionsCompareInTheFieldsType(t *testing.T) {
	sample, schema := filterSample(t)
	matches := func(conditions ...reader.Condition) bool {
		filter, err := reader.NewFilter(schema, conditions...)
		require.NoError(t, err)
		return filter.Match(sample)
	}
	for text, want := range map[string]bool{
		"label>=3": true, " label == 3 ": true, "label!=3": false, "label<300": true, "label>-1": true,
		"label>2.5": true, "label=3.0": true, "label=259": false, "delta<0": true, "delta<=-3": false,
		"big=18446744073709551615": true, "big=18446744073709551614": false, "big>-1": true,
		"id=9007199254740993": true, "id=9007199254740992": false,
		"score=0.1": true, "score>0.1": false, "half=0.1": true, "half<1e9": true,
		"loss=nan": true, "loss!=1": true, "loss<1": false, "loss>=1": false, "score=nan": false,
		"ok=true": true, "ok=0": false, `"a=b c"=x y`: true, `'a=b c' > "x"`: true, `note=""`: true, "one=7": true,
		"age=0": false, "age!=0": false, "age.valid=false": true,
	} {
		c, err := reader.ParseCondition(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, matches(c), text)
	}
	assert.True(t, matches())
	assert.True(t, matches(reader.Where("label", "in", 9, 3, 1), reader.Where("a=b c", "not in", []byte("x"))))
	assert.False(t, matches(reader.Where("label", "=", 3), reader.Where[int]("label", "in")))
}

func TestBadConditionsSayWhy(t *testing.T) {
	for _, text := range []string{"", "label", "label=", "=3", "label=>3", "label<>3", "label===3"} {
		_, err := reader.ParseCondition(text)
		assert.ErrorContains(t, err, "as in label>=3", text)
	}
	_, schema := filterSample(t)
	for want, c := range map[string]reader.Condition{
		`field "lable" is not in the schema`:         reader.Where("lable", "=", 3),
		"does not hold one value":                    reader.Where("pair", "=", 3),
		`holds uint8, and "cat" is not a number`:     reader.Where("label", "=", "cat"),
		`holds bool, and "yes" is not true or false`: reader.Where("ok", "=", "yes"),
		`the operator "~" is not one of`:             reader.Where("label", "~", 3),
		"< takes one value, not 2":                   reader.Where("label", "<", 3, 4),
	} {
		_, err := reader.NewFilter(schema, c)
		assert.ErrorContains(t, err, want)
	}
}
