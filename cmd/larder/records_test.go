package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/backends"
	"github.com/larderdb/larder/internal/test/arraytest"
)

// digits makes digits.bin, of two images with their channels last, in a new current folder.
func digits(t *testing.T) {
	scratch(t)
	save(t, "digits.npz", ramp("image", uint8(0), 2, 5, 1, 3), ramp("label", int64(7), 2))
	ok(t, `import digits.npz digits.bin --metadata classes=["a","b"]`)
}

func TestZarrRoundTrip(t *testing.T) {
	digits(t)
	for _, to := range []string{"zarr", "zarr2"} {
		require.Empty(t, ok(t, "export digits.bin out.zarr/ --force --level 1 --to "+to).stderr)
		require.Empty(t, ok(t, "import out.zarr back.bin --force").stderr)
		require.Equal(t, dump(t, "digits.bin"), dump(t, "back.bin"))
		require.Equal(t, info(t, "digits.bin").Metadata, info(t, "back.bin").Metadata)
	}
	require.NoFileExists(t, "out.zarr/zarr.json")
	fails(t, 1, "export digits.bin out.zarr", "--force")
	fails(t, 2, "export digits.bin - --to zarr", "standard output")
	write(t, "mine/notes.txt", "keep")
	fails(t, 1, "export digits.bin mine --to zarr --force", "not a Zarr folder")
}

func TestWebDatasetRoundTrip(t *testing.T) {
	zoo(t)
	for _, name := range []string{"zoo.tar", "zoo.tar.gz"} {
		require.Empty(t, ok(t, "export zoo.bin "+name).stderr)
		require.NoError(t, os.Rename(name, "unnamed"))
		require.Empty(t, ok(t, "import unnamed back.bin --force").stderr)
		require.Equal(t, dump(t, "zoo.bin"), dump(t, "back.bin"))
		require.Equal(t, fields(t, "zoo.bin"), fields(t, "back.bin"))
	}
}

func TestCaffeExportIsAPlainBinFile(t *testing.T) {
	digits(t)
	require.Contains(t, ok(t, "export digits.bin datums.bin --to caffe").stderr, "--channels")
	require.Empty(t, ok(t, "export digits.bin datums.bin --to caffe --channels first --force").stderr)
	r, err := backends.OpenReader(t.Context(), "datums.bin", backends.ReadOptions{})
	require.NoError(t, err)
	defer r.Close()
	first, err := r.At(0)
	require.NoError(t, err)
	// Two records, each with SINGA's 4 bytes and two lengths, and nothing else.
	require.Len(t, read(t, "datums.bin"), 2*(4+8+8+len(first.Key)+len(first.Value)))
	ok(t, "import datums.bin back.bin --from caffe")
	require.Equal(t, []string{"image uint8[5 1 3]", "label int32[]"}, fields(t, "back.bin"))
	fails(t, 2, "export digits.bin datums --to caffe", `"lmdb"`, `".bin"`)
	fails(t, 2, "export digits.bin x.npz --channels last", "--to caffe")
	fails(t, 1, "export digits.bin more.bin --to caffe --fields label", "needs an image")
}

func TestPythonReadsCaffeExport(t *testing.T) {
	needTagFor(t, "lmdb")
	digits(t)
	ok(t, "export digits.bin train_lmdb --to caffe")
	arraytest.Python(t, ".", `
import lmdb
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
F = descriptor_pb2.FieldDescriptorProto
file = descriptor_pb2.FileDescriptorProto(name="datum.proto")
message = file.message_type.add(name="Datum")
for number, name in enumerate(["channels", "height", "width", "data", "label"], 1):
    message.field.add(name=name, number=number, type=F.TYPE_BYTES if name == "data" else F.TYPE_INT32)
pool = descriptor_pool.DescriptorPool()
pool.Add(file)
Datum = message_factory.GetMessageClass(pool.FindMessageTypeByName("Datum"))
with lmdb.open("train_lmdb", readonly=True, lock=False).begin() as txn:
    records = list(txn.cursor())
assert [key for key, _ in records] == [b"00000000", b"00000001"]
want = np.load("digits.npz")
for (_, value), image, label in zip(records, want["image"], want["label"]):
    d = Datum.FromString(value)
    got = np.frombuffer(d.data, "u1").reshape(d.channels, d.height, d.width)
    assert d.label == label and np.array_equal(got, image.transpose(2, 0, 1))
`, "lmdb", "google.protobuf")
}
