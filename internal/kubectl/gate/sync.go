package gate

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/mountsight/mountsight/internal/kubectl/cluster"
	"github.com/mountsight/mountsight/internal/kubectl/status"
	"github.com/mountsight/mountsight/pkg/api"
)

// SyncAnnotation is the one annotation that a Syncer writes. Its value is the time.
const SyncAnnotation = "mountsight.io/sync"

const (
	syncsPerSecond = 25
	parallelSyncs  = 8
	// syncBatch keeps a poll from waiting on a large cluster's syncs.
	syncBatch = 4 * syncsPerSecond
	// A kubelet's copy of the object can lag, so a pod gets another sync after 1, 2 and 4 times this.
	syncAgain = time.Second
	mostSyncs = 4
)

// Syncer has kubelets deliver now. A kubelet syncs a pod's volumes whenever the pod changes, and no
// controller replaces a pod over an annotation. It is for one goroutine, and one change.
type Syncer struct {
	c       *cluster.Cluster
	limiter flowcontrol.RateLimiter
	// synced is by pod UID.
	synced map[string]syncs
}

type syncs struct {
	count int
	next  time.Time
}

// NewSyncer acts with the caller's rights.
func NewSyncer(c *cluster.Cluster) *Syncer {
	limiter := flowcontrol.NewTokenBucketRateLimiter(syncsPerSecond, syncsPerSecond)
	return &Syncer{c: c, limiter: limiter, synced: map[string]syncs{}}
}

// AwaitsSync says whether a row is waiting for its kubelet.
func AwaitsSync(r status.Row) bool {
	disk := r.Hops.Disk
	return disk.Behind() && !disk.Stuck && !disk.Accepted && !disk.Unsettled && !r.Terminating && !r.Env
}

// Sync annotates some of the pods that are waiting for their kubelet, and is to be called after each poll.
// It says how many it annotated for the first time.
func (s *Syncer) Sync(ctx context.Context, reports []status.Report) (first int, err error) {
	var patches errgroup.Group
	patches.SetLimit(parallelSyncs)
	batch := map[string]bool{}
	// Every pod gets its first sync before any gets another.
	for _, again := range []bool{false, true} {
		for _, one := range reports {
			for _, r := range one.Rows {
				before := s.synced[r.PodUID]
				if !AwaitsSync(r) || len(batch) >= syncBatch || batch[r.PodUID] || before.count >= mostSyncs ||
					before.count > 0 != again || time.Now().Before(before.next) {
					continue
				}
				batch[r.PodUID] = true
				patches.Go(func() error { return s.SyncPod(ctx, r.Namespace, r.Pod) })
			}
		}
	}
	if err := patches.Wait(); err != nil {
		return 0, err
	}
	for uid := range batch {
		before := s.synced[uid]
		s.synced[uid] = syncs{before.count + 1, time.Now().Add(syncAgain << before.count)}
		if before.count == 0 {
			first++
		}
	}
	return first, nil
}

// SyncPod annotates one pod, when the rate allows. One that has gone is no error.
func (s *Syncer) SyncPod(ctx context.Context, namespace, name string) error {
	if err := s.limiter.Wait(ctx); err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, SyncAnnotation,
		time.Now().UTC().Format(time.RFC3339Nano))
	_, err := s.c.Core.Pods(namespace).
		Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "mountsight"})
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("a sync needs the right to patch pods in namespace %s: %w", namespace, err)
	default:
		return fmt.Errorf("annotate pod %s in namespace %s: %w", name, namespace, err)
	}
}

// syncHint is what to tell someone who waits for the kubelet's timer.
func syncHint(r status.Row, name api.HopName) string {
	if name == api.HopDisk && AwaitsSync(r) && r.Hops.Disk.State == api.Pending {
		return "; --sync would deliver it now"
	}
	return ""
}
