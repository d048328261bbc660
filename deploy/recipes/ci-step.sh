#!/bin/sh
# Run this after "kubectl apply", with the same -f or -k, and -n. A rollback is gated alike:
#   ci-step.sh -n shop -f release/
#   helm rollback shop -n shop && helm get manifest shop -n shop | ci-step.sh -n shop -f -
# It leaves the full answer in mountsight.json, and exits as the gate does.
status=0
kubectl mountsight wait --agent-namespace=mountsight --grace=2m --timeout=5m -o json "$@" >mountsight.json || status=$?
case $status in
0) echo 'The release has reached every process.' ;;
1) echo 'The release has stopped on its way: see mountsight.json.' >&2 ;;
3) echo 'mountsight cannot tell whether the release has arrived: see mountsight.json.' >&2 ;;
esac
exit $status
