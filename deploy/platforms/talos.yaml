# Talos. Its Pod Security defaults need the label of deploy/namespace.yaml.
# Secure Boot images before 1.14 run with lockdown=confidentiality, where BPF cannot
# read the kernel. Build those with the kernel arguments -lockdown and
# lockdown=integrity, or set "tracer: none".

# The kubelet runs in a container, and can create only what it shares with the host.
stateDir: /run/mountsight
