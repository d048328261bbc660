# k0s. The kubelet's root is under --data-dir, unless --kubelet-root-dir moves it.
kubeletRoot: /var/lib/k0s/kubelet
