# Put this in your chart's templates/, beside rbac.yaml. An upgrade or a rollback fails if the gate does.
apiVersion: batch/v1
kind: Job
metadata:
  name: mountsight-gate
  annotations:
    helm.sh/hook: post-upgrade,post-rollback
    # A failed Job stays until the next upgrade or rollback, so that its log can be read.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  # Past the gate's own timeout, so that the log has its diagnosis.
  activeDeadlineSeconds: 285
  template:
    spec:
      serviceAccountName: mountsight-gate
      restartPolicy: Never
      containers:
        - name: gate
          image: REGISTRY/mountsight:dev
          # The kubelet can take 90 s, and a process then has 2 minutes: both fit in the timeout.
          command: [kubectl-mountsight, wait, --agent-namespace=mountsight, --grace=2m, --timeout=4m]
          # Your workloads, or their objects. With rbac-sync.yaml, add --sync.
          args: [deployment/web]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
