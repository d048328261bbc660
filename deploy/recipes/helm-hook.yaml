# Put this in your chart's templates/, beside rbac.yaml. The upgrade fails if the gate does.
apiVersion: batch/v1
kind: Job
metadata:
  name: mountsight-gate
  annotations:
    helm.sh/hook: post-upgrade
    # A failed Job stays until the next upgrade, so that its log can be read.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: mountsight-gate
      restartPolicy: Never
      containers:
        - name: gate
          image: REGISTRY/mountsight:dev
          command: [kubectl-mountsight, wait, --agent-namespace=mountsight, --timeout=4m]
          # Your workloads, or their objects.
          args: [deployment/web]
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
