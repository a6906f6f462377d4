#include "sensor/tc.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "host/netns.h"

/* Linux 6.6 */
#define TCX_INGRESS 46
#define TCX_EGRESS 47
#define TCX_FIRST (1U << 3) /* BPF_F_BEFORE, and no program named */

/* Of the filters with one priority, the newest runs first. */
#define FILTER_PRIORITY 1
#define FILTER_HANDLE 0x706b

#define PREFIX "interface-"
#define PATH_SIZE 96

static const struct direction {
	const char *pin;
	enum bpf_attach_type tcx;
	enum bpf_tc_attach_point clsact;
} directions[PK_TC_DIRECTIONS] = {
	[PK_TC_EGRESS] = {"egress", TCX_EGRESS, BPF_TC_EGRESS},
	[PK_TC_INGRESS] = {"ingress", TCX_INGRESS, BPF_TC_INGRESS},
};

static const char *path_of(int pins, const struct pk_interface_key *key, const char *pin,
			   char path[PATH_SIZE])
{
	snprintf(path, PATH_SIZE, "/proc/self/fd/%d/" PREFIX "%u-%u/%s", pins, key->netns,
		 key->index, pin);
	return path;
}

/* An `ingress` qdisc takes both filters for one, and so fails the second with -EEXIST. */
static int attach_filter(uint32_t index, const struct direction *direction, int program,
			 bool is_ours)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)index, .attach_point = direction->clsact);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program, .handle = FILTER_HANDLE,
		    .priority = FILTER_PRIORITY, .flags = is_ours ? BPF_TC_F_REPLACE : 0);
	int r = bpf_tc_hook_create(&hook);

	return r < 0 && r != -EEXIST ? r : bpf_tc_attach(&hook, &filter);
}

/* The qdisc stays, as others may have come to use it. */
static void detach_filter(uint32_t index, const struct direction *direction)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = (int)index, .attach_point = direction->clsact);
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = FILTER_HANDLE, .priority = FILTER_PRIORITY);

	bpf_tc_detach(&hook, &filter);
}

static int attach_one(const char *pin, uint32_t index, const struct direction *direction,
		      int program, bool is_ours)
{
	LIBBPF_OPTS(bpf_link_create_opts, first, .flags = TCX_FIRST);
	__autoclose int link = bpf_obj_get(pin);

	if (link >= 0)
		return bpf_link_update(link, program, NULL);
	link = bpf_link_create(program, (int)index, direction->tcx, &first);
	if (link == -EINVAL)
		return attach_filter(index, direction, program, is_ours);
	return link < 0 ? link : bpf_obj_pin(link, pin);
}

static int detach_first(int pins, const struct pk_interface_key *key, size_t count)
{
	__autoclose int netns = pk_netns_open(key->netns);
	__netns_visit int visit = pk_netns_enter(netns);
	char path[PATH_SIZE];

	if (visit < 0 && visit != -ESRCH)
		return visit;
	while (count--) {
		__autoclose int link = bpf_obj_get(path_of(pins, key, directions[count].pin, path));

		if (link >= 0)
			bpf_link_detach(link);
		else if (visit >= 0)
			detach_filter(key->index, &directions[count]);
		unlink(path);
	}
	return rmdir(path_of(pins, key, "", path)) < 0 && errno != ENOENT ? -errno : 0;
}

int pk_tc_attach(int pins, const struct pk_interface_key *key, const int programs[PK_TC_DIRECTIONS])
{
	__autoclose int netns = pk_netns_open(key->netns);
	__netns_visit int visit = pk_netns_enter(netns);
	char path[PATH_SIZE];
	bool is_ours;

	if (visit < 0)
		return visit == -ESRCH ? -ENODEV : visit;
	is_ours = mkdir(path_of(pins, key, "", path), 0700) < 0;
	if (is_ours && errno != EEXIST)
		return -errno;
	for (size_t i = 0; i < PK_TC_DIRECTIONS; i++) {
		int r = attach_one(path_of(pins, key, directions[i].pin, path), key->index,
				   &directions[i], programs[i], is_ours);

		if (r < 0 && !is_ours)
			detach_first(pins, key, i);
		if (r < 0)
			return r == -ENOLINK ? -ENODEV : r;
	}
	return 0;
}

int pk_tc_detach(int pins, const struct pk_interface_key *key)
{
	return detach_first(pins, key, PK_TC_DIRECTIONS);
}

int pk_tc_list(int pins, struct pk_buf *keys)
{
	__cleanup(closedirp) DIR *listing = pk_fs_list(pins, ".");
	struct dirent *entry;

	while (listing && (entry = pk_fs_next(listing))) {
		const char *numbers = pk_text_after(entry->d_name, PREFIX);
		struct pk_interface_key key;
		char *rest;

		if (!numbers)
			continue;
		key.netns = (uint32_t)strtoul(numbers, &rest, 10);
		key.index = *rest ? (uint32_t)strtoul(rest + 1, NULL, 10) : 0;
		pk_buf_append(keys, &key, sizeof(key));
	}
	return !listing ? -errno : keys->failed ? -ENOMEM : 0;
}
