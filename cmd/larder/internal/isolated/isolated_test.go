package isolated

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/format/npy"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/test/arraytest"
)

var (
	sound = Library{Name: "sound", OpenHere: npy.Open}
	// faulty does what its file says, and has an array for each way to fail later.
	faulty = Library{Name: "faulty", OpenHere: func(path string) (format.Archive, error) {
		misbehave := func(how string) {
			switch how {
			case "crash":
				panic("crash")
			case "hang":
				time.Sleep(time.Hour)
			}
		}
		text, _ := os.ReadFile(path)
		misbehave(string(text))
		archive := arrayio.NewArchive(path)
		archive.Meta["by"] = "faulty"
		for _, how := range []string{"crash", "hang", "ragged"} {
			info := format.Info{Field: format.Field{Name: how, DType: tensor.Uint8, Shape: []int{3}}}
			_ = archive.AddRagged(info, map[string]string{"how": how}, func(from, _ int) (tensor.Tensor, error) {
				misbehave(how)
				return tensor.New(make([]uint8, from), 1, from), nil
			})
		}
		return archive, archive.AddUnreadable("odd", errors.New("it is odd"))
	}}
)

func init() {
	sound.ServeIfChild()
	faulty.ServeIfChild()
}

func TestArraysCrossUnchanged(t *testing.T) {
	arrays := arraytest.Every(arraytest.DTypes(tensor.BFloat16))
	archive := arraytest.Open(t, sound.Open, arraytest.Save(t, arraytest.Encode(t, npy.WriteNPZ, arrays, format.Options{})))
	for _, a := range arrays {
		want, err := format.ReadAll(a)
		require.NoError(t, err)
		arraytest.Equal(t, want, arraytest.Find(t, archive, a.Field().Name))
	}
}

func TestRaggedRowsMetadataAndErrorsCross(t *testing.T) {
	path := arraytest.Save(t, nil)
	archive := arraytest.Open(t, faulty.Open, path)
	require.Equal(t, map[string]string{"by": "faulty"}, archive.Metadata())
	ragged := arraytest.Find(t, archive, "ragged")
	require.Equal(t, map[string]string{"how": "ragged"}, ragged.Metadata())
	for _, row := range []int{2, 0} {
		got, err := ragged.Rows(row, row+1)
		require.NoError(t, err)
		require.Equal(t, []int{1, row}, got.Shape())
	}
	_, err := arraytest.Find(t, archive, "odd").Rows(0, 0)
	require.EqualError(t, err, path+`: array "odd": it is odd; choose the other arrays with --fields`)
	_, err = sound.Open(path)
	require.EqualError(t, err, path+": not a NumPy file: the file is empty")
}

func TestSurvivesCrashAndHang(t *testing.T) {
	for how, words := range map[string]string{"crash": "faulty crashed on it", "hang": "faulty hung on it"} {
		if how == "hang" {
			t.Setenv(timeoutVariable, "1s")
		}
		path := arraytest.Save(t, []byte(how))
		_, err := faulty.Open(path)
		require.ErrorContains(t, err, path+": "+words)

		path = arraytest.Save(t, nil)
		archive := arraytest.Open(t, faulty.Open, path)
		for _, name := range []string{how, "ragged"} {
			_, err = arraytest.Find(t, archive, name).Rows(0, 1)
			require.ErrorContains(t, err, path)
			require.ErrorContains(t, err, words)
		}
	}
}
