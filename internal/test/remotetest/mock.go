package remotetest

import (
	"bytes"
	"cmp"
	"crypto/md5" //nolint:gosec // S3 checks bodies with it
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Mock is as much of S3 as Larder uses, in memory, with a bucket named "bucket" and the
// [DirectoryBucket]. Its listings have pages of three. [Rules] make it stricter.
type Mock struct {
	*Gate

	mu      sync.Mutex
	objects map[string]mockObject
	uploads map[string]*mockUpload
	serial  int
	// conflicts is how many uploads in parts are still to meet a conflict.
	conflicts int
}

type mockObject struct {
	data   []byte
	digest string
}

type mockUpload struct {
	digest string
	parts  map[int][]byte
	spoilt bool // by a conflict, so that it can only be aborted
}

const (
	digestHeader = "X-Amz-Meta-Larder-Sha256"
	copyHeader   = "X-Amz-Copy-Source"
)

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

// Conflict makes the next n uploads in parts meet a conflict when they are completed.
func (m *Mock) Conflict(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.conflicts = n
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
	case bucket != "bucket" && bucket != DirectoryBucket:
		Refuse(w, http.StatusNotFound, "NoSuchBucket")
	case query.Has("session"):
		fmt.Fprintf(w, "<CreateSessionResult><Credentials><AccessKeyId>session</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>"+
			"<SessionToken>token</SessionToken><Expiration>%s</Expiration></Credentials></CreateSessionResult>",
			time.Now().Add(5*time.Minute).UTC().Format(time.RFC3339))
	case bucket == DirectoryBucket && r.Header.Get("X-Amz-S3session-Token") == "" && r.Header.Get(copyHeader) == "":
		Refuse(w, http.StatusForbidden, "AccessDenied")
	case !hasDigest(body, r.Header.Get("Content-Md5")):
		Refuse(w, http.StatusBadRequest, "BadDigest")
	case query.Has("list-type"):
		m.list(w, query, bucket == DirectoryBucket)
	case query.Has("uploads"):
		m.serial++
		m.uploads[strconv.Itoa(m.serial)] = &mockUpload{digest: r.Header.Get(digestHeader), parts: map[int][]byte{}}
		fmt.Fprintf(w, "<InitiateMultipartUploadResult><UploadId>%d</UploadId></InitiateMultipartUploadResult>", m.serial)
	case query.Has("uploadId") && upload == nil:
		Refuse(w, http.StatusNotFound, "NoSuchUpload")
	case exists && r.Header.Get("If-None-Match") == "*":
		Refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
	case r.Method == http.MethodPut:
		m.put(w, r, key, upload, mockObject{body, r.Header.Get(digestHeader)})
	case upload != nil && r.Method == http.MethodPost:
		m.complete(w, key, query.Get("uploadId"))
	case upload != nil:
		delete(m.uploads, query.Get("uploadId"))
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

func hasDigest(body []byte, digest string) bool {
	if digest == "" {
		return true
	}
	sum := md5.Sum(body) //nolint:gosec // see the import
	return digest == base64.StdEncoding.EncodeToString(sum[:])
}

// put stores an object, or a part if there is an upload. It needs mu held.
func (m *Mock) put(w http.ResponseWriter, r *http.Request, key string, upload *mockUpload, content mockObject) {
	if source, _ := url.PathUnescape(r.Header.Get(copyHeader)); source != "" {
		_, sourceKey, _ := strings.Cut(source, "/")
		var exists bool
		if content, exists = m.objects[sourceKey]; !exists {
			Refuse(w, http.StatusNotFound, "NoSuchKey")
			return
		}
		var first, last int
		if _, err := fmt.Sscanf(r.Header.Get(copyHeader+"-Range"), "bytes=%d-%d", &first, &last); err == nil {
			content.data = content.data[first : last+1]
		}
		fmt.Fprint(w, "<CopyResult><ETag>copy</ETag></CopyResult>")
	}
	if upload == nil {
		m.objects[key] = content
		return
	}
	number, _ := strconv.Atoi(r.URL.Query().Get("partNumber"))
	upload.parts[number] = content.data
}

// complete makes an object of an upload's parts. It needs mu held.
func (m *Mock) complete(w http.ResponseWriter, key, id string) {
	upload := m.uploads[id]
	if !upload.spoilt && m.conflicts > 0 {
		upload.spoilt = true
		m.conflicts--
	}
	if upload.spoilt {
		Refuse(w, http.StatusConflict, "ConditionalRequestConflict")
		return
	}
	var data []byte
	for _, number := range slices.Sorted(maps.Keys(upload.parts)) {
		data = append(data, upload.parts[number]...)
	}
	m.objects[key] = mockObject{data, upload.digest}
	delete(m.uploads, id)
	fmt.Fprint(w, "<CompleteMultipartUploadResult/>")
}

// list answers with a page of keys. It needs mu held.
func (m *Mock) list(w http.ResponseWriter, query url.Values, directories bool) {
	prefix := query.Get("prefix")
	if directories && (query.Has("start-after") || prefix != "" && !strings.HasSuffix(prefix, "/")) {
		Refuse(w, http.StatusBadRequest, "InvalidRequest")
		return
	}
	order := strings.Compare
	if directories {
		order = func(a, b string) int { return strings.Compare(b, a) }
	}
	after := cmp.Or(query.Get("continuation-token"), query.Get("start-after"))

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
	for _, key := range slices.SortedFunc(maps.Keys(m.objects), order) {
		name, ok := strings.CutPrefix(key, prefix)
		if !ok || after != "" && order(key, after) <= 0 || query.Has("delimiter") && strings.Contains(name, "/") {
			continue
		}
		if page.IsTruncated = len(page.Contents) == 3; page.IsTruncated {
			break
		}
		page.Contents = append(page.Contents, entry{key, len(m.objects[key].data)})
		page.NextContinuationToken = key
	}
	_ = xml.NewEncoder(w).Encode(page)
}
