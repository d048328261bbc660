# A cluster for the plugin. Each pod uses the ConfigMap of its own name, and only the node "one" has an agent.
anchors:
  - &time "2026-01-02T03:04:05Z"
  - &process {pid: 569, name: app}
  - &running {phase: Running, containerStatuses: [{name: app, state: {running: {startedAt: *time}}}]}
  - &ok {state: ok}
  - &pending {state: pending, reason: the kubelet has not synced yet, since: *time, waitedSeconds: 1.5}
  - &missed {state: failed, reason: app has not opened it, finding: ReloadMissed, since: *time, waitedSeconds: 1.5}
  - &config {namespace: shop, container: app, volume: config, resourceVersion: "7"}

nodes:
  items: [{metadata: {name: one}}, {metadata: {name: two}}]

configMaps:
  - {metadata: {namespace: shop, name: healthy, uid: healthy, resourceVersion: "7"}, data: {app.yaml: new}}
  - {metadata: {namespace: shop, name: deaf, uid: deaf, resourceVersion: "7"}, data: {app.yaml: new}}
  - {metadata: {namespace: shop, name: late, uid: late, resourceVersion: "7"}, data: {app.yaml: new}}
  - {metadata: {namespace: shop, name: unwatched, uid: unwatched, resourceVersion: "7"}, data: {app.yaml: new}}
  - {metadata: {namespace: shop, name: variables, uid: variables, resourceVersion: "7"}, data: {app.yaml: new}}
  - {metadata: {namespace: shop, name: accepted, uid: accepted, resourceVersion: "7"}, data: {app.yaml: new}}
  - {metadata: {namespace: shop, name: unused, uid: unused, resourceVersion: "7"}, data: {app.yaml: new}}

pods:
  - metadata: {namespace: mountsight, name: agent, labels: {app.kubernetes.io/name: mountsight}}
    spec: {nodeName: one, containers: [{name: agent, ports: [{name: api, containerPort: 9754}]}]}
    status: {phase: Running}
  - metadata: {namespace: shop, name: healthy, uid: pod-healthy}
    spec:
      nodeName: one
      containers: [{name: app, volumeMounts: [{name: config, mountPath: /config}]}]
      volumes: [{name: config, configMap: {name: healthy}}]
    status: *running
  - metadata: {namespace: shop, name: deaf, uid: pod-deaf}
    spec:
      nodeName: one
      containers: [{name: app, volumeMounts: [{name: config, mountPath: /config}]}]
      volumes: [{name: config, configMap: {name: deaf}}]
    status: *running
  - metadata: {namespace: shop, name: accepted, uid: pod-accepted}
    spec:
      nodeName: one
      containers: [{name: app, volumeMounts: [{name: config, mountPath: /config}]}]
      volumes: [{name: config, configMap: {name: accepted}}]
    status: *running
  - metadata: {namespace: shop, name: late, uid: pod-late}
    spec:
      nodeName: one
      containers: [{name: app, volumeMounts: [{name: config, mountPath: /config}]}]
      volumes: [{name: config, configMap: {name: late}}]
    status: *running
  - metadata: {namespace: shop, name: unwatched, uid: pod-unwatched}
    spec:
      nodeName: two
      containers: [{name: app, volumeMounts: [{name: config, mountPath: /config}]}]
      volumes: [{name: config, configMap: {name: unwatched}}]
    status: *running
  - metadata: {namespace: shop, name: variables, uid: pod-variables}
    spec:
      nodeName: one
      containers: [{name: app, envFrom: [{configMapRef: {name: variables}}]}]
    status: *running

agent:
  /api/v1/deliveries:
    node: one
    items:
      - {<<: *config, podUID: pod-healthy, object: configmap/healthy, uid: healthy, onChange: reloads,
         hops: {disk: *ok, container: *ok, read: *ok}}
      - {<<: *config, podUID: pod-late, object: configmap/late, uid: late, onChange: watches,
         hops: {disk: *pending, container: *pending, read: *pending}}
      - {<<: *config, podUID: pod-deaf, object: configmap/deaf, uid: deaf, onChange: broken,
         hops: {disk: *ok, container: *ok, read: *missed}}
      - {<<: *config, podUID: pod-accepted, object: configmap/accepted, uid: accepted, onChange: restart,
         hops: {disk: *ok, container: *ok, read: {<<: *missed, accepted: true}}}
  /api/v1/certificates:
    node: one
    items:
      - {podUID: pod-deaf, container: app, volume: config, object: configmap/deaf, key: tls.crt, link: leaf,
         subject: CN=web, issuer: CN=root, serial: 0A, invalid: KeyMismatch,
         diskNotAfter: *time, readNotAfter: *time, stale: true, state: failed, reason: app has not opened it}
  /api/v1/history:
    node: one
    items:
      - {pod: deaf, podUID: pod-deaf, volume: config, rollout: {startedAt: *time}}
  /api/v1/findings:
    node: one
    blind: [{what: reads, cause: AppArmor, message: BPF was refused, fix: allow it}]
    items:
      - {reason: ReloadMissed, cause: ReadOnce, severity: info, podUID: pod-accepted, accepted: true}
      - reason: ReloadMissed
        cause: Notified
        severity: warning
        since: *time
        message: Key app.yaml changed, and app has not opened the new file.
        remedy: Tell the application to reload.
        namespace: shop
        pod: deaf
        podUID: pod-deaf
        container: app
        volume: config
        key: app.yaml
        object: configmap/deaf
        path: /config/app.yaml
        process: *process
  /api/v1/volumes:
    node: one
    items:
      - {podUID: pod-deaf, volume: config, hops: {disk: *ok, container: *ok, read: *missed}}
