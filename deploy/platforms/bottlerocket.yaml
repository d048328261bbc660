# Bottlerocket. Its policy makes spc_t an alias of control_t, which it does not count
# among the trusted types (packages/selinux-policy/subject.cil in its core kit).
podSecurityContext:
  seLinuxOptions:
    user: system_u
    role: system_r
    type: super_t
    level: s0
