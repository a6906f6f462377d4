/*
 * libbpf shows each program to its section's handler once it is relocated. Ours keeps the code, and
 * leaves libbpf a stub to load. Threads then load the code, and put it under the stub's descriptor.
 */
#include "sensor/loader.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>

#include "base/buf.h"
#include "base/thread.h"

/* With more, the largest program alone sets the time. */
#define THREADS_MAX 8

static const char *const sections[] = {
	"tp_btf/",
	"fexit/",
	"lsm/",
	"iter/",
	"fexit",
	"raw_tp",
	"cgroup/connect4",
	"cgroup/connect6",
	"cgroup/sendmsg4",
	"cgroup/sendmsg6",
	"cgroup/setsockopt",
	"cgroup/sock_create",
	"cgroup_skb/egress",
	"cgroup_skb/ingress",
};

struct load {
	struct bpf_program *program;
	struct bpf_prog_load_opts options;
	struct bpf_insn *code;
	size_t length;
	int result;
};

struct pk_loader {
	int handlers[ARRAY_SIZE(sections)];
	struct pk_buf loads;
	size_t next; /* of the loads, for whichever thread is free */
};

static struct load *load_at(const struct pk_loader *loader, size_t index)
{
	return index < loader->loads.len / sizeof(struct load)
		       ? (struct load *)loader->loads.data + index
		       : NULL;
}

static int defer(struct bpf_program *program, struct bpf_prog_load_opts *options, long cookie)
{
	struct bpf_insn stub[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
				  {.code = BPF_JMP | BPF_EXIT}};
	struct pk_loader *loader = (struct pk_loader *)cookie;
	struct load load = {program, *options, .length = bpf_program__insn_cnt(program)};
	__autofree struct bpf_insn *code = calloc(load.length, sizeof(*code));

	if (!code)
		return -ENOMEM;
	load.code = memcpy(code, bpf_program__insns(program), load.length * sizeof(*code));
	/* A later libbpf has more options. */
	load.options.sz = sizeof(load.options);
	pk_buf_append(&loader->loads, &load, sizeof(load));
	if (loader->loads.failed)
		return -ENOMEM;
	TAKE_PTR(code);

	options->func_info = options->line_info = NULL;
	options->func_info_cnt = options->line_info_cnt = 0;
	return bpf_program__set_insns(program, stub, ARRAY_SIZE(stub));
}

/* libbpf 1.1 frees its table with the last handler, and then uses it for the next. */
static int keep_one_handler(void)
{
	static const char unused[] = "picket_unused";

	return libbpf_prog_type_by_name(unused, &(enum bpf_prog_type){0},
					&(enum bpf_attach_type){0})
		       ? libbpf_register_prog_handler(unused, BPF_PROG_TYPE_UNSPEC, 0, NULL)
		       : 0;
}

int pk_loader_new(struct pk_loader **result)
{
	__cleanup(pk_loader_freep) struct pk_loader *loader = calloc(1, sizeof(*loader));
	LIBBPF_OPTS(libbpf_prog_handler_opts, options, .cookie = (long)loader,
		    .prog_prepare_load_fn = defer);

	if (!loader || keep_one_handler() < 0)
		return -ENOMEM;
	/* Left to itself, libbpf prints the verifier's log. */
	for (size_t i = 0; i < ARRAY_SIZE(sections) && !getenv("PICKET_DEBUG"); i++) {
		enum bpf_attach_type attach;
		enum bpf_prog_type type;
		int r = libbpf_prog_type_by_name(sections[i], &type, &attach)
				?: libbpf_register_prog_handler(sections[i], type, attach,
								&options);

		if (r < 0)
			return r;
		loader->handlers[i] = r;
	}
	*result = TAKE_PTR(loader);
	return 0;
}

void pk_loader_free(struct pk_loader *loader)
{
	if (!loader)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(sections) && loader->handlers[i]; i++)
		libbpf_unregister_prog_handler(loader->handlers[i]);
	for (size_t i = 0; load_at(loader, i); i++)
		free(load_at(loader, i)->code);
	pk_buf_release(&loader->loads);
	free(loader);
}

/* libbpf's own handlers would look up the function that a section names. */
static int find_target(struct bpf_program *program)
{
	const char *slash = strchr(bpf_program__section_name(program), '/');
	enum bpf_prog_type type = bpf_program__type(program);

	return slash && (type == BPF_PROG_TYPE_TRACING || type == BPF_PROG_TYPE_LSM)
		       ? bpf_program__set_attach_target(program, 0, slash + 1)
		       : 0;
}

static int replace_stub(struct load *load)
{
	__autoclose int fd =
		bpf_prog_load(bpf_program__type(load->program), bpf_program__name(load->program),
			      "GPL", load->code, load->length, &load->options);

	return fd < 0 ? fd : dup3(fd, bpf_program__fd(load->program), O_CLOEXEC) < 0 ? -errno : 0;
}

static void *load_some(void *context)
{
	struct pk_loader *loader = context;
	struct load *load;

	while ((load = load_at(loader, __atomic_fetch_add(&loader->next, 1, __ATOMIC_RELAXED))))
		load->result = replace_stub(load);
	return NULL;
}

static int longest_first(const void *a, const void *b)
{
	return (int)((const struct load *)b)->length - (int)((const struct load *)a)->length;
}

/* This thread takes part, so it does no harm if no other can start. */
static void load_all(struct pk_loader *loader)
{
	pthread_t threads[THREADS_MAX];
	cpu_set_t cpus = {};
	int started = 0;

	if (!loader->loads.len)
		return;
	qsort(loader->loads.data, loader->loads.len / sizeof(struct load), sizeof(struct load),
	      longest_first);
	sched_getaffinity(0, sizeof(cpus), &cpus);
	while (started + 1 < MIN(CPU_COUNT(&cpus), THREADS_MAX) &&
	       pk_thread_start(&threads[started], "loader", load_some, loader) == 0)
		started++;
	load_some(loader);
	while (started)
		pthread_join(threads[--started], NULL);
}

int pk_loader_load(struct pk_loader *loader, struct bpf_object_skeleton *skeleton,
		   const char **rejected)
{
	struct bpf_program *program;
	struct load *load;
	int r;

	bpf_object__for_each_program(program, *skeleton->obj) {
		r = bpf_program__autoload(program) ? find_target(program) : 0;
		if (r < 0) {
			*rejected = bpf_program__name(program);
			return r;
		}
	}

	r = bpf_object__load_skeleton(skeleton);
	if (r < 0) {
		/* It stops at the first stub that is refused: for its hook, or for want of rights.
		 */
		load = load_at(loader, loader->loads.len / sizeof(*load) - 1);
		if (load && r != -EPERM)
			*rejected = bpf_program__name(load->program);
		return r;
	}

	load_all(loader);
	for (size_t i = 0; (load = load_at(loader, i)); i++) {
		if (load->result < 0) {
			*rejected = bpf_program__name(load->program);
			return load->result;
		}
	}
	return 0;
}
