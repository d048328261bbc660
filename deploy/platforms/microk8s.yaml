# MicroK8s. /var/lib/kubelet is at most a link to this.
kubeletRoot: /var/snap/microk8s/common/var/lib/kubelet
