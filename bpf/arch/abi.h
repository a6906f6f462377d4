/* What userspace must know of the architecture. The hooks' part is in machine.h. */
#pragma once

#include <linux/audit.h>

/* Each ABI as X(its AUDIT_ARCH_, what is added to its numbers, its bits). x32 has none of its own.
 */
#define PK_X32_SYSCALL_BIT 0x40000000
#define PK_AUDIT_ARCH_X32 (EM_X86_64 | __AUDIT_ARCH_LE)
#define PK_ABIS_OF_X86(X)                            \
	X(AUDIT_ARCH_X86_64, 0, 64)                  \
	X(PK_AUDIT_ARCH_X32, PK_X32_SYSCALL_BIT, 64) \
	X(AUDIT_ARCH_I386, 0, 32)
#define PK_ABIS_OF_ARM64(X) X(AUDIT_ARCH_AARCH64, 0, 64) X(AUDIT_ARCH_ARM, 0, 32)

/* Calls of x86-64 alone that Debian 12's libseccomp lacks, as X(name, number). */
#define PK_NEWER_CALLS_OF_X86(X) X(uretprobe, 335) X(uprobe, 336)

/* The same in i386 and in 32-bit Arm. */
#define PK_IOCTL_32 54

#if defined(__x86_64__)

#define PK_OWN_ABIS PK_ABIS_OF_X86
#define PK_OTHER_ABIS PK_ABIS_OF_ARM64
#define PK_OWN_NEWER_CALLS PK_NEWER_CALLS_OF_X86
#define PK_OTHER_NEWER_CALLS(X)

#define PK_AUDIT_ARCH_32 AUDIT_ARCH_I386
/* A second number under which seccomp sees the ioctl() of a 64-bit task. */
#define PK_IOCTL_ALIAS (PK_X32_SYSCALL_BIT | 514)

#define PK_HAS_NARROW_HOOKS true

#elif defined(__aarch64__)

#define PK_OWN_ABIS PK_ABIS_OF_ARM64
#define PK_OTHER_ABIS PK_ABIS_OF_X86
#define PK_OWN_NEWER_CALLS(X)
#define PK_OTHER_NEWER_CALLS PK_NEWER_CALLS_OF_X86

#define PK_AUDIT_ARCH_32 AUDIT_ARCH_ARM
#define PK_IOCTL_ALIAS SYS_ioctl

#define PK_HAS_NARROW_HOOKS false

#else
#error "picket runs on x86-64 and arm64"
#endif

/* The kernel's functions that the narrow hooks need, as x86-64 names them. */
#define PK_NATIVE_CALLS_PREFIX "__x64_sys_"
/* A dispatcher, and a function that the kernel has only if it has such callers. */
#define PK_DISPATCHER_32 "ia32_sys_call", "__ia32_sys_write"
#define PK_DISPATCHER_X32 "x32_sys_call", "__x64_compat_sys_execve"
/* A call with no arguments is one function under three names, of which BTF keeps any. */
#define PK_FUNCTIONS_OF_BARE(call) "__x64_sys_" call, "__ia32_sys_" call, "__do_sys_" call
