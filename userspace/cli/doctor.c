#include <linux/capability.h>
#include <stdarg.h>
#include <sys/prctl.h>

#include "base/fs.h"
#include "base/helper.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/cli.h"
#include "container/gate_dir.h"
#include "container/hold.h"
#include "gvisor/setup.h"
#include "host/cgroup.h"
#include "host/landlock.h"
#include "sensor/host.h"
#include "sensor/prove.h"

#define DOCKER_SETTINGS "/etc/docker/daemon.json"
#define SHIM_SETTINGS "/etc/containerd/runsc.toml"

enum grade {
	GRADE_OK,
	GRADE_NOTE,
	GRADE_FAIL
};

struct chart {
	bool json;
	bool failed;
	struct pk_buf text;
};

static __printf(4, 5) void note(struct chart *chart, enum grade grade, const char *name,
				const char *format, ...)
{
	static const char *const grades[] = {"ok", "note", "fail"};
	char detail[1200];
	va_list args;

	va_start(args, format);
	vsnprintf(detail, sizeof(detail), format, args);
	va_end(args);
	chart->failed |= grade == GRADE_FAIL;

	if (chart->json) {
		pk_json_object(&chart->text, NULL);
		pk_json_string(&chart->text, "check", name);
		pk_json_string(&chart->text, "result", grades[grade]);
		pk_json_string(&chart->text, "detail", detail);
		pk_json_object_end(&chart->text);
		return;
	}
	pk_buf_printf(&chart->text, "%-5s %-24s ", grades[grade], name);
	pk_text_display(&chart->text, detail);
	pk_buf_putc(&chart->text, '\n');
}

static void examine_host(struct chart *chart)
{
	char path[PATH_MAX], controllers[256];
	__autoclose int root = -1;
	struct pk_error finding;

	for (const struct pk_requirement *need = pk_requirements; need->name; need++)
		note(chart, need->check(&finding) < 0 ? GRADE_FAIL : GRADE_OK, need->name, "%s",
		     finding.text);
	if (pk_cgroup_mount_point(path) < 0)
		return;

	root = pk_cgroup_open(AT_FDCWD, path);
	pk_fs_read_small(root, "cgroup.controllers", controllers, sizeof(controllers));
	if (strstr(controllers, "memory"))
		note(chart, GRADE_OK, "memory",
		     "from the controller, for cgroups that have it enabled");
	else
		note(chart, GRADE_NOTE, "memory",
		     "cgroup v2 has no memory controller, so memory is summed over processes: "
		     "boot with systemd.unified_cgroup_hierarchy=1 for exact figures");
	if (prctl(PR_CAPBSET_READ, CAP_SYS_RESOURCE, 0, 0, 0) > 0)
		note(chart, GRADE_OK, "oom", "the daemon can exempt itself from the OOM killer");
	else
		note(chart, GRADE_NOTE, "oom",
		     "the OOM killer may choose the daemon: give it CAP_SYS_RESOURCE");
}

static void examine_landlock(struct chart *chart)
{
	struct pk_error error;
	int abi = pk_landlock_abi(&error);

	if (abi < 0)
		note(chart, GRADE_NOTE, "landlock", "no command starts under files.refuse, as %s",
		     error.text);
	else if (abi < PK_LANDLOCK_TRUNCATES)
		note(chart, GRADE_NOTE, "landlock",
		     "ABI %d, so files.refuse cannot refuse truncate(): that takes Linux 6.2", abi);
	else
		note(chart, GRADE_OK, "landlock", "ABI %d, for files.refuse", abi);
}

static void examine_hook(struct chart *chart, const struct pk_proof *proof)
{
	char name[64];

	snprintf(name, sizeof(name), "hook %s", proof->hook);
	if (proof->result == PK_PROOF_FIRED)
		note(chart, GRADE_OK, name, "fired");
	else if (proof->result == PK_PROOF_SILENT)
		note(chart, GRADE_FAIL, name,
		     "attached, but did not run for %s: boot another kernel, and report this one",
		     proof->cause);
	else
		note(chart, GRADE_NOTE, name,
		     "not tested: it takes %s, which could not be had here",
		     proof->cause ?: "an act");
}

static void examine_tier(struct chart *chart, const struct pk_sensor *sensor)
{
	const char *reason;
	enum pk_tier tier = pk_sensor_tier(sensor, &reason);

	note(chart, GRADE_OK, "tier", "%s, because %s", pk_tier_names[tier], reason);
}

/* The hooks are never put in force, so nothing is watched, and a running daemon is not disturbed.
 */
static void examine_hooks(struct chart *chart)
{
	struct pk_sensor_config config = {.sandboxes = 1, .processes = 1};
	__autobuf struct pk_buf proofs = {};
	struct pk_sensor *sensor;
	struct pk_error error;

	if (pk_sensor_open(&config, &sensor, &error) < 0) {
		note(chart, GRADE_FAIL, "hooks", "%s", error.text);
		return;
	}
	if (pk_prove(sensor,
		     pk_sensor_tier(sensor, NULL) == PK_TIER_LSM ? PK_PROOF_LSM : PK_PROOF_THOROUGH,
		     &proofs) < 0)
		note(chart, GRADE_FAIL, "hooks", "out of memory");
	for (size_t at = 0; at < proofs.len; at += sizeof(struct pk_proof))
		examine_hook(chart, (const struct pk_proof *)(proofs.data + at));
	if (!chart->failed)
		examine_tier(chart, sensor);
	pk_sensor_close(sensor);
}

