package remotetest

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Mock is as much of S3 as Larder uses, in memory, with one bucket named "bucket".
// Its listings have pages of three.
type Mock struct {
	*Gate

	mu      sync.Mutex
	objects map[string]mockObject
	uploads map[string]*mockUpload
	serial  int
}

type mockObject struct {
	data   []byte
	digest string
}

type mockUpload struct {
	digest string
	parts  map[int][]byte
}

const digestHeader = "X-Amz-Meta-Larder-Sha256"

// NewMock isolates the test and makes a Mock its endpoint.
func NewMock(t testing.TB) *Mock {
	t.Helper()
	Isolate(t)
	m := newMock()
	m.Gate = NewGate(t, http.HandlerFunc(m.serve))
	return m
}

func newMock() *Mock {
	return &Mock{objects: map[string]mockObject{}, uploads: map[string]*mockUpload{}}
}

// Keys returns the objects' keys in order.
func (m *Mock) Keys() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.objects))
}

// Object returns a copy of an object's bytes.
func (m *Mock) Object(key string) []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return bytes.Clone(m.objects[key].data)
}

// Put stores an object.
func (m *Mock) Put(key string, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.objects[key] = mockObject{data: data}
}

// OpenUploads counts the uploads in parts that are neither complete nor aborted.
func (m *Mock) OpenUploads() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.uploads)
}

// Refuse answers with an S3 error.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, http.StatusText(status))
}

func (m *Mock) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		Refuse(w, http.StatusBadRequest, "IncompleteBody")
		return
	}
	bucket, key, _ := strings.Cut(r.URL.Path[1:], "/")
	query := r.URL.Query()
	m.mu.Lock()
	defer m.mu.Unlock()
	object, exists := m.objects[key]
	upload := m.uploads[query.Get("uploadId")]
	switch {
	case bucket != "bucket":
		Refuse(w, http.StatusNotFound, "NoSuchBucket")
	case query.Has("list-type"):
		m.list(w, query.Get("prefix"), query.Get("continuation-token"))
	case query.Has("uploads"):
		m.serial++
		m.uploads[strconv.Itoa(m.serial)] = &mockUpload{r.Header.Get(digestHeader), map[int][]byte{}}
		fmt.Fprintf(w, "<InitiateMultipartUploadResult><UploadId>%d</UploadId></InitiateMultipartUploadResult>", m.serial)
	case query.Has("uploadId") && upload == nil:
		Refuse(w, http.StatusNotFound, "NoSuchUpload")
	case exists && r.Header.Get("If-None-Match") == "*":
		Refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
	case upload != nil && r.Method == http.MethodPut:
		number, _ := strconv.Atoi(query.Get("partNumber"))
		upload.parts[number] = body
	case upload != nil:
		if delete(m.uploads, query.Get("uploadId")); r.Method == http.MethodPost {
			var data []byte
			for _, number := range slices.Sorted(maps.Keys(upload.parts)) {
				data = append(data, upload.parts[number]...)
			}
			m.objects[key] = mockObject{data, upload.digest}
			fmt.Fprint(w, "<CompleteMultipartUploadResult/>")
		}
	case r.Method == http.MethodPut:
		m.objects[key] = mockObject{body, r.Header.Get(digestHeader)}
	case r.Method == http.MethodDelete:
		delete(m.objects, key)
	case !exists:
		Refuse(w, http.StatusNotFound, "NoSuchKey")
	default:
		m.mu.Unlock() // the client may be slow
		defer m.mu.Lock()
		w.Header().Set(digestHeader, object.digest)
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, crc32.ChecksumIEEE(object.data)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(object.data))
	}
}

func (m *Mock) list(w io.Writer, prefix, after string) {
	type entry struct {
		Key  string
		Size int
	}
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		Contents              []entry
		IsTruncated           bool
		NextContinuationToken string
	}
	for _, key := range slices.Sorted(maps.Keys(m.objects)) {
		if name, ok := strings.CutPrefix(key, prefix); !ok || key <= after || strings.Contains(name, "/") {
			continue
		}
		if page.IsTruncated = len(page.Contents) == 3; page.IsTruncated {
			break
		}
		page.Contents, page.NextContinuationToken = append(page.Contents, entry{key, len(m.objects[key].data)}), key
	}
	_ = xml.NewEncoder(w).Encode(page)
}
