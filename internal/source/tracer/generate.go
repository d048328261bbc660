package tracer

//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -tags linux -target amd64,arm64 -type header -type op -type target -type class -type file_state bpf ../../../bpf/tracer.c -- -Wall -Werror -mcpu=v2
