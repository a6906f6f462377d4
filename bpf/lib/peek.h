/* Reading the kernel's objects through addresses whose type the verifier does not know. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/wire.h"
#include "vmlinux/kernel.h"

extern const volatile struct pk_settings settings;

typedef __u64 kernel_ptr;

/* Turns a pointer whose type the verifier tracks into a plain number, with no machine code. */
static __always_inline kernel_ptr address_of(const void *pointer)
{
	kernel_ptr address = (kernel_ptr)pointer;

	asm("%0 = le64 %0" : "+r"(address));
	return address;
}

/* A kfunc: see prog/globals.bpf.c. */
extern void *bpf_rdonly_cast(const void *object, __u32 type) __weak;

/*
 * The word at an address, or 0 if that faults. Where the kernel lets us pass the address off as a
 * list's head, which is nothing but one pointer, this is a plain load and not a call to a helper.
 */
static __always_inline __u64 word_at(const void *address)
{
	__u32 head = settings.list_head_type;
	__u64 word;

	if (head)
		return address_of(*(void **)bpf_rdonly_cast(address, head));
	bpf_probe_read_kernel(&word, sizeof(word), address);
	return word;
}

/* As BPF_CORE_READ(), for the paths that every call or packet takes. It reads a whole word. */
#define PEEK(object, field) ((typeof((object)->field))word_at(&(object)->field))

static __always_inline void *pointer_at(const void *array, __u64 index)
{
	return (void *)word_at((void **)array + index);
}

/* The size, with the NUL. Of an empty string, older kernels say that it has none. */
static __always_inline long read_user_string(void *room, __u32 size, const void *user_text)
{
	return bpf_probe_read_user_str(room, size, user_text) ?: 1;
}
