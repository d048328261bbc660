# OpenShift 4. No built-in SCC short of "privileged" admits the agent.
openshift:
  scc: true
podSecurityContext:
  # Up to 4.17, CRI-O's profile allows bpf() only with SYS_ADMIN. Later, you can remove this.
  seccompProfile:
    type: Unconfined
