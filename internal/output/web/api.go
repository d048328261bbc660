package web

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/mountsight/mountsight/internal/report"
	"github.com/mountsight/mountsight/pkg/api"
)

// maxBodyBytes holds the digests of about 50,000 keys.
const maxBodyBytes = 4 << 20

func (s *Servers) apiRoutes(agent Agent) http.Handler {
	node := s.config.Node
	findings := func(snapshot *report.Snapshot) api.FindingList {
		return api.FindingList{Node: node, Items: snapshot.Items(), Blind: snapshot.Blind}
	}
	volumes := func(snapshot *report.Snapshot) api.VolumeList {
		return api.VolumeList{Node: node, Items: snapshot.Volumes, Blind: snapshot.Blind}
	}
	deliveries := func(snapshot *report.Snapshot) api.DeliveryList {
		return api.DeliveryList{Node: node, Items: snapshot.Deliveries, Blind: snapshot.Blind}
	}
	certificates := func(snapshot *report.Snapshot) api.CertificateList {
		return api.CertificateList{Node: node, Items: snapshot.Certificates, Blind: snapshot.Blind}
	}
	mux := http.NewServeMux()
	mux.Handle("GET "+api.FindingsPath, answer(agent, report.Request{}, findings))
	mux.Handle("GET "+api.VolumesPath, answer(agent, report.Request{Volumes: true, Details: true}, volumes))
	mux.Handle("GET "+api.DeliveriesPath, answer(agent, report.Request{Deliveries: true}, deliveries))
	mux.Handle("POST "+api.DeliveriesPath, answer(agent, report.Request{Deliveries: true}, deliveries))
	mux.Handle("GET "+api.CertificatesPath, answer(agent, report.Request{Certificates: true}, certificates))
	return mux
}

type answerList interface {
	api.FindingList | api.VolumeList | api.DeliveryList | api.CertificateList
}

func answer[List answerList](agent Agent, request report.Request, list func(*report.Snapshot) List) http.HandlerFunc {
	inFlight := make(chan struct{}, maxInFlight)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case inFlight <- struct{}{}:
			defer func() { <-inFlight }()
		case <-r.Context().Done():
			return
		}
		request, query := request, r.URL.Query()
		request.Namespace, request.Pod, request.PodUID = query.Get("namespace"), query.Get("pod"), query.Get("podUID")
		request.Object = query.Get("object")
		if r.Method == http.MethodPost {
			digests, err := readDigests(w, r)
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			request.Digests = digests
		}
		// Before the first scan, an empty list would pass for a clean node.
		notReady := agent.NotReady()
		snapshot := agent.Snapshot(request)
		if snapshot == nil || notReady != "" {
			http.Error(w, cmp.Or(notReady, notAnswering), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(list(snapshot)) // it fails only if the client has gone
	}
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
