package cluster

import (
	"net/http"
	"time"
)

// Now is the time by the API server's clock, which the times in a pod's status are nearer to than to the caller's.
func (c *Cluster) Now() time.Time { return time.Now().Add(time.Duration(c.skew.Load())) }

// clockReader takes the server's time from its answers.
type clockReader struct {
	http.RoundTripper
	c *Cluster
}

func (r clockReader) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if at, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		skew := time.Until(at)
		if skew.Abs() < 2*time.Second {
			skew = 0 // the header has only whole seconds
		}
		r.c.skew.Store(int64(skew))
	}
	return response, nil
}