static void examine_runtime(struct chart *chart, const char *line)
{
	char *path;
	int error = (int)strtol(line, &path, 10);

	if (!error)
		note(chart, GRADE_OK, "runtime", "%s is marked", path + 1);
	else if (error == ENOENT)
		note(chart, GRADE_NOTE, "runtime", "%s is not there", path + 1);
	else
		note(chart, GRADE_FAIL, "runtime",
		     "%s is NOT marked, so its containers start unwatched: %s", path + 1,
		     strerror(error));
}

/* It marks no runtime itself, so no container is held up. */
static void examine_start_gate(struct chart *chart, const char *state_dir)
{
	__autobuf struct pk_buf lines = {};
	int r = pk_gate_dir_read_runtimes(state_dir, &lines);
	struct pk_error error;
	char *rest;

	if (pk_hold_prove(&error) < 0)
		note(chart, GRADE_FAIL, "hold",
		     "%s; --containers needs CONFIG_FANOTIFY_ACCESS_PERMISSIONS, CAP_SYS_ADMIN and "
		     "CAP_SYS_PTRACE",
		     error.text);
	else
		note(chart, GRADE_OK, "hold", "an exec was held, read and refused");

	if (r == -ESRCH)
		note(chart, GRADE_NOTE, "start gate",
		     "none runs on %s, so no runtime is marked: 'picket daemon --containers' starts one",
		     state_dir);
	else if (r < 0)
		note(chart, GRADE_FAIL, "start gate",
		     "cannot learn which runtimes it has marked: %s", strerror(-r));
	else if (!lines.len)
		note(chart, GRADE_NOTE, "start gate",
		     "it has found no runtime: list yours under \"runtimes\" in the config");
	else
		for (char *line = strtok_r(lines.data, "\n", &rest); line;
		     line = strtok_r(NULL, "\n", &rest))
			examine_runtime(chart, line);
}

struct gvisor_search {
	struct chart *chart;
	const char *state_dir;
	const char *engine;
	unsigned int found;
	unsigned int traced;
};

/* Without a trace picket still enforces, so no finding is a failure. */
static void examine_runsc(void *context, const char *name, const char *config)
{
	struct gvisor_search *search = context;
	struct pk_error error = {"it has no --pod-init-config"};
	char helper[PATH_MAX];

	search->found++;
	if (!config || pk_trace_config_check(config, search->state_dir, &error) < 0 ||
	    pk_helper_find(PK_HELPER_GVISOR, helper, &error) < 0) {
		note(search->chart, GRADE_NOTE, "gvisor", "%s's runtime %s is NOT fully traced: %s",
		     search->engine, name, error.text);
		return;
	}
	search->traced++;
	note(search->chart, GRADE_OK, "gvisor", "%s's runtime %s sends its trace, as %s says",
	     search->engine, name, config);
}

static void examine_gvisor(struct chart *chart, const char *state_dir)
{
	struct gvisor_search search = {chart, state_dir, "Docker", 0, 0};

	pk_trace_find_in_docker(DOCKER_SETTINGS, examine_runsc, &search);
	search.engine = "containerd";
	pk_trace_find_in_containerd(SHIM_SETTINGS, examine_runsc, &search);
	if (search.found ? search.traced == search.found
			 : access("/usr/bin/runsc", X_OK) < 0 &&
				   access("/usr/local/bin/runsc", X_OK) < 0)
		return;
	note(chart, GRADE_NOTE, "gvisor",
	     "to see inside gVisor, run 'picket doctor --gvisor-config >" PK_TRACE_CONFIG "'");
	note(chart, GRADE_NOTE, "gvisor",
	     "for Docker, give the runtime \"runtimeArgs\": [\"--pod-init-config=" PK_TRACE_CONFIG
	     "\"] in " DOCKER_SETTINGS);
	note(chart, GRADE_NOTE, "gvisor",
	     "for containerd, put pod-init-config = \"" PK_TRACE_CONFIG "\" under [runsc_config] "
	     "in " SHIM_SETTINGS ", and make that file the runtime's ConfigPath");
}

static int print_gvisor_config(const char *state_dir)
{
	__autobuf struct pk_buf config = {};
	struct pk_error error;

	if (pk_trace_config_write(state_dir, &config, &error) < 0)
		return pk_cli_failed(&error);
	fputs(config.data, stdout);
	return PK_EXIT_OK;
}

static int doctor_main(const struct pk_args *args)
{
	struct chart chart = {.json = pk_args_has(args, "json")};

	if (pk_args_has(args, "gvisor-config"))
		return print_gvisor_config(pk_args_state_dir(args));
	examine_host(&chart);
	examine_landlock(&chart);
	if (!chart.failed)
		examine_hooks(&chart);
	if (chart.failed)
		note(&chart, GRADE_FAIL, "tier", "none: picket cannot enforce here");
	else
		examine_start_gate(&chart, pk_args_state_dir(args));
	examine_gvisor(&chart, pk_args_state_dir(args));

	printf(chart.json ? "[%s]\n" : "%s", pk_buf_str(&chart.text));
	pk_buf_release(&chart.text);
	return chart.failed ? PK_EXIT_FAILED : PK_EXIT_OK;
}

const struct pk_command pk_command_doctor = {
	.name = "doctor",
	.summary = "Say what this host can do, and the remedy for each lack",
	.details =
		"It loads the hooks and proves each by firing it, holds an exec as the start gate would,\n"
		"lists the runtimes that the gate has marked, and checks that gVisor is set to send its trace.\n"
		"Exits 1 if picket cannot enforce here.",
	.options = (const struct pk_option[]){{"json", 0, NULL, "print one JSON array"},
					      {"gvisor-config", 0, NULL,
					       "only print the file for runsc's --pod-init-config"},
					      PK_OPTION_STATE_DIR,
					      {}},
	.main = doctor_main,
};
