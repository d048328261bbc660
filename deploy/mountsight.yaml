# Code generated from deploy/helm/mountsight by make generate. DO NOT EDIT.
# The image is the default name of "make image". See docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: mountsight
  labels:
    # Pod Security allows hostPID and hostPath at no other level.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: mountsight/templates/priorityclass.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: mountsight
  labels:
    app.kubernetes.io/name: mountsight
    app.kubernetes.io/instance: "mountsight"
description: Keeps mountsight's agents on a node that is under pressure.
value: 1000000
preemptionPolicy: Never

---
# Source: mountsight/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mountsight
  namespace: "mountsight"
  labels:
    app.kubernetes.io/instance: mountsight
    app.kubernetes.io/name: mountsight
---
# Source: mountsight/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mountsight
  labels:
    app.kubernetes.io/name: mountsight
    app.kubernetes.io/instance: "mountsight"
rules:
  # An agent asks only for its node's pods, their namespaces, the objects that they
  # use, and the metadata of ConfigMaps there. RBAC has no way to say so.
  - apiGroups: [""]
    resources: [pods, namespaces, configmaps]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  # The kubelet's FailedMount text is evidence for a stale volume.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
# Source: mountsight/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mountsight
  labels:
    app.kubernetes.io/name: mountsight
    app.kubernetes.io/instance: "mountsight"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mountsight
subjects:
  - kind: ServiceAccount
    name: mountsight
    namespace: "mountsight"

---
# Source: mountsight/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: mountsight
  namespace: "mountsight"
  labels:
    app.kubernetes.io/instance: mountsight
    app.kubernetes.io/name: mountsight
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: mountsight
      app.kubernetes.io/instance: "mountsight"
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: mountsight
        app.kubernetes.io/name: mountsight
      annotations:
        container.apparmor.security.beta.kubernetes.io/mountsight: unconfined
    spec:
      serviceAccountName: mountsight
      enableServiceLinks: false
      # The agent looks at other pods' processes.
      hostPID: true
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: mountsight
      tolerations:
      - operator: Exists
      securityContext:
        runAsUser: 0
        seLinuxOptions:
          type: spc_t
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: mountsight
          image: "localhost/mountsight:dev"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - "--kubelet.root=/var/lib/kubelet"
            - --path.etc=/host/etc
            - --path.logs=/host/var/log/pods
            - --state.dir=/state
            - "--state.name=mountsight.mountsight"
            - --web.listen-address=:9753
            - --api.listen-address=127.0.0.1:9754
            - --tracer=auto
            - --grace.orphan=2m
            - --grace.plugin=3m
            - --grace.rearm=10s
            - --grace.reload=5m
            - --grace.sync=3m
            - --log.format=text
            - --log.level=info
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9753
            # On 127.0.0.1 only. The name tells the kubectl plugin where to forward.
            - name: api
              containerPort: 9754
          livenessProbe:
            failureThreshold: 6
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                # Load the tracer and make its maps.
                - BPF
                # Attach it, and let it read kernel structures.
                - PERFMON
                # Read other processes' watches, open files and mounted views in /proc.
                - SYS_PTRACE
                # Read volume files and /proc/PID/fd of other users.
                - DAC_READ_SEARCH
          volumeMounts:
            # The same path as on the node, because the tracer sees the kubelet's paths.
            # Propagation brings in the tmpfs of each later Secret volume.
            - name: kubelet
              mountPath: "/var/lib/kubelet"
              mountPropagation: HostToContainer
              readOnly: true
            # The whole directory: the kubelet replaces projects and projid by rename.
            - name: etc
              mountPath: /host/etc
              readOnly: true
            # File names in pods/ and containers/ give pod and container names.
            - name: logs
              mountPath: /host/var/log
              readOnly: true
            - name: state
              mountPath: /state
      volumes:
        - name: kubelet
          hostPath: {path: "/var/lib/kubelet", type: Directory}
        - name: etc
          hostPath: {path: /etc, type: Directory}
        - name: logs
          hostPath: {path: /var/log, type: Directory}
        - name: state
          hostPath: {path: "/var/lib/mountsight", type: DirectoryOrCreate}

---
# Source: mountsight/templates/keeper.yaml
# Holds each agent's BPF programs while the agent is replaced, so that no event is missed.
# They end with the last of the two, so an uninstall leaves nothing in the kernel.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: mountsight-keeper
  namespace: "mountsight"
  labels:
    app.kubernetes.io/instance: mountsight
    app.kubernetes.io/name: mountsight-keeper
spec:
  selector:
    matchLabels:
      app.kubernetes.io/instance: mountsight
      app.kubernetes.io/name: mountsight-keeper
  # A new keeper takes the programs from the old one, which must outlive its start.
  minReadySeconds: 5
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 100%
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: mountsight
        app.kubernetes.io/name: mountsight-keeper
      annotations:
        container.apparmor.security.beta.kubernetes.io/mountsight: unconfined
    spec:
      serviceAccountName: mountsight
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      priorityClassName: mountsight
      tolerations:
      - operator: Exists
      securityContext:
        runAsUser: 0
        seLinuxOptions:
          type: spc_t
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: mountsight
          image: "localhost/mountsight:dev"
          imagePullPolicy: IfNotPresent
          command: [mountsight-keeper, "/state/mountsight.mountsight"]
          resources:
            limits:
              memory: 32Mi
            requests:
              cpu: 1m
              memory: 8Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            privileged: false
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: state
              mountPath: /state
      volumes:
        - name: state
          hostPath: {path: "/var/lib/mountsight", type: DirectoryOrCreate}
