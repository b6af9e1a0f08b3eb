package remotetest

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// Traffic is what went through a Gate.
type Traffic struct {
	// Requests counts by method, with "LIST" for listings.
	Requests map[string]int
	// Bytes is the size of the answers to GET, and Objects the same by path.
	Bytes   int64
	Objects map[string]int64
}

// Fault stands between the client and the server, which is next.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Gate is an endpoint in front of an S3 server.
type Gate struct {
	// URL is the endpoint.
	URL string

	next    http.Handler
	mu      sync.Mutex
	traffic Traffic
	fault   Fault
}

// NewGate starts a Gate, and makes it the test's endpoint.
func NewGate(t testing.TB, next http.Handler) *Gate {
	t.Helper()
	g := &Gate{next: next}
	g.Take()
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	g.URL = server.URL
	t.Setenv("AWS_ENDPOINT_URL", g.URL)
	return g
}

// Take returns the traffic since the last call.
func (g *Gate) Take() Traffic {
	g.mu.Lock()
	defer g.mu.Unlock()
	traffic := g.traffic
	g.traffic = Traffic{Requests: map[string]int{}, Objects: map[string]int64{}}
	return traffic
}

// SetFault sends requests through fault, unless it is nil.
func (g *Gate) SetFault(fault Fault) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.fault = fault
}

func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	kind := r.Method
	if r.URL.Query().Has("list-type") {
		kind = "LIST"
	} else if kind == http.MethodGet {
		w = counter{w, g, r.URL.Path}
	}
	g.mu.Lock()
	g.traffic.Requests[kind]++
	fault := g.fault
	g.mu.Unlock()
	if fault != nil {
		fault(w, r, g.next)
	} else {
		g.next.ServeHTTP(w, r)
	}
}

type counter struct {
	http.ResponseWriter
	gate *Gate
	path string
}

func (c counter) Write(p []byte) (int, error) {
	c.gate.mu.Lock()
	c.gate.traffic.Bytes += int64(len(p))
	c.gate.traffic.Objects[c.path] += int64(len(p))
	c.gate.mu.Unlock()
	return c.ResponseWriter.Write(p)
}

func (c counter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// LoseAnswer lets the server do the work, and then hangs up on the client.
func LoseAnswer(r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}
