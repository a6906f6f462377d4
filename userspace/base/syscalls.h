/*
 * The names and numbers of this architecture's syscalls. One that is newer than picket goes by its
 * number, as in "syscall_473".
 */
#pragma once

#include "base/macro.h"

enum pk_abi {
	PK_ABI_64, /* with x32, whose own numbers follow the others */
	PK_ABI_32,
};

struct pk_syscall {
	const char *name;
	enum pk_abi abi;
	uint16_t number;
};

/* Visits every number that the name has. Start with `call` NULL; NULL ends it. */
const struct pk_syscall *pk_syscall_next(const char *name, const struct pk_syscall *call);
/* Visits every syscall, in the same way. */
const struct pk_syscall *pk_syscall_after(const struct pk_syscall *call);
/* Visits those of the other architecture too, whose numbers mean nothing here. */
const struct pk_syscall *pk_syscall_anywhere_after(const struct pk_syscall *call);
/* NULL for a number that has no name. */
const char *pk_syscall_name(enum pk_abi abi, uint32_t number);
