package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/larderdb/larder/cmd/larder/internal/convert"
	"github.com/larderdb/larder/internal/files/textfile"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/kv"
)

// keyList is the keys of a text file.
type keyList struct {
	all []string
	// unescaped has, for each line that ls could have escaped, the other key that it
	// may stand for. Both are in all.
	unescaped map[string]string
}

// readKeys reads a key from each line that is not blank.
func readKeys(ctx context.Context, path string, stdin io.Reader) (keys keyList, err error) {
	err = convert.WithFile(ctx, path, stdin, func(file string) error {
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
			return nil // a search that found nothing
		}
		f, err := textfile.Open(file, "")
		if err != nil {
			return err
		}
		defer f.Close()
		text, err := f.Text()
		if err == nil {
			err = keys.read(text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		return nil
	})
	return keys, err
}

func (k *keyList) read(text io.Reader) error {
	k.unescaped = map[string]string{}
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, kv.MaxKeySize+len("\r\n"))
	number := 1
	for ; lines.Scan(); number++ {
		line := lines.Text()
		if strings.TrimSpace(line) == "" {
			continue
		}
		if strings.Contains(line, "\r") {
			return fmt.Errorf("line %d has a carriage return in it; lines must end in LF or CRLF", number)
		}
		if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			return fmt.Errorf(`line %d is not UTF-8 text; write other bytes of a key as ls does, as in \xff`, number)
		}
		k.all = append(k.all, line)
		key, err := strconv.Unquote(`"` + strings.ReplaceAll(line, `"`, `\"`) + `"`)
		if err == nil && key != line && printable.String(key) == line {
			k.all = append(k.all, key)
			k.unescaped[line] = key
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than a key can be, which is %d bytes", number, kv.MaxKeySize)
	}
	return lines.Err()
}

// missing returns the lines that stand for no record, given the sorted keys that no record has.
func (k *keyList) missing(keys []string) []string {
	spurious := map[string]bool{}
	for line, key := range k.unescaped {
		_, absent := slices.BinarySearch(keys, key)
		spurious[key] = true
		spurious[line] = !absent
	}
	return slices.DeleteFunc(keys, func(key string) bool { return spurious[key] })
}
