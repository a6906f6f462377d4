/* The syscalls that could be an escape or touch a file, and those that rules name. */
#include "sensor/guards.h"

#include "base/syscalls.h"
#include "sensor/internal.h"

#define ESCAPE .escape = PK_ESCAPE_ALWAYS
#define NAMESPACED .namespaced = true
#define OP(name) .operation = PK_OP_##name
#define AT(place) .at = true, .path = (place)
#define MODE(place) .sets_mode = true, .flags = (place)

/* A row's number in the kernel is one more than its index here. */
static const struct {
	struct pk_call_guard guard;
	const char *names[20];
} guards[] = {
	{{ESCAPE},
	 {"init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load", "keyctl",
	  "add_key", "request_key", "userfaultfd", "perf_event_open"}},
	{{ESCAPE, NAMESPACED, .path = 1}, {"chroot", "pivot_root", "umount", "umount2"}},
	{{ESCAPE, NAMESPACED, .path = 2}, {"mount"}},
	{{ESCAPE, NAMESPACED, AT(2)}, {"open_tree", "open_tree_attr", "fspick", "mount_setattr"}},
	{{ESCAPE, NAMESPACED, AT(4)}, {"move_mount"}},
	{{ESCAPE, NAMESPACED}, {"fsopen", "fsconfig", "fsmount", "setns", "fchroot"}},
	{{ESCAPE, OP(BPF)}, {"bpf"}},
	{{ESCAPE, OP(OPEN)}, {"open_by_handle_at"}},
	{{ESCAPE, OP(TRACE), .target = 1}, {"process_vm_readv", "process_vm_writev"}},
	{{ESCAPE, OP(TRACE), .target = 1, .pidfd = true}, {"pidfd_getfd"}},
	{{PK_ESCAPE_PTRACE, OP(TRACE), .flags = 1, .target = 2}, {"ptrace"}},
	{{PK_ESCAPE_UNSHARE, NAMESPACED, .flags = 1}, {"unshare"}},
	{{PK_ESCAPE_CLONE, NAMESPACED, .flags = 1}, {"clone"}},
	{{PK_ESCAPE_CLONE3, NAMESPACED, .flags = 1}, {"clone3"}},
	{{PK_ESCAPE_DEVICE, OP(CREATE), .path = 1, MODE(2)}, {"mknod"}},
	{{PK_ESCAPE_DEVICE, OP(CREATE), AT(2), MODE(3)}, {"mknodat"}},

	{{OP(SIGNAL), .target = 1, .flags = 2}, {"kill", "tkill", "rt_sigqueueinfo"}},
	{{OP(SIGNAL), .target = 1, .flags = 3}, {"tgkill", "rt_tgsigqueueinfo"}},
	{{OP(SIGNAL), .target = 1, .flags = 2, .pidfd = true}, {"pidfd_send_signal"}},

	{{OP(OPEN), .path = 1, .flags = 2}, {"open"}},
	{{OP(OPEN), .path = 1}, {"creat"}},
	{{OP(OPEN), AT(2), .flags = 3}, {"openat"}},
	{{OP(OPEN), AT(2), .flags = 3, .indirect = true}, {"openat2"}},
	{{OP(CREATE), .path = 1}, {"mkdir"}},
	{{OP(CREATE), AT(2)}, {"mkdirat"}},
	{{OP(CREATE), .path = 2}, {"symlink"}},
	{{OP(CREATE), AT(3)}, {"symlinkat"}},
	{{OP(REMOVE), .path = 1}, {"unlink", "rmdir"}},
	{{OP(REMOVE), AT(2)}, {"unlinkat"}},
	{{OP(RENAME), .path = 1, .second = 2}, {"rename"}},
	{{OP(RENAME), AT(2), .second = 4}, {"renameat", "renameat2"}},
	{{OP(LINK), .path = 1, .second = 2}, {"link"}},
	{{OP(LINK), AT(2), .second = 4}, {"linkat"}},
	{{OP(TRUNCATE), .path = 1}, {"truncate", "truncate64"}},
	{{OP(CONNECT)}, {"connect"}},
	{{OP(CONNECT), .second = 5}, {"sendto"}},
	{{OP(CONNECT), .second = 2, .indirect = true}, {"sendmsg", "sendmmsg"}},

	{{.path = 1, MODE(2)}, {"chmod"}},
	{{MODE(2)}, {"fchmod"}},
	{{AT(2), MODE(3)}, {"fchmodat", "fchmodat2"}},
};
_Static_assert(ARRAY_SIZE(guards) < PK_GUARDS, "too many guards");

static uint8_t *guard_of(struct pk_shared *shared, uint32_t abi, uint32_t number)
{
	return &shared->calls[number % PK_SYSCALLS].guard[abi % 2];
}

void pk_guards_install(struct pk_shared *shared)
{
	for (size_t i = 0; i < ARRAY_SIZE(guards); i++) {
		shared->guards[i + 1] = guards[i].guard;
		for (const char *const *name = guards[i].names; *name; name++) {
			const struct pk_syscall *call = NULL;

			while ((call = pk_syscall_next(*name, call))) {
				uint8_t *guard = guard_of(shared, call->abi, call->number);

				/* A worker may be changing the other bit. */
				__atomic_fetch_xor(
					guard, (PK_LOAD(*guard) ^ (i + 1)) & (PK_GUARD_NAMED - 1),
					__ATOMIC_SEQ_CST);
			}
		}
	}
}

static struct pk_named_call naming_of(const struct pk_policy *policy, const char *name)
{
	struct pk_named_call named = {};

	for (size_t i = 0; i < policy->call_count; i++)
		if (pk_glob_matches(policy->calls[i].pattern, name))
			named.outcomes |= policy->calls[i].outcomes;
	for (size_t i = 0; named.outcomes && i < policy->tripwire_count; i++)
		for (size_t j = 0; j < policy->tripwires[i].calls.count; j++)
			if (pk_glob_matches(policy->tripwires[i].calls.items[j], name))
				named.tripwires |= 1U << i;
	return named;
}

void pk_guards_set_named(struct pk_shared *shared, const struct pk_call_key *call, bool named)
{
	uint8_t *guard = guard_of(shared, call->abi, call->number);

	if (named)
		__atomic_fetch_or(guard, PK_GUARD_NAMED, __ATOMIC_SEQ_CST);
	else
		__atomic_fetch_and(guard, PK_GUARD_NAMED - 1, __ATOMIC_SEQ_CST);
}

int pk_guards_name(struct pk_sensor *sensor, uint32_t number, const struct pk_policy *policy,
		   struct pk_buf *calls)
{
	for (const struct pk_syscall *call = NULL; (call = pk_syscall_after(call));) {
		struct pk_call_key key = {PK_KEY_BITS(key), (uint16_t)number, call->number,
					  call->abi};
		struct pk_named_call named = naming_of(policy, call->name);
		int r;

		if (!named.outcomes)
			continue;
		r = bpf_map_update_elem(sensor->maps.named_calls, &key, &named, BPF_ANY);
		if (r < 0)
			return r;
		pk_buf_append(calls, &key, sizeof(key));
	}
	return calls->failed ? -ENOMEM : 0;
}
