package released

import (
	"context"
	"net/http"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/pkg/client"
)

// The compiler holds pkg/ to the example in docs/kubectl.md.
var (
	_ func(string, *http.Client) *client.Client                                     = client.New
	_ func(*client.Client, context.Context, client.Filter) (api.FindingList, error) = (*client.Client).Findings

	_ = client.Filter{Namespace: "shop"}
)
