/* What can be chosen about the hooks. */
#pragma once

#include <stdbool.h>

enum pk_syscall_hooks {
	PK_SYSCALL_HOOKS_AUTO, /* to the sensor, as wide */
	PK_SYSCALL_HOOKS_WIDE,
	PK_SYSCALL_HOOKS_NARROW, /* where the kernel and the policies allow */
};

/* How much of them to prove at a start. */
enum pk_proof_depth {
	PK_PROOF_QUICK,
	PK_PROOF_THOROUGH, /* with what takes the kernel more than a moment */
	PK_PROOF_LSM, /* and with each hook of that tier, where one stands for all at a start */
};

struct pk_hook_choice {
	bool base_tier; /* even if the kernel would run the LSM tier */
	enum pk_syscall_hooks syscalls;
};
