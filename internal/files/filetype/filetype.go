// Package filetype tells from its first bytes what a file is when it is not what
// was expected, so that the error can say what to do.
package filetype

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
)

// HeadSize is enough of a file's start for this package.
const HeadSize = 512

var (
	page      = regexp.MustCompile(`(?i)^[\s\x{feff}]*<(!doctype|!--|\?xml|(html|head|body)[\s>])`)
	pointer   = regexp.MustCompile(`^version https://git-lfs\S*\r?\n`)
	jsonArray = regexp.MustCompile(`^[\s\x{feff}]*\[\s*\{`)
	pickle    = regexp.MustCompile(`(?s)^PK\x03\x04.{20,}/data\.pkl`)
)

// Download returns an error if a file that starts with head is one of those that
// a failed download leaves.
func Download(head []byte) error {
	switch {
	case len(head) == 0:
		return errors.New("the file is empty")
	case page.Match(head):
		return errors.New("it is an HTML or XML page, probably an error page saved in place of the download; download it again")
	case pointer.Match(head):
		return errors.New("it is a Git LFS pointer, not the data; fetch that with git lfs pull")
	}
	return nil
}

// Pickle returns an error if head starts a pickle, or a PyTorch file of pickles.
func Pickle(head []byte) error {
	if len(head) > 2 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5 || pickle.Match(head) {
		return errors.New("it is a Python pickle, and pickles are never loaded since they can run code; save the arrays with numpy.savez or safetensors")
	}
	return nil
}

var packers = map[string]string{"\x1f\x8b": "gzip", "\x28\xb5\x2f\xfd": "zstd", "\xfd7zXZ\x00": "xz", "BZh91AY": "bzip2"}

// Packed returns an error if head starts a compressed file.
func Packed(head []byte) error {
	for magic, name := range packers {
		if bytes.HasPrefix(head, []byte(magic)) {
			return fmt.Errorf("it is compressed with %s; unpack it first", name)
		}
	}
	return nil
}

// NotA returns the error for a file that starts with head and is not of a kind,
// such as "an IDX file".
func NotA(kind string, head []byte) error {
	return fmt.Errorf("not %s: %w", kind, Explain(head))
}

// Explain says what a file that starts with head is, or else how it starts.
func Explain(head []byte) error {
	if err := cmp.Or(Download(head), Pickle(head), Packed(head)); err != nil {
		return err
	}
	if jsonArray.Match(head) {
		return errors.New("it is a JSON array, which --from jsonl reads")
	}
	return fmt.Errorf("it starts with %q", head[:min(len(head), 12)])
}
