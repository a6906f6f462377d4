/* What every part of the hooks uses: the global data, and ways to declare maps and functions. */
#pragma once

#include <linux/bpf.h>
#include <linux/errno.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "bpf/arch/machine.h"
#include "bpf/lib/peek.h"
#include "bpf/wire_record.h"

#define SECOND 1000000000ULL

#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))

/*
 * The verifier checks a global function once, on its own, and not at each call: that keeps loading
 * quick. In return it assumes nothing about the arguments. Each pointer must be tested for NULL,
 * a kernel object has to travel as a number, and on Linux 6.1 an argument cannot be a map's key.
 *
 * These functions and the maps are defined in headers, and are weak so that the linker keeps one.
 */
#define __global __weak __attribute__((noinline))

/* Bounds an index in a way that the compiler cannot drop and the verifier can follow. */
#define WITHIN(index, power_of_two)                \
	({                                         \
		__u64 index_ = (index);            \
		asm volatile("" : "+r"(index_));   \
		index_ &(__u64)((power_of_two)-1); \
	})
#define AT_MOST(value, bound)                                                             \
	({                                                                                \
		__u64 value_ = (value);                                                   \
		asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value_) : "i"(bound)); \
		value_;                                                                   \
	})

#define CONTAINER_OF(pointer, type, member) \
	((type *)((char *)(pointer)-bpf_core_field_offset(type, member)))

#define PK_MAP(name, kind, key_type, value_type, entries, flags) \
	struct {                                                 \
		__uint(type, BPF_MAP_TYPE_##kind);               \
		__uint(max_entries, entries);                    \
		__uint(map_flags, flags);                        \
		__type(key, key_type);                           \
		__type(value, value_type);                       \
	} name __weak SEC(".maps")

/* For max_entries: userspace sets it, from PK_MAPS in sensor/internal.h. */
#define SIZED_AT_LOAD 1

extern struct pk_shared shared;

static __always_inline bool in_force(void)
{
	return shared.generation == settings.generation;
}

/* Whether a connection may have to be judged again, or charged by its names. */
static __always_inline bool keeps_connections(void)
{
	return settings.reloads || settings.sequences || settings.budgets;
}

/* Whether it matters which of its allowed peers a socket sends each datagram to. */
static __always_inline bool follows_datagrams(void)
{
	return settings.sequences || settings.server_names || settings.budgets;
}

static __always_inline __u32 current_pid(void)
{
	return (__u32)(bpf_get_current_pid_tgid() >> 32);
}

static __always_inline struct file *current_file(__u32 fd)
{
	struct fdtable *table = bpf_get_current_task_btf()->files->fdt;

	return fd < table->max_fds ? pointer_at(table->fd, fd) : NULL;
}

static __always_inline struct sock *socket_of(struct file *file)
{
	return PEEK((struct socket *)PEEK(file, private_data), sk);
}
