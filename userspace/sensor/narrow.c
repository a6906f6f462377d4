/*
 * Narrow hooks in place of sys_exit. They are used only where they would see all that it sees, and
 * any doubt, before or after they are attached, brings it back.
 */
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/syscalls.h"
#include "base/text.h"
#include "bpf/arch/abi.h"
#include "sensor/guards.h"
#include "sensor/internal.h"
#include "sensor/kernel.h"

#define LAST_CALL_OF_LINUX_6_1 450
#define FUNCTION_MAX 64
#define LOOP_PATIENCE (10 * PK_SEC)

static const pk_program_ref handlers[PK_NARROW_HANDLERS] = {PK_PROGRAM(narrow_call),
							    PK_PROGRAM(narrow_call_too)};

/* Those with a hook of their own. Without `only_with`, the kernel has no such callers. */
static const struct {
	pk_program_ref program;
	const char *function;
	const char *only_with;
} singles[] = {
	{PK_PROGRAM(narrow_ia32), PK_DISPATCHER_32},
	{PK_PROGRAM(narrow_x32), PK_DISPATCHER_X32},
	{PK_PROGRAM(narrow_seccomp), "__secure_computing", NULL},
	{PK_PROGRAM(narrow_newborn), "schedule_tail", NULL},
	{PK_PROGRAM(narrow_switch), NULL, NULL},
};

/* No handler looks at these, but a task can offend within one, and must not return from it. */
static const char *const fatal_calls[] = {"execve", "execveat", "io_submit", "io_uring_enter"};

/* Calls whose function is not, or not always, named after them. */
static const struct {
	const char *call;
	const char *functions[3];
} irregular[] = {
	{"sendfile", {PK_NATIVE_CALLS_PREFIX "sendfile64"}},
	{"umount2", {PK_NATIVE_CALLS_PREFIX "umount"}},
	{"fork", {PK_FUNCTIONS_OF_BARE("fork")}},
	{"vfork", {PK_FUNCTIONS_OF_BARE("vfork")}},
};

int pk_narrow_give_up(struct pk_sensor *sensor, const char *format, ...)
{
	struct pk_narrow *narrow = &sensor->narrow;
	va_list args;

	/* sys_exit is in place before it takes over, so that no call is missed. */
	if (narrow->attached) {
		int r = pk_hooks_attach_wide(sensor);

		if (r < 0) {
			pk_log("warning: cannot change to the wide hook: %s", strerror(-r));
			return r;
		}
		PK_STORE(sensor->shared->narrow, false);
		pk_hooks_drop(sensor, PK_LINKS_NARROW);
	}
	va_start(args, format);
	vsnprintf(narrow->why_not, sizeof(narrow->why_not), format, args);
	va_end(args);
	if (__atomic_exchange_n(&narrow->attached, false, __ATOMIC_SEQ_CST))
		pk_log("hooking every syscall from now on, because %s", narrow->why_not);
	return 0;
}

const char *pk_sensor_why_wide(const struct pk_sensor *sensor)
{
	return *sensor->narrow.why_not ? sensor->narrow.why_not : NULL;
}

static int find_function(const struct btf *btf, const char *name)
{
	return btf__find_by_name_kind(btf, name, BTF_KIND_FUNC);
}

static int function_of(const struct btf *btf, const char *call)
{
	char name[FUNCTION_MAX];
	int id = -ENOENT;

	for (size_t i = 0; i < ARRAY_SIZE(irregular); i++) {
		if (!pk_streq(irregular[i].call, call))
			continue;
		for (size_t j = 0; j < 3 && irregular[i].functions[j] && id < 0; j++)
			id = find_function(btf, irregular[i].functions[j]);
		return id;
	}
	snprintf(name, sizeof(name), PK_NATIVE_CALLS_PREFIX "%s", call);
	return find_function(btf, name);
}

/* `prototypes` says which each handler has been given so far. */
static int choose_handler(struct pk_sensor *sensor, const struct btf *btf, int function,
			  uint32_t prototypes[PK_NARROW_HANDLERS])
{
	const struct btf_type *type = btf__type_by_id(btf, (uint32_t)function);

	for (int i = 0; i < PK_NARROW_HANDLERS; i++) {
		if (!prototypes[i] &&
		    bpf_program__set_attach_target(pk_program(sensor, handlers[i]), 0,
						   btf__name_by_offset(btf, type->name_off)) == 0)
			prototypes[i] = type->type;
		if (prototypes[i] == type->type)
			return i;
	}
	return -ENOSPC;
}

static bool is_needed(const struct pk_shared *tables, const struct pk_syscall *call)
{
	if (call->abi != PK_ABI_64 || call->number >= PK_NATIVE_CALLS)
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(fatal_calls); i++)
		if (pk_streq(fatal_calls[i], call->name))
			return true;
	return tables->calls[call->number].by_abi[PK_ABI_64] ||
	       tables->calls[call->number].guard[PK_ABI_64];
}

