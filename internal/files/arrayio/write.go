package arrayio

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/saveopts"
)

// SlabSize returns about how many bytes a writer should handle at a time.
func SlabSize(opts format.Options) int { return cmp.Or(opts.ChunkSize, 4<<20) }

// Target describes a format that is being written.
type Target struct {
	// Name is the format's name in errors.
	Name string
	// Holds reports whether the format has a dtype.
	Holds func(tensor.DType) bool
	// Single is set if a file holds one array, and Unnamed if that needs no name.
	Single, Unnamed bool
}

// Prepare returns the arrays as opts would have them written. If the format
// cannot hold one, the error names the field and a way out.
func (t Target) Prepare(arrays []format.Array, opts format.Options) ([]format.Array, error) {
	arrays, err := saveopts.Arrays(arrays, opts)
	if err != nil {
		return nil, err
	}
	return arrays, t.check(arrays)
}

func (t Target) check(arrays []format.Array) error {
	if len(arrays) == 0 {
		return errors.New("there are no arrays to write")
	}
	names := map[string]bool{}
	for _, a := range arrays {
		f := a.Field()
		switch {
		case f.IsOpen():
			if _, err := a.Rows(0, 0); err != nil {
				return err
			}
			return fmt.Errorf("field %q: its dtype and shape vary by record; export each record as an array with --whole", f.Name)
		case f.IsRagged():
			return fmt.Errorf("field %v: %s cannot hold a length that varies by record; export to Parquet, Arrow or JSON Lines, or leave it out with --fields", f, t.Name)
		case !t.Holds(f.DType):
			return fmt.Errorf("field %q: %s cannot hold %v; %s", f.Name, t.Name, f.DType, wayOut(f))
		case f.Name == "" && (!t.Unnamed || len(arrays) > 1):
			return fmt.Errorf("field %v: an array in %s needs a name", f, t.Name)
		case names[f.Name]:
			return fmt.Errorf("field %q appears twice", f.Name)
		}
		if err := (format.Info{Field: f}).Validate(); err != nil {
			return err
		}
		names[f.Name] = true
	}
	if t.Single && len(arrays) > 1 {
		return fmt.Errorf("%s holds one array, but there are %d, such as %q and %q; choose one with --fields, or export to .npz",
			t.Name, len(arrays), arrays[0].Field().Name, arrays[1].Field().Name)
	}
	return nil
}

func wayOut(f format.Field) string {
	switch {
	case f.DType == tensor.Float16 || f.DType == tensor.BFloat16:
		return fmt.Sprintf("export to safetensors, or widen it with --precision %q", f.Name+"=float32")
	case f.DType.IsVariable():
		return "export to Parquet or HDF5, or leave it out with --fields"
	}
	return "export to .npz or safetensors, or leave it out with --fields"
}

// Rows reads some rows of an array that is being written, and checks them
// against its field.
func Rows(a format.Array, from, to int, opts format.Options) (tensor.Tensor, error) {
	t, err := a.Rows(from, to)
	if err != nil {
		return tensor.Tensor{}, err
	}
	f := a.Field()
	f.Shape = SlabShape(f.Shape, to-from)
	if err := f.Check(t); err != nil {
		return tensor.Tensor{}, err
	}
	if f.DType == tensor.String && !opts.SkipValidation {
		for i := range t.Len() {
			if !utf8.Valid(t.Item(i)) {
				return tensor.Tensor{}, fmt.Errorf("field %q, row %d: the text is not UTF-8", f.Name, from+i/RowLen(f.Shape))
			}
		}
	}
	return t, nil
}

// Slabs calls visit with each run of rows of an array, in order.
func Slabs(a format.Array, opts format.Options, visit func(from int, t tensor.Tensor) error) error {
	f, size := a.Field(), SlabSize(opts)
	step := 1
	if !f.DType.IsVariable() {
		step = max(size/max(RowLen(f.Shape)*f.DType.Size(), 1), 1)
	}
	for from, rows := 0, Len(f.Shape); from < rows; {
		n := min(step, rows-from)
		t, err := Rows(a, from, from+n, opts)
		if err != nil {
			return err
		}
		if f.DType.IsVariable() { // only reading tells how long strings are
			step = max(min(2*n, 4096, size/((len(t.Bytes())+8*t.Len())/n+1)), 1)
		}
		if err := visit(from, t); err != nil {
			return err
		}
		from += n
	}
	return nil
}

// Copy passes the elements of an array of fixed-size dtype to write.
func Copy(write func([]byte) (int, error), a format.Array, opts format.Options) error {
	return Slabs(a, opts, func(_ int, t tensor.Tensor) error {
		_, err := write(t.Bytes())
		return err
	})
}

// CheckMetadata returns an error unless all keys and values are UTF-8.
func CheckMetadata(metadata map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if !utf8.ValidString(key) || !utf8.ValidString(metadata[key]) {
			return fmt.Errorf("metadata %.200q is not UTF-8 text", key)
		}
	}
	return nil
}
