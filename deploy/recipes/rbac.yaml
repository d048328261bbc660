# What a gate needs in the application's namespace. Also name the account in the
# mountsight chart's kubectlUsers, which lets it reach the agents.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mountsight-gate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mountsight-gate
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # Add resourceNames to keep it to the release's own objects.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mountsight-gate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mountsight-gate
subjects:
  - kind: ServiceAccount
    name: mountsight-gate
