package npy

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/flate"

	"github.com/larderdb/larder/format"
	"github.com/larderdb/larder/internal/files/arrayio"
	"github.com/larderdb/larder/internal/files/filetype"
)

// noTime is the time of every member that NumPy writes. With it, equal data
// gives equal files.
var noTime = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

func isZip(head []byte) bool {
	return bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("PK\x05\x06"))
}

// SniffNPZ reports whether a file that starts with head is a zip file whose
// first member is a .npy file.
func SniffNPZ(head []byte) bool {
	const nameAt = 30
	if len(head) < nameAt || !isZip(head) {
		return false
	}
	end := nameAt + int(binary.LittleEndian.Uint16(head[26:]))
	return end <= len(head) && bytes.HasSuffix(head[nameAt:end], []byte(".npy"))
}

func addMembers(archive *arrayio.Archive, file arrayio.File) error {
	z, err := zip.NewReader(file.Reader(), file.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // no name becomes a path
		return fmt.Errorf("truncated or damaged, since its list of members cannot be read: %w", err)
	}
	z.RegisterDecompressor(zip.Deflate, func(r io.Reader) io.ReadCloser { return flate.NewReader(bufio.NewReaderSize(r, 64<<10)) })
	for _, member := range z.File {
		name, ok := strings.CutSuffix(member.Name, ".npy")
		if !ok || strings.HasPrefix(name, "__MACOSX/") {
			continue
		}
		info := format.Info{Field: format.Field{Name: name}, Checksum: fmt.Sprintf("crc32:%08x", member.CRC32)}
		if member.Modified.Year() > noTime.Year() {
			info.Time = member.Modified
		}
		if member.Method == zip.Deflate {
			info.Compression, info.StoredSize = "deflate", int64(min(member.CompressedSize64, uint64(file.Size())))
		}
		if h, cursor, cause := openMember(file, member); cause != nil {
			err = archive.AddUnreadable(name, cause)
		} else {
			err = addArray(archive, h, info, cursor)
		}
		if err != nil {
			return err
		}
	}
	if len(archive.Arrays()) == 0 {
		head, _ := file.Head()
		return cmp.Or(filetype.Pickle(head), errors.New("it is a zip file with no .npy members"))
	}
	return nil
}

func openMember(file arrayio.File, member *zip.File) (h header, cursor func() arrayio.Data, err error) {
	if member.Flags&1 != 0 {
		return h, nil, errors.New("it is encrypted")
	}
	if member.Method != zip.Store && member.Method != zip.Deflate {
		return h, nil, fmt.Errorf("zip compression method %d is not supported; save it with numpy.savez_compressed", member.Method)
	}
	r, err := member.Open()
	if err != nil {
		return h, nil, err
	}
	defer r.Close()
	size := int64(min(member.UncompressedSize64, math.MaxInt64))
	if h, err = readHeader(r, size); err != nil {
		return h, nil, err
	}
	if err := h.checkSize(size); err != nil {
		return h, nil, err
	}
	offset, err := member.DataOffset()
	if err != nil {
		return h, nil, err
	}
	if member.Method == zip.Deflate {
		start := func() (io.Reader, error) { return member.Open() }
		return h, func() arrayio.Data { return &arrayio.Stream{Size: size, Start: start} }, nil
	}
	part, err := file.Part("the member", offset, size)
	checked := arrayio.Checked{Data: part, Check: sync.OnceValue(func() error { return part.CheckCRC(member.CRC32) })}
	return h, func() arrayio.Data { return checked }, err
}

// WriteNPZ writes each array as a member of a .npz file, deflated if opts.Level
// is above 0. The format has no place for metadata.
func WriteNPZ(w io.Writer, arrays []format.Array, opts format.Options) error {
	arrays, err := arrayio.Target{Name: "NumPy", Holds: holds}.Prepare(arrays, opts)
	if err != nil {
		return err
	}
	for _, a := range arrays {
		// Unzipping the file must not write outside the folder.
		if name := a.Field().Name; !fs.ValidPath(name+".npy") || strings.ContainsAny(name, "\\\x00") || strings.Index(name, ":/") == 1 {
			return fmt.Errorf("field %q: the name is not safe as a path in a .npz file; export to .npy or safetensors", name)
		}
	}
	z, method := zip.NewWriter(w), zip.Store
	if opts.Level > 0 {
		method = zip.Deflate
		z.RegisterCompressor(method, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, opts.Level) })
	}
	for _, a := range arrays {
		member, err := z.CreateHeader(&zip.FileHeader{Name: a.Field().Name + ".npy", Method: method, Modified: noTime})
		if err != nil {
			return err
		}
		if err := writePlain(member, a, opts); err != nil {
			return err
		}
	}
	return z.Close()
}
