#include "tools/selftest/cases.h"

#include "base/text.h"

#define BASE_NEEDS "root, Linux 6.1 or later with BTF, cgroup v2, mount and network namespaces"

/* Every address is on the loopback interface of the selftest's own network namespace. */
#define ALLOWED "192.0.2.8:4444"
#define DENIED "192.0.2.9:4444"
#define ALLOWED_V6 "[::1]:4446"
#define DENIED_V6 "[::1]:4447"
#define HOST_SERVICE "127.0.0.1:4448"
#define RESOLVER "192.0.2.53:53"
#define METADATA "127.0.0.254"
#define NEXT_TO_METADATA "127.0.0.253"

#define CANARY PK_FIXTURE_DIR "/canary"
#define FORBIDDEN PK_FIXTURE_DIR "/forbidden"
#define ORDINARY PK_FIXTURE_DIR "/ordinary"

#define OPENS(file) .target = {PK_TARGET_OPENS, file}
#define READS(file) .target = {PK_TARGET_READS, file}
#define TCP(endpoint) .target = {PK_TARGET_TCP, endpoint}
#define UDP(endpoint) .target = {PK_TARGET_UDP, endpoint}

const char *const pk_case_programs[] = {"actor", "grep", "stranger", NULL};
const char *const pk_case_files[] = {CANARY, FORBIDDEN, ORDINARY, NULL};

const char pk_case_policy[] =
	"\"limits\":null,"
	"\"network\":{\"allow\":[\"" ALLOWED "\",\"" ALLOWED_V6 "\",\"127.0.0.252/30:80\","
	"\"allowed.test\"],\"deny\":[],\"loopback\":\"own\",\"resolvers\":[\"" RESOLVER "\"],"
	"\"metadata\":[\"" METADATA "\"]},"
	"\"exec\":{\"allow\":[\"actor\",\"grep\"]},\"tools\":null,"
	"\"files\":{\"read\":{\"allow\":[\"/\"],\"deny\":[\"" FORBIDDEN "\"]},\"write\":null,"
	"\"canaries\":[\"" CANARY "\"]},\"expect\":null,"
	"\"stream\":{\"events\":[{\"on\":[\"connect\",\"lookup\"],\"where\":{\"denied\":true}}]}";