/* Returns the name of what cannot be hooked, or NULL. */
static const char *plan(struct pk_sensor *sensor, const struct btf *btf)
{
	uint32_t prototypes[PK_NARROW_HANDLERS] = {};
	bool wanted[ARRAY_SIZE(singles)];
	struct pk_shared tables = {};

	pk_calls_install(&tables);
	pk_guards_install(&tables);
	for (const struct pk_syscall *call = NULL; (call = pk_syscall_after(call));) {
		int function, handler;

		if (!is_needed(&tables, call) || sensor->narrow.calls[call->number].function)
			continue;
		function = function_of(btf, call->name);
		if (function < 0 && call->number > LAST_CALL_OF_LINUX_6_1)
			continue;
		handler =
			function < 0 ? function : choose_handler(sensor, btf, function, prototypes);
		if (handler < 0)
			return call->name;
		sensor->narrow.calls[call->number] = (struct pk_narrow_call){function, handler};
	}

	for (size_t i = 0; i < ARRAY_SIZE(singles); i++) {
		wanted[i] = !singles[i].function || find_function(btf, singles[i].function) > 0;
		if (!wanted[i] &&
		    (!singles[i].only_with || find_function(btf, singles[i].only_with) > 0))
			return singles[i].function;
	}
	for (size_t i = 0; i < ARRAY_SIZE(singles); i++)
		bpf_program__set_autoload(pk_program(sensor, singles[i].program), wanted[i]);
	for (size_t i = 0; i < PK_NARROW_HANDLERS; i++)
		bpf_program__set_autoload(pk_program(sensor, handlers[i]), prototypes[i]);
	return NULL;
}

/* The kernel skips a program that another task was preempted in, on the same CPU. */
static void check_preemption(struct pk_sensor *sensor)
{
	if (pk_kernel_preempts(&sensor->narrow.preemption))
		pk_narrow_give_up(
			sensor, "the kernel may preempt a narrow hook (debugfs does not deny it)");
}

void pk_narrow_select(struct pk_sensor *sensor, const struct btf *btf)
{
	const char *missing;

	if (pk_sensor_why_wide(sensor))
		return;
	if (sensor->config.hooks.syscalls == PK_SYSCALL_HOOKS_WIDE)
		pk_narrow_give_up(sensor, "that was asked for");
	else if (!PK_HAS_NARROW_HOOKS)
		pk_narrow_give_up(sensor, "picket has no narrow hooks for this architecture");
	else if (sensor->config.hooks.syscalls == PK_SYSCALL_HOOKS_AUTO)
		pk_narrow_give_up(sensor, "narrow hooks are slow to attach, and these come and go");
	else if (pk_kernel_forbids(BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT))
		pk_narrow_give_up(sensor, "the kernel refuses fexit programs");
	else if (pk_kernel_may_inline_across_files())
		pk_narrow_give_up(sensor, "a kernel built by Clang may have inlined the calls");
	else
		check_preemption(sensor);
	if (pk_sensor_why_wide(sensor))
		return;

	missing = plan(sensor, btf);
	if (missing)
		pk_narrow_give_up(sensor, "the kernel offers no hook for %s", missing);
}

static int attach_single(struct pk_sensor *sensor, struct bpf_program *program)
{
	return pk_hooks_keep(sensor, PK_LINKS_NARROW, bpf_program__name(program),
			     bpf_raw_tracepoint_open(NULL, bpf_program__fd(program)));
}

/* It costs each call of a filtered task, so it waits until some policy wants it. */
static int hook_seccomp(struct pk_sensor *sensor)
{
	struct pk_narrow *narrow = &sensor->narrow;
	int r;

	if (narrow->seccomp_hooked || !__atomic_load_n(&narrow->seccomp_wanted, __ATOMIC_SEQ_CST))
		return 0;
	r = attach_single(sensor, sensor->bpf->progs.narrow_seccomp);
	PK_STORE(narrow->seccomp_hooked, r == 0);
	return r;
}

static int check_wanted(struct pk_sensor *sensor)
{
	const char *call = __atomic_load_n(&sensor->narrow.wanted, __ATOMIC_SEQ_CST);
	int r;

	if (pk_sensor_why_wide(sensor))
		return 0;
	if (call)
		return pk_narrow_give_up(sensor, "a rule names the syscall %s", call);
	r = sensor->narrow.attached ? hook_seccomp(sensor) : 0;
	return r < 0 ? pk_narrow_give_up(sensor, "cannot hook seccomp: %s", strerror(-r)) : 0;
}

/*
 * Waits for the wide hook, or for `enough`. The links are the loop's to change, so that it never
 * waits for a worker.
 */
static int await_loop(struct pk_sensor *sensor, const bool *enough)
{
	struct pk_narrow *narrow = &sensor->narrow;
	uint64_t deadline = pk_clock_now() + LOOP_PATIENCE;

	while (__atomic_load_n(&narrow->attached, __ATOMIC_SEQ_CST) && !PK_LOAD(*enough)) {
		if (pthread_equal(narrow->loop, pthread_self()))
			return check_wanted(sensor);
		if (pk_clock_now() > deadline)
			return -ETIMEDOUT;
		usleep(10000);
	}
	return 0;
}

