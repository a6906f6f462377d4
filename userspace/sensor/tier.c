/* The LSM tier: which of its hooks to load, and whether the kernel will have them. */
#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "policy/policy.h"
#include "sensor/internal.h"
#include "sensor/kernel.h"

const char *const pk_tier_names[PK_TIER_LSM + 1] = {[PK_TIER_BASE] = "base", [PK_TIER_LSM] = "lsm"};

static const struct {
	enum pk_lsm_part part;
	pk_program_ref programs[10];
} parts[] = {
	{PK_LSM_SELF, {PK_PROGRAM(lsm_signal), PK_PROGRAM(lsm_trace)}},
	{PK_LSM_OPENS, {PK_PROGRAM(lsm_open), PK_PROGRAM(lsm_connect), PK_PROGRAM(lsm_send)}},
	{PK_LSM_NAMES,
	 {PK_PROGRAM(lsm_mknod), PK_PROGRAM(lsm_mkdir), PK_PROGRAM(lsm_symlink),
	  PK_PROGRAM(lsm_unlink), PK_PROGRAM(lsm_rmdir), PK_PROGRAM(lsm_truncate),
	  PK_PROGRAM(lsm_link), PK_PROGRAM(lsm_rename)}},
	{PK_LSM_EXECS, {PK_PROGRAM(lsm_exec)}},
	{PK_LSM_CALLS,
	 {PK_PROGRAM(lsm_capable), PK_PROGRAM(lsm_userns_create),
	  PK_PROGRAM(lsm_ptrace_access_check), PK_PROGRAM(lsm_ptrace_traceme), PK_PROGRAM(lsm_bpf),
	  PK_PROGRAM(lsm_perf_event_open), PK_PROGRAM(lsm_key_alloc),
	  PK_PROGRAM(lsm_key_permission), PK_PROGRAM(lsm_map)}},
};

/* Each hook costs its time in the verifier, at every start. */
static uint16_t parts_needed(const struct pk_policy *policy)
{
	uint16_t needed = PK_LSM_SELF;

	if (!policy)
		return PK_LSM_SELF | PK_LSM_OPENS | PK_LSM_NAMES | PK_LSM_EXECS | PK_LSM_CALLS;
	if (policy->observe)
		return needed;
	if (policy->files.forbids)
		needed |= PK_LSM_OPENS | PK_LSM_NAMES;
	if (policy->files.wanted.any)
		needed |= PK_LSM_NAMES;
	if (policy->binds_exec)
		needed |= PK_LSM_EXECS;
	for (size_t i = 0; i < policy->tool_count; i++)
		if (policy->tools[i].binds_exec)
			needed |= PK_LSM_EXECS;
	for (size_t i = 0; i < policy->tripwire_count; i++) {
		const struct pk_tripwire *wire = &policy->tripwires[i];

		if (wire->kind == PK_EVENT_SYSCALL)
			needed |= PK_LSM_CALLS;
		if (wire->kind == PK_EVENT_FILE && !(wire->flags_set & (PK_F_CANARY | PK_F_DENIED)))
			needed |= PK_LSM_OPENS;
	}
	return needed;
}

void pk_tier_fall_back(struct pk_sensor *sensor, const char *format, ...)
{
	va_list args;

	sensor->tier = PK_TIER_BASE;
	va_start(args, format);
	vsnprintf(sensor->tier_reason, sizeof(sensor->tier_reason), format, args);
	va_end(args);
}

void pk_tier_choose(struct pk_sensor *sensor)
{
	sensor->tier = PK_TIER_LSM;
	pk_text_copy(sensor->tier_reason, sizeof(sensor->tier_reason), "the kernel runs LSM hooks");
	if (sensor->config.hooks.base_tier)
		pk_tier_fall_back(sensor, "it was asked for");
	else if (pk_kernel_forbids(BPF_PROG_TYPE_LSM, BPF_LSM_MAC))
		pk_tier_fall_back(sensor,
				  "the kernel refuses LSM programs, such as the hook lsm_signal");
}

/* The first of these parts' programs that the kernel has no place for, or NULL. */
static const char *find_unsupported(const struct pk_sensor *sensor, const struct btf *kernel,
				    uint16_t needed)
{
	char function[64];

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		for (const pk_program_ref *ref = parts[i].programs; *ref && needed & parts[i].part;
		     ref++) {
			const char *section = bpf_program__section_name(pk_program(sensor, *ref));

			snprintf(function, sizeof(function), "bpf_lsm_%s",
				 strchr(section, '/') + 1);
			if (btf__find_by_name_kind(kernel, function, BTF_KIND_FUNC) < 0)
				return bpf_program__name(pk_program(sensor, *ref));
		}
	}
	return NULL;
}

uint16_t pk_tier_select(struct pk_sensor *sensor, const struct btf *kernel)
{
	uint16_t needed =
		sensor->tier == PK_TIER_LSM ? parts_needed(sensor->config.only_policy) : 0;
	const char *unsupported = find_unsupported(sensor, kernel, needed);

	if (unsupported) {
		pk_tier_fall_back(sensor, "the kernel was built without a place for the hook %s",
				  unsupported);
		needed = 0;
	} else if (needed && pk_kernel_lacks_trampolines(kernel)) {
		pk_tier_fall_back(sensor,
				  "the kernel cannot attach LSM programs on this processor");
		needed = 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		for (const pk_program_ref *ref = parts[i].programs; *ref; ref++)
			bpf_program__set_autoload(pk_program(sensor, *ref), needed & parts[i].part);
	return needed;
}

int pk_tier_attach(struct pk_sensor *sensor)
{
	if (sensor->tier != PK_TIER_LSM)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		for (const pk_program_ref *ref = parts[i].programs; *ref; ref++) {
			struct bpf_program *program = pk_program(sensor, *ref);
			int r = bpf_program__autoload(program) ? pk_hooks_attach_one(sensor, *ref)
							       : 0;

			if (r < 0) {
				pk_tier_fall_back(sensor, "cannot attach the hook %s: %s",
						  bpf_program__name(program), strerror(-r));
				return -EAGAIN;
			}
		}
	}

	kill(getpid(), 0);
	if (PK_LOAD(sensor->shared->lsm_proof) == sensor->generation)
		return 0;
	pk_tier_fall_back(sensor, "the hook %s does not run: add bpf to the kernel's lsm= option",
			  bpf_program__name(sensor->bpf->progs.lsm_signal));
	return -EAGAIN;
}

enum pk_tier pk_sensor_tier(const struct pk_sensor *sensor, const char **reason)
{
	if (reason)
		*reason = sensor->tier_reason;
	return sensor->tier;
}
