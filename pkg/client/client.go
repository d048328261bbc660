// Package client asks one mountsight agent for its findings, volumes, deliveries, certificates and history.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/mountsight/mountsight/pkg/api"
)

const (
	maxAnswerBytes = 64 << 20
	maxErrorBytes  = 256
)

// Client is safe for concurrent use. It refuses an answer over 64 MiB.
type Client struct {
	base string
	http *http.Client
}

// New returns a client of the agent at baseURL, such as
// "http://127.0.0.1:9754". A nil httpClient means http.DefaultClient.
func New(baseURL string, httpClient *http.Client) *Client {
	if httpClient == nil {
		httpClient = http.DefaultClient
	}
	return &Client{base: strings.TrimSuffix(baseURL, "/"), http: httpClient}
}

// Filter narrows an answer. An empty field matches everything.
type Filter struct {
	Namespace string
	Pod       string
	PodUID    string
}

// Findings returns the faults that hold now, worst first.
func (c *Client) Findings(ctx context.Context, filter Filter) (api.FindingList, error) {
	return get[api.FindingList](ctx, c, api.FindingsPath, filter.query())
}

// Volumes returns each volume's hops and recent rollouts.
func (c *Client) Volumes(ctx context.Context, filter Filter) (api.VolumeList, error) {
	return get[api.VolumeList](ctx, c, api.VolumesPath, filter.query())
}

// ErrNoRoute means that the agent is too old to have the route that was asked for.
var ErrNoRoute = errors.New("the agent does not have this route")

// DeliveryQuery narrows the deliveries. An empty field narrows nothing.
type DeliveryQuery struct {
	Filter
	// Object is, for example, "configmap/app".
	Object string
	// Keys limits the container and read hops to these keys of each object. The disk hop stays about all.
	Keys []string
	// Digests are compared with the objects that the agent does not watch.
	Digests api.DigestList
}

// QueryDeliveries returns how far each object has come in each container.
func (c *Client) QueryDeliveries(ctx context.Context, q DeliveryQuery) (api.DeliveryList, error) {
	query := q.query()
	query["key"] = q.Keys
	if q.Object != "" {
		query.Set("object", q.Object)
	}
	if len(q.Digests.Items) == 0 {
		return get[api.DeliveryList](ctx, c, api.DeliveriesPath, query)
	}
	body, err := json.Marshal(q.Digests)
	if err != nil {
		return api.DeliveryList{}, err
	}
	return send[api.DeliveryList](ctx, c, http.MethodPost, api.DeliveriesPath, query, body)
}

// Deliveries is QueryDeliveries for all keys.
func (c *Client) Deliveries(ctx context.Context, filter Filter, object string) (api.DeliveryList, error) {
	return c.QueryDeliveries(ctx, DeliveryQuery{Filter: filter, Object: object})
}

// DeliveriesOf is QueryDeliveries for all keys, with digests.
func (c *Client) DeliveriesOf(
	ctx context.Context, filter Filter, object string, digests api.DigestList,
) (api.DeliveryList, error) {
	return c.QueryDeliveries(ctx, DeliveryQuery{Filter: filter, Object: object, Digests: digests})
}

// Certificates returns the certificates that each container has, on disk and as it last read them.
func (c *Client) Certificates(ctx context.Context, filter Filter) (api.CertificateList, error) {
	return get[api.CertificateList](ctx, c, api.CertificatesPath, filter.query())
}

// CertificateVersions is Certificates with their Versions, each of which has its certificates in full.
func (c *Client) CertificateVersions(ctx context.Context, filter Filter) (api.CertificateList, error) {
	query := filter.query()
	query.Set("versions", "true")
	list, err := get[api.CertificateList](ctx, c, api.CertificatesPath, query)
	listed := map[int][]api.X509{}
	for _, item := range list.Items {
		for _, version := range item.Versions.All() {
			if version.Certificates == nil {
				version.Certificates = listed[version.ID]
			} else if version.ID != 0 {
				listed[version.ID] = version.Certificates
			}
		}
	}
	return list, err
}

// History returns recent rollouts and the findings that have ended, also of pods that are gone.
// A workload such as "deployment/web" narrows the answer, and "" does not.
func (c *Client) History(ctx context.Context, filter Filter, workload string) (api.RecordList, error) {
	query := filter.query()
	if workload != "" {
		query.Set("workload", workload)
	}
	return get[api.RecordList](ctx, c, api.HistoryPath, query)
}

type answer interface {
	api.FindingList | api.VolumeList | api.DeliveryList | api.CertificateList | api.RecordList
}

func get[List answer](ctx context.Context, c *Client, path string, query url.Values) (List, error) {
	return send[List](ctx, c, http.MethodGet, path, query, nil)
}

func send[List answer](
	ctx context.Context, c *Client, method, path string, query url.Values, body []byte,
) (List, error) {
	var none, list List
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return none, err
	}
	request.URL.RawQuery = query.Encode()
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return none, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return none, fmt.Errorf("get %s: status %d: %w", path, response.StatusCode, ErrNoRoute)
	}
	if response.StatusCode != http.StatusOK {
		detail, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
		return none, fmt.Errorf("get %s: status %d: %q", path, response.StatusCode, strings.TrimSpace(string(detail)))
	}
	if err := json.NewDecoder(http.MaxBytesReader(nil, response.Body, maxAnswerBytes)).Decode(&list); err != nil {
		return none, fmt.Errorf("decode %s: %w", path, err)
	}
	return list, nil
}

func (f Filter) query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{"namespace": f.Namespace, "pod": f.Pod, "podUID": f.PodUID} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}
