package imagedir

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/test/tabletest"
	"github.com/larderdb/larder/internal/test/testenv"
)

func encode(img image.Image) []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, img)
	return file.Bytes()
}

func grey(pixels ...byte) []byte {
	return encode(&image.Gray{Pix: pixels, Stride: len(pixels), Rect: image.Rect(0, 0, len(pixels), 1)})
}

func folder(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	for name, data := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

func TestSharedFiles(t *testing.T) {
	tabletest.Shared(t, func(path string) (format.Source, error) { return Open(path, ReadOptions{}) }, "pets")
}

func TestClassesAndStrays(t *testing.T) {
	got, err := tabletest.Read(Open(folder(t, map[string][]byte{
		"cat/b.PNG": grey(1), "cat/more/a.jpg": grey(2, 3), "dog/notes.txt": nil, "eel/a.png": grey(4),
		"cat/._b.PNG": nil, ".cache/a.png": nil, "__MACOSX/cat/b.png": nil, "logo.png": grey(9),
	}), ReadOptions{}))
	require.NoError(t, err)
	require.Equal(t, `"image" uint8[1 -1 1] [[[1]]] [[[2],[3]]] [[[4]]]; "label" int64[] 0 0 2`, got.String())
	require.Equal(t, []string{"cat/b.PNG", "cat/more/a.jpg", "eel/a.png"}, got.Keys)
	require.Equal(t, `["cat","dog","eel"]`, got.Metadata["classes"])
}

func TestMixedDepthsWithoutClasses(t *testing.T) {
	deep := encode(&image.Gray16{Pix: []byte{1, 2}, Stride: 2, Rect: image.Rect(0, 0, 1, 1)})
	got, err := tabletest.Read(Open(folder(t, map[string][]byte{"a.png": grey(1), "b.png": deep}), ReadOptions{}))
	require.NoError(t, err)
	require.Equal(t, `"image" any [[[1]]] [[[258]]]`, got.String())
}

func TestUndecodableFileCanBeKept(t *testing.T) {
	dir := folder(t, map[string][]byte{"cat/a.gif": []byte("GIF")})
	_, err := Open(dir, ReadOptions{})
	require.ErrorContains(t, err, "a.gif")
	require.ErrorContains(t, err, "--keep-encoded")
	got, err := tabletest.Read(Open(dir, ReadOptions{KeepEncoded: true}))
	require.NoError(t, err)
	require.Equal(t, `"image" bytes[] "R0lG"; "label" int64[] 0`, got.String())
}

func TestWrongFolders(t *testing.T) {
	_, err := Open(folder(t, map[string][]byte{"cat/a.txt": nil}), ReadOptions{})
	require.ErrorContains(t, err, "no PNG or JPEG")
	_, err = Open(folder(t, map[string][]byte{"train/cat/a.png": grey(1), "train/dog/a.png": grey(1), "test/cat/a.png": grey(1)}), ReadOptions{})
	require.ErrorContains(t, err, "split")
}

func TestLinks(t *testing.T) {
	dir := folder(t, map[string][]byte{"cat/a.png": grey(1)})
	if err := os.Symlink("cat", filepath.Join(dir, "lynx")); err != nil {
		testenv.Missing(t, "symbolic links: %v", err)
	}
	got, err := tabletest.Read(Open(dir, ReadOptions{}))
	require.NoError(t, err)
	require.Equal(t, []string{"cat/a.png", "lynx/a.png"}, got.Keys)
	require.NoError(t, os.Symlink(".", filepath.Join(dir, "cat", "again")))
	_, err = Open(dir, ReadOptions{})
	require.ErrorContains(t, err, "leads back")
}
