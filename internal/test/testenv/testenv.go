// Package testenv finds what some tests need and a fresh clone lacks. A test
// that cannot have it skips and says why, or fails if LARDER_REQUIRE_ALL is set,
// as it is in CI.
package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// Missing ends the test because something that it needs is absent.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("LARDER_REQUIRE_ALL") != "" {
		t.Fatalf("required but missing: "+format, args...)
	}
	t.Skipf("missing: "+format, args...)
}

// Root returns the module's top directory.
func Root() string { return root }

// root is found before any test changes the working directory, which starts as
// the directory of the package under test.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// SharedDir returns the folder of files that other systems wrote, which is kept
// outside the repository: LARDER_TESTDATA, or shared/data beside the checkout.
func SharedDir() string {
	return cmp.Or(os.Getenv("LARDER_TESTDATA"), filepath.Join(filepath.Dir(Root()), "shared", "data"))
}

// Shared returns the path of a file in SharedDir. Tests must not write there.
//
// Not everyone has that folder. Where LARDER_SKIPPED names a file, the test is
// listed there and skips, even if all else is required.
func Shared(t testing.TB, name string) string {
	t.Helper()
	if list := os.Getenv("LARDER_SKIPPED"); list != "" {
		if f, err := os.OpenFile(list, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666); err == nil {
			test, _, _ := strings.Cut(t.Name(), "/")
			_, _ = f.WriteString(strings.TrimSuffix(filepath.Base(os.Args[0]), ".test") + ": " + test + "\n")
			_ = f.Close()
		}
		t.Skip("missing: the folder of foreign test files")
	}
	return existing(t, filepath.Join(SharedDir(), name), "set LARDER_TESTDATA to the folder of foreign test files")
}

// FashionMNISTDir returns where the four Fashion-MNIST files should be:
// LARDER_FASHION_MNIST, or where Debian's dataset-fashion-mnist puts them.
func FashionMNISTDir() string {
	return cmp.Or(os.Getenv("LARDER_FASHION_MNIST"), "/usr/share/datasets/fashion-mnist")
}

// FashionMNIST returns the path of a file in FashionMNISTDir, such as
// "train-images-idx3-ubyte.gz".
func FashionMNIST(t testing.TB, name string) string {
	t.Helper()
	return existing(t, filepath.Join(FashionMNISTDir(), name), "install dataset-fashion-mnist or set LARDER_FASHION_MNIST")
}

func existing(t testing.TB, path, hint string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		Missing(t, "%v; %s", err, hint)
	}
	return path
}

// Program returns the path of an installed program.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, "%v", err)
	}
	return path
}

// Python returns an interpreter that can import the modules: LARDER_PYTHON, or python3.
func Python(t testing.TB, modules ...string) string {
	t.Helper()
	python := Program(t, cmp.Or(os.Getenv("LARDER_PYTHON"), "python3"))
	imports := strings.Join(append([]string{"sys"}, modules...), ", ")
	if err := exec.Command(python, "-c", "import "+imports).Run(); err != nil {
		Missing(t, "%s cannot import %v; set LARDER_PYTHON", python, modules)
	}
	return python
}

// Env returns a variable that must be set, such as a test server's address.
func Env(t testing.TB, name string) string {
	t.Helper()
	value := os.Getenv(name)
	if value == "" {
		Missing(t, "%s is not set", name)
	}
	return value
}

// Race reports whether the race detector is on. It makes sync.Pool drop items at
// random, so allocations cannot be counted.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