int pk_narrow_require(struct pk_sensor *sensor, const struct pk_call_key *call)
{
	struct pk_narrow *narrow = &sensor->narrow;

	if (call->abi != PK_ABI_64 || call->number >= PK_NATIVE_CALLS ||
	    narrow->calls[call->number].function)
		return 0;
	__atomic_compare_exchange_n(&narrow->wanted, &(const char *){NULL},
				    pk_syscall_name(PK_ABI_64, call->number), false,
				    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	return await_loop(sensor, &(bool){false});
}

int pk_narrow_require_seccomp(struct pk_sensor *sensor)
{
	__atomic_store_n(&sensor->narrow.seccomp_wanted, true, __ATOMIC_SEQ_CST);
	return await_loop(sensor, &sensor->narrow.seccomp_hooked);
}

/* A map for the stubs to jump through. The kernel empties it once nobody holds it. */
static int make_jump_table(struct pk_sensor *sensor, struct bpf_program *handler)
{
	int program = bpf_program__fd(handler);
	__autoclose int table = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "picket_narrow",
					       sizeof(int), sizeof(int), 1, NULL);
	int r = table < 0 ? table : bpf_map_update_elem(table, &(int){0}, &program, BPF_ANY);

	r = r
		    ?: pk_hooks_keep(sensor, PK_LINKS_NARROW, bpf_program__name(handler),
				     fcntl(table, F_DUPFD_CLOEXEC, 0));
	r = r ?: pk_own_object(sensor, PK_GUARDED_MAP, table);
	return r ?: TAKE_FD(table);
}

static int attach_stub(struct pk_sensor *sensor, uint32_t number, int table)
{
	const struct bpf_insn code[] = {
		{BPF_LD | BPF_DW, BPF_REG_2, BPF_PSEUDO_MAP_FD, .imm = table},
		{},
		{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3, .imm = 0},
		{BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call},
		{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, .imm = 0},
		{BPF_JMP | BPF_EXIT, .imm = 0},
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FEXIT,
		    .attach_btf_id = (uint32_t)sensor->narrow.calls[number].function);
	__autoclose int stub = bpf_prog_load(BPF_PROG_TYPE_TRACING, "picket_narrow", "GPL", code,
					     ARRAY_SIZE(code), &options);
	int r = stub < 0 ? stub : pk_own_object(sensor, PK_GUARDED_PROGRAM, stub);

	return r
		       ?: pk_hooks_keep(sensor, PK_LINKS_NARROW, pk_syscall_name(PK_ABI_64, number),
					bpf_raw_tracepoint_open(NULL, stub));
}

static int attach_calls(struct pk_sensor *sensor, int handler, const char **what)
{
	__autoclose int table = -1;
	int r = 0;

	for (uint32_t number = 0; r == 0 && number < PK_NATIVE_CALLS; number++) {
		const struct pk_narrow_call *call = &sensor->narrow.calls[number];

		if (!call->function || call->handler != handler)
			continue;
		*what = pk_syscall_name(PK_ABI_64, number);
		if (table < 0)
			table = make_jump_table(sensor, pk_program(sensor, handlers[handler]));
		r = table < 0 ? table : attach_stub(sensor, number, table);
	}
	return r;
}

static int attach_all(struct pk_sensor *sensor, const char **what)
{
	int r = 0;

	/* These first, since a kernel is likelier to refuse them. */
	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(singles); i++) {
		struct bpf_program *program = pk_program(sensor, singles[i].program);

		*what = bpf_program__name(program);
		if (program == sensor->bpf->progs.narrow_seccomp)
			r = hook_seccomp(sensor);
		else if (bpf_program__autoload(program))
			r = attach_single(sensor, program);
	}
	for (int i = 0; r == 0 && i < PK_NARROW_HANDLERS; i++)
		r = attach_calls(sensor, i, what);
	return r;
}

void pk_narrow_attach(struct pk_sensor *sensor)
{
	const char *what = "";
	int r;

	check_wanted(sensor);
	if (pk_sensor_why_wide(sensor))
		return;
	r = attach_all(sensor, &what);
	kill(getpid(), 0);
	if (r < 0)
		pk_narrow_give_up(sensor, "cannot hook %s: %s", what, strerror(-r));
	else if (PK_LOAD(sensor->shared->narrow_proof) != sensor->generation)
		pk_narrow_give_up(sensor, "the hook on kill is attached but does not run");

	sensor->narrow.loop = pthread_self();
	PK_STORE(sensor->narrow.attached, !pk_sensor_why_wide(sensor));
	pk_hooks_drop(sensor, sensor->narrow.attached ? PK_LINKS_WIDE : PK_LINKS_NARROW);
	check_wanted(sensor);
}

void pk_narrow_tend(struct pk_sensor *sensor)
{
	if (sensor->narrow.attached)
		check_preemption(sensor);
	if (sensor->narrow.attached)
		check_wanted(sensor);
}
