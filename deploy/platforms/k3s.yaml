# k3s and RKE2. The kubelet's root is not under --data-dir.
kubeletRoot: /var/lib/kubelet
