// Package kube watches this node's pods and CSINode, their namespaces,
// and the objects that they use. It keeps digests, never bodies.
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/clock"
	"github.com/mountsight/mountsight/internal/fact/digest"
	"github.com/mountsight/mountsight/internal/version"
)

// Requests other than watches are limited to this rate.
const (
	requestsPerSecond = 25
	requestBurst      = 50
)

// LoadConfig returns nil if there is neither a kubeconfig nor a service account
// with a node name: the agent then runs without the API.
func LoadConfig(kubeconfig, node string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil || node == "" {
			return nil, nil //nolint:nilerr // a pod without a token has no API, and that is allowed
		}
		return config, nil
	}
	if node == "" {
		return nil, errors.New("--kubeconfig needs to know the node: set --node.name or $NODE_NAME")
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("cannot use --kubeconfig: %w", err)
	}
	return config, nil
}

// Config is what a Client needs.
type Config struct {
	REST     *rest.Config
	Node     string
	Watching fact.Watching
	Key      digest.Key
	Clock    *clock.Clock
	Log      *slog.Logger
	// MemoryLimit is the agent's, in bytes, and 0 for none.
	MemoryLimit int64
	// Requested is told of each HTTP request. Its code is "error" if there was no answer.
	Requested func(verb, resource, code string)
}

// Client speaks to the core and storage groups only. The generated clients
// would link and initialise every API group, which the agent's memory cannot afford.
type Client struct {
	Config
	core, storage *rest.RESTClient
	parameters    runtime.ParameterCodec
	warned        sync.Map
	troubled      chan *fact.PodSpec
}

// Whatever matters comes back as an error.
var silenceClientGo = sync.OnceFunc(func() { klog.SetLogger(logr.Discard()) })

// New does not connect.
func New(config Config) (*Client, error) {
	silenceClientGo()
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{}, &corev1.PodList{}, &corev1.ConfigMap{},
		&corev1.ConfigMapList{}, &corev1.Secret{}, &corev1.SecretList{}, &corev1.Event{}, &corev1.EventList{},
		&corev1.Namespace{}, &corev1.NamespaceList{}, &metav1.Status{})
	scheme.AddKnownTypes(storagev1.SchemeGroupVersion, &storagev1.CSINode{}, &storagev1.CSINodeList{})
	scheme.AddKnownTypes(metav1.SchemeGroupVersion, &metav1.PartialObjectMetadata{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	metav1.AddToGroupVersion(scheme, storagev1.SchemeGroupVersion)

	shared := rest.CopyConfig(config.REST)
	shared.UserAgent = "mountsight/" + version.String()
	shared.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	shared.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	shared.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(requestsPerSecond, requestBurst)
	shared.WarningHandler = rest.NoWarnings{}
	shared.DisableCompression = true // a decompressor for each of hundreds of watches
	if config.Requested != nil {
		shared.Wrap(func(next http.RoundTripper) http.RoundTripper { return counter{next, config.Requested} })
	}
	httpClient, err := rest.HTTPClientFor(shared)
	if err != nil {
		return nil, fmt.Errorf("set up the Kubernetes client: %w", err)
	}
	client := func(path string, group schema.GroupVersion) (*rest.RESTClient, error) {
		config := rest.CopyConfig(shared)
		config.APIPath, config.GroupVersion = path, &group
		return rest.RESTClientForConfigAndClient(config, httpClient)
	}
	c := &Client{
		Config:     config,
		parameters: runtime.NewParameterCodec(scheme),
		troubled:   make(chan *fact.PodSpec, maxTroubled),
	}
	var coreErr, storageErr error
	c.core, coreErr = client("/api", corev1.SchemeGroupVersion)
	c.storage, storageErr = client("/apis", storagev1.SchemeGroupVersion)
	return c, cmp.Or(coreErr, storageErr)
}

// explain words an error for a hop's reason, and logs a missing permission once.
func (c *Client) explain(verb, resource string, err error) string {
	if !apierrors.IsForbidden(err) {
		return err.Error()
	}
	if _, warned := c.warned.LoadOrStore(resource+"/"+strings.Replace(verb, "watch", "list", 1), true); !warned {
		c.Log.Warn(
			"the API forbids a request, so what depends on it is unknown: "+
				"grant the permission to the agent's service account",
			"verb",
			verb,
			"resource",
			resource,
		)
	}
	return fmt.Sprintf("no permission to %s %s", verb, resource)
}

type counter struct {
	next      http.RoundTripper
	requested func(verb, resource, code string)
}

func (c counter) RoundTrip(request *http.Request) (*http.Response, error) {
	verb, code := "list", "error"
	if request.Method == http.MethodPost {
		verb = "create"
	} else if request.URL.Query().Has("watch") {
		verb = "watch"
	}
	response, err := c.next.RoundTrip(request)
	if err == nil {
		code = strconv.Itoa(response.StatusCode)
	}
	// Every request is for a collection, so no name can get into the label.
	c.requested(verb, request.URL.Path[strings.LastIndex(request.URL.Path, "/")+1:], code)
	return response, err
}
