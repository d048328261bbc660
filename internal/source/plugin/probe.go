package plugin

import (
	"context"
	"math"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/mountsight/mountsight/internal/fact"
)

const (
	probeTimeout = 5 * time.Second
	// After a failure, a probe is repeated with a delay that doubles up to lastRetry.
	firstRetry = time.Second
	lastRetry  = 10 * time.Minute
)

// answer is what one incarnation of a registrar, and its driver, have said.
type answer struct {
	registrar      socket
	identified     bool
	name, endpoint string

	driver   socket
	csiNode  int64
	reported *fact.DriverInfo

	retryAt time.Time
	backoff time.Duration
}

// identify asks a registrar who it speaks for. NotifyRegistrationStatus, its
// other call, can make it exit, and is never used.
func (r *Registry) identify(ctx context.Context, path string) *answer {
	a := r.answers[path]
	if a == nil || a.registrar != r.sockets[path] {
		a = &answer{registrar: r.sockets[path]}
	}
	if !a.identified {
		r.call(ctx, a, path, "GetInfo", func(ctx context.Context, conn *grpc.ClientConn) error {
			info, err := registration.NewRegistrationClient(conn).GetInfo(ctx, &registration.InfoRequest{})
			a.identified = err == nil
			if info.GetType() == registration.CSIPlugin {
				a.name, a.endpoint = info.GetName(), info.GetEndpoint()
				if a.endpoint == "" {
					a.endpoint = path // the kubelet's default
				}
			}
			return err
		})
	}
	return a
}

// nodeInfo asks a driver when it is new, has restarted, or CSINode has changed.
func (r *Registry) nodeInfo(ctx context.Context, a *answer, endpoint string, driver socket) *fact.DriverInfo {
	if csiNode := r.csiNode.Load(); a.driver != driver || a.csiNode != csiNode {
		a.driver, a.csiNode, a.reported, a.retryAt, a.backoff = driver, csiNode, nil, time.Time{}, 0
	}
	if a.reported == nil {
		r.call(ctx, a, endpoint, "NodeGetInfo", func(ctx context.Context, conn *grpc.ClientConn) error {
			info, err := csi.NewNodeClient(conn).NodeGetInfo(ctx, &csi.NodeGetInfoRequest{})
			if err == nil {
				// The kubelet clamps the limit in the same way.
				a.reported = &fact.DriverInfo{
					NodeID: info.GetNodeId(),
					Limit:  min(max(info.GetMaxVolumesPerNode(), 0), math.MaxInt32),
				}
			}
			return err
		})
	}
	return a.reported
}

func (r *Registry) call(
	ctx context.Context, a *answer, path, name string, call func(context.Context, *grpc.ClientConn) error,
) {
	if r.Clock.Now().Before(a.retryAt) {
		return
	}
	conn, err := grpc.NewClient("unix://"+path, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		err = call(ctx, conn)
		cancel()
		conn.Close()
	}
	if err == nil {
		return
	}
	if a.backoff == 0 {
		r.Log.Warn("a plugin did not answer a probe, which will be repeated", "call", name, "socket", path, "error",
			err)
	}
	a.backoff = min(max(2*a.backoff, firstRetry), lastRetry)
	a.retryAt = r.Clock.Now().Add(a.backoff)
}
