# What --sync needs besides rbac.yaml. Whoever may patch a pod may also change its image.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mountsight-gate-sync
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mountsight-gate-sync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mountsight-gate-sync
subjects:
  - kind: ServiceAccount
    name: mountsight-gate
