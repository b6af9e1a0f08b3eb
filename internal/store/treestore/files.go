package treestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

// engineFile matches the names in an LMDB or Badger directory.
var engineFile = regexp.MustCompile(`^(data\.mdb|lock\.mdb|MANIFEST(-REWRITE)?|(REWRITE-)?KEYREGISTRY|DISCARD|LOCK|LARDER|\d+\.(sst|vlog|mem))$`)

// resolve returns the one name of a store that may have several, so that all
// writers take the same lock and an overwrite replaces a link's target.
func (d *Driver) resolve(path string) (string, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.IsDir() && filepath.Base(path) == d.DataFile {
		path = filepath.Dir(path)
	}
	if path = filepath.Clean(path); filepath.Base(path) == "." || filepath.Base(path) == ".." {
		return filepath.Abs(path)
	}
	return path, nil
}

// isVacant reports whether path is missing, an empty file or an empty directory.
func isVacant(path string) (bool, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	case err != nil:
		return false, err
	case info.IsDir():
		entries, err := os.ReadDir(path)
		return len(entries) == 0, err
	case !info.Mode().IsRegular():
		return false, fmt.Errorf("%s: not a file or a directory", path)
	}
	return info.Size() == 0, nil
}

// checkReplaceable refuses a directory that holds anything but a store, and the
// working directory, whose loss would leave relative paths leading nowhere.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() {
		return nil
	}
	if working, err := os.Stat("."); err == nil && os.SameFile(info, working) {
		return fmt.Errorf("%s: a new store would replace the working directory; name a path inside it", path)
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	marked := len(entries) == 0
	for _, entry := range entries {
		if entry.IsDir() || !engineFile.MatchString(entry.Name()) {
			return fmt.Errorf("%s: will not overwrite the directory: %q in it is no part of a store", path, entry.Name())
		}
		marked = marked || entry.Name() == "data.mdb" || entry.Name() == "MANIFEST" || entry.Name() == "KEYREGISTRY"
	}
	if !marked {
		return fmt.Errorf("%s: will not overwrite the directory: it is not a store", path)
	}
	return nil
}

// DiskSize returns the size of a store's file or files. Space that Badger
// has only reserved in its logs does not count.
func DiskSize(path string) int64 {
	entries, err := os.ReadDir(path)
	if err != nil {
		return fileSize(path)
	}
	var size int64
	for _, entry := range entries {
		if name := entry.Name(); name != "lock.mdb" && name != "DISCARD" && engineFile.MatchString(name) {
			size += fileSize(filepath.Join(path, name))
		}
	}
	return size
}

func fileSize(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	if ext := filepath.Ext(path); ext == ".mem" || ext == ".vlog" {
		return min(info.Size(), allocated(info))
	}
	return info.Size()
}
