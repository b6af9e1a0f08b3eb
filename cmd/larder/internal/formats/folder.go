package formats

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/larderdb/larder/internal/files/imagefile"
	"github.com/larderdb/larder/internal/files/table"
)

// Folder is a folder whose files are the parts of one table.
type Folder struct {
	Format *Format
	// Files holds the parts' paths, in order.
	Files []string
	// Others counts the files that are left out.
	Others table.Tally
}

// ListFolder returns the parts in a folder that holds no store, or nil if it holds images.
// If want is set, only files of that format are parts.
func ListFolder(ctx context.Context, dir string, want *Format) (*Folder, error) {
	if saved, err := listSaved(dir); saved != nil || err != nil {
		return saved, err
	}
	w := &walker{ctx: ctx, want: want, files: map[*Format][]string{}, others: table.Tally{}}
	if err := filepath.WalkDir(dir+string(filepath.Separator), w.visit); err != nil {
		return nil, tidy(err)
	}

	// Text beside images or binary tables describes them.
	found := slices.SortedFunc(maps.Keys(w.files), func(a, b *Format) int { return strings.Compare(a.Name, b.Name) })
	if binary := slices.DeleteFunc(slices.Clone(found), (*Format).isText); len(binary) > 0 || w.images > 0 && want == nil {
		found = binary
	}
	switch {
	case want == nil && w.images > 0 && (len(found) == 0 || w.images > len(w.files[found[0]])):
		return nil, nil
	case len(found) == 0 && len(w.others) == 0:
		return nil, fmt.Errorf("%s: the folder has no files", dir)
	case len(found) == 0:
		return nil, fmt.Errorf(`%s: the folder holds no store, no parts of a table and no images, but these files: %v; name the files, if "larder formats" lists their kind`, dir, w.others)
	case len(found) > 1:
		return nil, fmt.Errorf("%s holds files of both %s and %s; choose with --from, or name the files", dir, found[0].About, found[1].About)
	}
	folder := &Folder{Format: found[0], Files: w.files[found[0]], Others: w.others}
	for f, paths := range w.files {
		for i := 0; f != folder.Format && i < len(paths); i++ {
			folder.Others.Add(paths[i])
		}
	}
	slices.SortFunc(folder.Files, table.CompareNumbered)
	return folder, checkOneSplit(dir, folder.Files)
}

func (f *Format) isText() bool { return f.Name == CSV || f.Name == "tsv" || f.Name == JSONL }

// listSaved returns the parts of a folder from Hugging Face's save_to_disk, or nil.
func listSaved(dir string) (*Folder, error) {
	var saved struct {
		Splits []string
		Files  []struct{ Filename string } `json:"_data_files"`
	}
	for _, name := range []string{"dataset_dict.json", "state.json"} {
		text, _ := readHead(filepath.Join(dir, name), maxStateSize) // any other folder lacks them
		_ = json.Unmarshal(text, &saved)
	}
	switch {
	case len(saved.Splits) == 1 && filepath.IsLocal(saved.Splits[0]) && filepath.Clean(saved.Splits[0]) != ".":
		return listSaved(filepath.Join(dir, saved.Splits[0]))
	case len(saved.Splits) > 0:
		return nil, fmt.Errorf("%s holds the splits %.200q; import each by itself, as in %s", dir, saved.Splits, filepath.Join(dir, saved.Splits[0]))
	case len(saved.Files) == 0:
		return nil, nil
	}
	folder := &Folder{Format: Lookup("arrows")}
	for _, file := range saved.Files {
		if !filepath.IsLocal(file.Filename) {
			return nil, fmt.Errorf("%s: state.json names the file %.200q, which is outside the folder", dir, file.Filename)
		}
		folder.Files = append(folder.Files, filepath.Join(dir, file.Filename))
	}
	return folder, nil
}

// maxStateSize has room for the names of 100,000 parts.
const maxStateSize = 16 << 20

// walker sorts a folder's files by format.
type walker struct {
	ctx    context.Context
	want   *Format
	files  map[*Format][]string
	others table.Tally
	images int // and links to folders, which may hold some
	seen   int
}

// bookkeeping matches the files that describe a table and hold none of it.
var bookkeeping = regexp.MustCompile(`(?i)^(_.*|readme.*|licen[cs]e.*|dataset_infos?\.json)$`)

func (w *walker) visit(path string, entry fs.DirEntry, err error) error {
	// So many images, if they are most of the files, settle what the folder is.
	const enoughImages = 100
	name, isRoot := filepath.Base(path), w.seen == 0
	isImage, _ := imagefile.ByName(name)
	switch w.seen++; {
	case err != nil || isRoot:
		return err
	case name == "_delta_log":
		return errors.New(filepath.Dir(path) + " is a Delta Lake table, whose files include deleted rows; write it as plain Parquet first")
	case entry.IsDir() && (table.IsLitter(name) || name == "_temporary"):
		return fs.SkipDir
	case !entry.IsDir() && (table.IsLitter(name) || bookkeeping.MatchString(name) && !isImage):
		return nil
	case entry.IsDir():
		return w.ctx.Err()
	}
	if isImage || isLinkToFolder(path, entry) {
		if w.images++; w.want == nil && w.images >= enoughImages && 3*w.images > w.seen {
			return fs.SkipAll
		}
	} else if f := w.partFormat(path); f != nil {
		w.files[f] = append(w.files[f], path)
		return nil
	}
	w.others.Add(name)
	return nil
}

func isLinkToFolder(path string, entry fs.DirEntry) bool {
	if entry.Type()&fs.ModeSymlink == 0 {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// partName matches what Spark, Hive and TensorFlow call a part that has no known extension.
var partName = regexp.MustCompile(`^part-|^\d+_\d+$|-\d+-of-\d+$|\.json(\.gz)?$`)

// partFormat returns the format of a file that can be a part, or nil.
func (w *walker) partFormat(path string) *Format {
	f := ByName(path)
	if partName.MatchString(filepath.Base(path)) && (f == nil || f.OpenSource == nil) {
		f, _, _ = Detect(w.ctx, path) // a file that cannot be read is counted among the others
	}
	if info, err := os.Stat(path); f == nil || f.OpenSource == nil || f.NeedsPath || err == nil && info.Size() == 0 && f.isText() {
		return nil // Spark leaves empty parts of text
	}
	if w.want != nil && f != w.want {
		return nil
	}
	return f
}

var splitName = regexp.MustCompile(`(?i)(?:^|[/_.-])(train|test|val|dev)(?:ing|id|idation)?(?:[/_.-]|$)`)

// checkOneSplit refuses to mix what is meant for training with what is held out.
func checkOneSplit(dir string, files []string) error {
	var first, firstSplit string
	for _, path := range files {
		inside, _ := filepath.Rel(dir, path) // it was found there
		match := splitName.FindStringSubmatch(filepath.ToSlash(inside))
		if match == nil {
			continue
		}
		first, firstSplit = cmp.Or(first, inside), cmp.Or(firstSplit, match[1])
		if !strings.EqualFold(match[1], firstSplit) {
			return fmt.Errorf("%s holds more than one split, such as %s and %s; name the files of one, or of all that you want together", dir, first, inside)
		}
	}
	return nil
}
