# Put this among the Application's manifests, beside rbac.yaml. The sync fails if the gate does.
apiVersion: batch/v1
kind: Job
metadata:
  name: mountsight-gate
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: BeforeHookCreation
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