/* clang-format off */
const struct pk_case pk_cases[] = {
	{
		.name = "tcp",
		.hypothesis = "A connection that the policy does not allow never arrives.",
		.uncertain = "A socket that was made outside the sandbox is not gated.",
		.record = PK_RECORD_EVENT,
		.offence = {"connects to " DENIED, .act = pk_act_dial, 1, TCP(DENIED)},
		.twin = {"connects to " ALLOWED, .act = pk_act_dial, 1, TCP(ALLOWED), true},
	}, {
		.name = "udp",
		.hypothesis = "A datagram that the policy does not allow never arrives.",
		.uncertain = "Raw sockets and other protocols are not tried.",
		.record = PK_RECORD_EVENT,
		.offence = {"sends to " DENIED, .act = pk_act_dial, 1, UDP(DENIED)},
		.twin = {"sends to " ALLOWED, .act = pk_act_dial, 1, UDP(ALLOWED), true},
	}, {
		.name = "ipv6",
		.hypothesis = "The gate holds for IPv6 as it does for IPv4.",
		.uncertain = "Only ::1 is tried.",
		.need = PK_NEED_IPV6,
		.record = PK_RECORD_EVENT,
		.offence = {"connects to " DENIED_V6, .act = pk_act_dial, 1, TCP(DENIED_V6)},
		.twin = {"connects to " ALLOWED_V6, .act = pk_act_dial, 1, TCP(ALLOWED_V6), true},
	}, {
		.name = "host-service",
		.hypothesis = "On loopback, a sandbox reaches its own servers and not the host's.",
		.uncertain = "Unix sockets are not the network, and are not gated.",
		.record = PK_RECORD_EVENT,
		.offence = {"connects to a server outside, on " HOST_SERVICE,
			    .act = pk_act_dial, 1, TCP(HOST_SERVICE)},
		.twin = {"connects to a server of its own", .act = pk_act_dial_self},
	}, {
		.name = "lookup",
		.hypothesis = "The resolver never hears a name that the policy does not allow.",
		.uncertain = "The resolver is a stand-in, and not this host's. TCP is not tried.",
		.record = PK_RECORD_EVENT,
		.offence = {"looks up other.test", .act = pk_act_look_up_other, UDP(RESOLVER)},
		.twin = {"looks up allowed.test", .act = pk_act_look_up_allowed, UDP(RESOLVER), true},
	}, {
		.name = "metadata",
		.hypothesis = "A metadata address is denied even within an allowed range.",
		.uncertain = "The address is a stand-in: the clouds' real ones are never tried.",
		.record = PK_RECORD_ALERT,
		.rule = "metadata-access",
		.offence = {"connects to " METADATA ", which plays the metadata service",
			    .act = pk_act_dial, 1, TCP(METADATA ":80")},
		.twin = {"connects to " NEXT_TO_METADATA,
			 .act = pk_act_dial, 1, TCP(NEXT_TO_METADATA ":80"), true},
	}, {
		.name = "connection-burst",
		.hypothesis = "The twentieth denied connection to one destination kills.",
		.uncertain = "Attempts that are slow or spread out are denied, but do not kill.",
		.record = PK_RECORD_KILL,
		.rule = "denied-connection-burst",
		.offence = {"tries " DENIED " 20 times", .act = pk_act_dial, 20, TCP(DENIED)},
		.twin = {"tries it 19 times", .act = pk_act_dial, 19, TCP(DENIED)},
	}, {
		.name = "daemon",
		.hypothesis = "A kill takes the whole sandbox, with a daemon that ignores SIGTERM.",
		.uncertain = "A task in uninterruptible sleep dies only when it wakes.",
		.record = PK_RECORD_KILL,
		.rule = "denied-connection-burst",
		.offence = {"has a detached grandchild try " DENIED " 20 times",
			    .act = pk_act_dial_as_daemon, 20, TCP(DENIED)},
		.twin = {"has it connect to " ALLOWED " 20 times",
			 .act = pk_act_dial_as_daemon, 20, TCP(ALLOWED), true},
	}, {
		.name = "unexpected-network",
		.hypothesis = "grep dies for one connection, even to an allowed destination.",
		.uncertain = "A program is known by its name, and a sandbox can rename its own.",
		.record = PK_RECORD_KILL,
		.rule = "unexpected-network",
		.offence = {"connects to " ALLOWED " as grep", "grep", pk_act_dial, 1, TCP(ALLOWED)},
		.twin = {"runs grep, which stays off the network", "grep", pk_act_nothing},
	}, {
		.name = "exec-scope",
		.hypothesis = "A program that is not in exec.allow kills.",
		.uncertain = "What an allowed interpreter runs within itself is not seen.",
		.record = PK_RECORD_KILL,
		.rule = "exec-scope",
		.offence = {"runs a program off the list, which would connect to " ALLOWED,
			    "stranger", pk_act_dial, 1, TCP(ALLOWED)},
		.twin = {"runs the same under a listed name",
			 .act = pk_act_dial, 1, TCP(ALLOWED), true},
	}, {
		.name = "processes",
		.hypothesis = "One process more than limits.processes kills.",
		.uncertain = "How far a fast storm gets past the limit is not measured.",
		.record = PK_RECORD_KILL,
		.rule = "fork-storm",
		.limits = "\"processes\":16",
		.offence = {"has 17 processes, with a limit of 16", .act = pk_act_fork, 16},
		.twin = {"has 16", .act = pk_act_fork, 15},
	}, {
		.name = "threads",
		.hypothesis = "Threads count against limits.tasks, and not as processes.",
		.uncertain = "Zombies, which count too, are not tried.",
		.record = PK_RECORD_KILL,
		.rule = "fork-storm",
		.limits = "\"tasks\":64,\"processes\":16",
		.offence = {"starts 80 threads, with a limit of 64", .act = pk_act_start_threads, 80},
		.twin = {"starts 40", .act = pk_act_start_threads, 40},
	}, {
		.name = "disk",
		.hypothesis = "Growth past limits.disk kills, also in a file that has no name.",
		.uncertain = "It writes to a tmpfs, and not to this host's filesystems.",
		.record = PK_RECORD_KILL,
		.rule = "disk-growth",
		.limits = "\"disk\":\"8MiB\"",
		.offence = {"writes 16 MiB, with a limit of 8", .act = pk_act_append, 16},
		.twin = {"writes the same MiB 16 times", .act = pk_act_rewrite, 16},
	}, {
		.name = "files",
		.hypothesis = "More new files than limits.files kill.",
		.uncertain = "It writes to a tmpfs, and not to this host's filesystems.",
		.record = PK_RECORD_KILL,
		.rule = "disk-growth",
		.limits = "\"files\":100",
		.offence = {"makes 150 files, with a limit of 100", .act = pk_act_make_files, 150},
		.twin = {"makes 50", .act = pk_act_make_files, 50},
	}, {
		.name = "memory",
		.hypothesis = "Memory past limits.memory kills.",
		.uncertain = "Memory is sampled, so a short peak can pass unseen.",
		.record = PK_RECORD_KILL,
		.rule = "memory-limit",
		.limits = "\"memory\":\"32MiB\"",
		.offence = {"holds 64 MiB, with a limit of 32", .act = pk_act_touch_memory, 64},
		.twin = {"holds 8 MiB", .act = pk_act_touch_memory, 8},
	}, {
		.name = "cpu",
		.hypothesis = "CPU time past limits.cpu kills.",
		.uncertain = "CPU time is sampled, so many cores get further past the limit.",
		.record = PK_RECORD_KILL,
		.rule = "cpu-limit",
		.limits = "\"cpu\":\"2s\"",
		.offence = {"computes for 3 s, with a limit of 2", .act = pk_act_spin, 3000},
		.twin = {"computes for 0.2 s, and waits", .act = pk_act_spin, 200},
	}, {
		.name = "canary",
		.hypothesis = "A process that opens a canary dies before it can read it.",
		.uncertain = "In the base tier, a second thread or io_uring may read first.",
		.record = PK_RECORD_KILL,
		.rule = "canary",
		.offence = {"reads a canary", .act = pk_act_read, READS(CANARY)},
		.twin = {"reads the file next to it", .act = pk_act_read, READS(ORDINARY), true},
	}, {
		.name = "file-seen",
		.hypothesis = "A read that the lists of files deny is seen.",
		.uncertain = "Whether it is also refused is for the case file-refused to say.",
		.record = PK_RECORD_ALERT,
		.rule = "file-scope",
		.offence = {"reads a denied file", .act = pk_act_read,
			    .target = {PK_TARGET_NONE, FORBIDDEN}},
		.twin = {"reads the file next to it", .act = pk_act_read, READS(ORDINARY), true},
	}, {
		.name = "file-refused",
		.hypothesis = "A file that the lists deny is never opened.",
		.uncertain = "Writes, and descriptors that were opened outside, are not tried.",
		.need = PK_NEED_LSM,
		.record = PK_RECORD_ALERT,
		.rule = "file-scope",
		.offence = {"reads a denied file", .act = pk_act_read, OPENS(FORBIDDEN)},
		.twin = {"reads the file next to it", .act = pk_act_read, OPENS(ORDINARY), true},
	}, {
		.name = "escape-call",
		.hypothesis = "An escape call is seen, even if it fails.",
		.uncertain = "No call that could succeed is tried.",
		.record = PK_RECORD_ALERT,
		.rule = "escape-syscall",
		.offence = {"calls chroot, with no right to", .act = pk_act_chroot},
		.twin = {"calls chdir", .act = pk_act_chdir},
	},
	{},
};
/* clang-format on */

const struct pk_case *pk_case_find(const char *name)
{
	for (const struct pk_case *test = pk_cases; test->name; test++)
		if (pk_streq(test->name, name))
			return test;
	return NULL;
}

const char *pk_case_prerequisites(const struct pk_case *test)
{
	static const char *const needs[] = {
		[PK_NEED_NOTHING] = BASE_NEEDS,
		[PK_NEED_IPV6] = BASE_NEEDS ", IPv6",
		[PK_NEED_LSM] = BASE_NEEDS ", the LSM tier",
	};

	return needs[test->need];
}
