package web

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/pkg/api"
)

// maxBodyBytes holds the digests of about 50,000 keys.
const maxBodyBytes = 4 << 20

// maxAnswers bounds the pages that slow clients can hold on each route. Further requests wait.
const maxAnswers = 4

func (s *Servers) apiRoutes(agent Agent) http.Handler {
	node, mux := s.config.Node, http.NewServeMux()
	deliveries := answer(node, agent, report.Request{Deliveries: true},
		func(page *report.Snapshot) []api.Delivery { return page.Deliveries })
	mux.Handle("GET "+api.DeliveriesPath, deliveries)
	mux.Handle("POST "+api.DeliveriesPath, deliveries)
	mux.Handle("GET "+api.FindingsPath, answer(node, agent, report.Request{}, (*report.Snapshot).Items))
	mux.Handle("GET "+api.VolumesPath, answer(node, agent, report.Request{Volumes: true, Details: true},
		func(page *report.Snapshot) []api.Volume { return page.Volumes }))
	mux.Handle("GET "+api.CertificatesPath, answerEach(node, agent, report.Request{Certificates: true}, listedOnce))
	mux.Handle("GET "+api.HistoryPath, answer(node, agent, report.Request{History: true},
		func(page *report.Snapshot) []api.Record { return page.History }))
	return mux
}

type item interface {
	api.Finding | api.Volume | api.Delivery | api.Certificate | api.Record
}

// listedOnce numbers the lists of certificates in one answer, and leaves out those that it has had.
// Every pod of a node may have the same bundle of 150 roots.
func listedOnce() func(*report.Snapshot) []api.Certificate {
	ids := map[*api.X509]int{}
	return func(page *report.Snapshot) []api.Certificate {
		for _, c := range page.Certificates {
			for _, version := range c.Versions.All() {
				if len(version.Certificates) == 0 {
					continue
				}
				first := &version.Certificates[0]
				if ids[first] == 0 {
					ids[first] = len(ids) + 1
				} else {
					version.Certificates = nil
				}
				version.ID = ids[first]
			}
		}
		return page.Certificates
	}
}

func answer[Item item](
	node string, agent Agent, request report.Request, itemsOf func(*report.Snapshot) []Item,
) http.HandlerFunc {
	return answerEach(node, agent, request, func() func(*report.Snapshot) []Item { return itemsOf })
}

// answerEach calls begin once for each answer.
func answerEach[Item item](
	node string, agent Agent, request report.Request, begin func() func(*report.Snapshot) []Item,
) http.HandlerFunc {
	inFlight := make(chan struct{}, maxAnswers)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case inFlight <- struct{}{}:
			defer func() { <-inFlight }()
		case <-r.Context().Done():
			return
		}
		request, query := request, r.URL.Query()
		request.Namespace, request.Pod, request.PodUID = query.Get("namespace"), query.Get("pod"), query.Get("podUID")
		request.Object, request.Workload = query.Get("object"), query.Get("workload")
		request.Keys, request.Versions = query["key"], query.Has("versions")
		if r.Method == http.MethodPost {
			digests, err := readDigests(w, r)
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			request.Digests = digests
		}
		// Before the first scan, an empty list would pass for a clean node.
		if notReady := agent.NotReady(); notReady != "" {
			http.Error(w, notReady, http.StatusServiceUnavailable)
			return
		}
		writeList(w, node, report.Pages(agent.Snapshot, request), begin())
	}
}

// writeList writes one of the API's lists as its pages come.
func writeList[Item item](
	w http.ResponseWriter, node string, pages iter.Seq[*report.Snapshot], itemsOf func(*report.Snapshot) []Item,
) {
	begun, separator := false, ""
	for page := range pages {
		switch {
		case page == nil && begun:
			panic(http.ErrAbortHandler) // so that half a list does not pass for the whole
		case page == nil:
			http.Error(w, notAnswering, http.StatusServiceUnavailable)
			return
		case !begun:
			w.Header().Set("Content-Type", "application/json")
			// Every list has this form, with the items last.
			empty, _ := json.Marshal(api.FindingList{Node: node, Blind: page.Blind}) // it has only strings
			_, _ = w.Write(append(bytes.TrimSuffix(empty, []byte("null}")), '['))    // the next write fails too
			begun = true
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // any real connection has one
		for _, item := range itemsOf(page) {
			encoded, err := json.Marshal(item)
			if err == nil {
				_, err = fmt.Fprintf(w, "%s%s", separator, encoded)
			}
			if err != nil {
				panic(http.ErrAbortHandler)
			}
			separator = ","
		}
	}
	fmt.Fprintln(w, "]}")
}

// readDigests never quotes the body in an error.
func readDigests(w http.ResponseWriter, r *http.Request) ([]api.Digests, error) {
	var list api.DigestList
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&list)
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, fmt.Errorf("the body is over %d bytes", maxBodyBytes)
	} else if err != nil {
		return nil, errors.New(`the body is not JSON of the form {"items": [...]}`)
	}
	for _, d := range list.Items {
		if d.UID == "" && len(d.SHA256) > 0 || d.Namespace == "" {
			return nil, fmt.Errorf("the digests of %q lack a uid or a namespace", d.Object)
		}
		for key, hash := range d.SHA256 {
			if len(hash) != sha256.Size {
				return nil, fmt.Errorf("key %q of %q has no SHA-256", key, d.Object)
			}
		}
	}
	return list.Items, nil
}
