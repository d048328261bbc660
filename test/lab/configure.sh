# shellcheck shell=bash
# Part of minicluster: writes the files of a new node into $LAB.

configure() {
  local v=${1:-$DEFAULT_VERSION}
  [[ -x $TOOLS/kubernetes-$v/bin/kubelet ]] || die "run: minicluster install $v"
  [[ -z $(ls -A "$LAB" 2>/dev/null) ]] || die "$LAB is not empty"
  mkdir -p "$LAB" && chmod 700 "$LAB"
  echo "$v" >"$LAB/version"
  ln -s "$TOOLS/kubernetes-$v/bin" "$LAB/bin"
  mkdir -p "$LAB"/{log,cni,images,sysctl,stopped,var/lib/static-pods,var/log} "$LAB${LAB_ROOT_TARGET:-$ROOT}"
  [[ -z ${LAB_ROOT_TARGET:-} ]] || ln -s "$LAB_ROOT_TARGET" "$LAB$ROOT"
  configure_control_plane
  configure_kubelet
  configure_runtime
}

configure_control_plane() {
  local server=127.0.0.1
  if [[ -n $JOIN ]]; then
    server=$FIRST_IP
    cp "$JOIN"/{crt,key} "$LAB"
  else
    # One self-signed pair is the CA, the serving and admin certificate, and the token key.
    openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /O=system:masters/CN=admin \
      -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:$API_IP" -keyout "$LAB/key" -out "$LAB/crt" 2>/dev/null
  fi
  cat >"$KUBECONFIG" <<END
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
clusters: [{name: lab, cluster: {server: "https://$server", certificate-authority: crt}}]
users: [{name: admin, user: {client-certificate: crt, client-key: key}}]
END
  echo "${LAB_APISERVER_ARGS:-}" >"$LAB/apiserver.args"
  echo "${LAB_CONTROLLERS:-*}" >"$LAB/controllers"
  cat >"$LAB/audit.yaml" <<END
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, userGroups: ["system:serviceaccounts"]}]
END
}

configure_kubelet() {
  echo "--v=2 --config $LAB/kubelet.yaml --kubeconfig $KUBECONFIG --node-ip $NODE_IP --root-dir $ROOT" \
    "--container-runtime-endpoint unix:///run/containerd/containerd.sock ${LAB_KUBELET_ARGS:-}" >"$LAB/kubelet.args"
  if [[ -n ${LAB_SMALL_DISK:-} ]]; then
    truncate -s 320M "$LAB/disk" # about the least that mkfs.xfs accepts
    mkfs.xfs -q "$LAB/disk"
  fi
  cat >"$LAB/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: $LAB/crt}}
cgroupDriver: ${LAB_CGROUP_DRIVER:-cgroupfs}
clusterDNS: [10.96.0.10] # nothing answers there; it only silences a warning
evictionHard: {memory.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%, imagefs.available: 0%}
imageGCHighThresholdPercent: 100
failSwapOn: false
makeIPTablesUtilChains: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
resolvConf: ""
staticPodPath: /var/lib/static-pods
syncFrequency: ${LAB_SYNC:-1m}
volumePluginDir: $ROOT/flexvolume
END
}

configure_runtime() {
  local systemd=false plugin='"type":"host-local"' # an address allocator alone gives a pod an IP but no interface
  [[ ${LAB_CGROUP_DRIVER:-} != systemd ]] || systemd=true
  [[ -z ${LAB_POD_NETWORK:-} ]] || plugin='"type":"ptp"'
  cat >"$LAB/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:lab"
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$LAB/cni"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "${LAB_RUNTIME:-runc}", SystemdCgroup = $systemd}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.other]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "${LAB_OTHER_RUNTIME:-runc}", SystemdCgroup = $systemd}
END
  # Profiles belong to the kernel, so only a guest may load one.
  $systemd || sed -i '/^restrict_oom/a disable_apparmor = true' "$LAB/containerd.toml"
  cat >"$LAB/cni/lab.conf" <<END
{"cniVersion":"0.4.0","name":"lab",$plugin,"ipam":{"type":"host-local","subnet":"$PODS","routes":[{"dst":"0.0.0.0/0"}]}}
END
}
