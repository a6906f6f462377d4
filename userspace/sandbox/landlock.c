#include "sandbox/landlock.h"

#include "base/json.h"
#include "sandbox/state.h"

#define READ_WRITE (PK_ACCESS_READ | PK_ACCESS_WRITE)
#define NOT_APPLIED                                                                           \
	"\"abi\":null,\"left_out\":[\"everything, as it holds only for commands that picket " \
	"starts under files.refuse\"],\"also_refused\":[]"

static uint64_t mix(uint64_t digest, const char *path, uint64_t meaning)
{
	return pk_hash_keyed((const uint64_t[2]){digest, meaning}, path, strlen(path));
}

uint64_t pk_landlock_digest(const struct pk_policy *policy)
{
	const struct pk_files *files = &pk_policy_as_written(policy)->files;
	uint64_t digest = 0;

	if (!files->refuse || policy->observe)
		return 0;
	for (const struct pk_file_entry *entry = files->entries;
	     entry < files->entries + files->count; entry++)
		if (entry == files->entries || (entry->allows | entry->denies) & READ_WRITE)
			digest = mix(digest, entry->path,
				     (entry->forbids & READ_WRITE) << 1 | entry->is_prefix);
	for (const struct pk_file_pattern *pattern = files->patterns;
	     pattern < files->patterns + files->pattern_count; pattern++)
		if ((pattern->allows | pattern->denies) & READ_WRITE)
			digest = mix(digest, pattern->written,
				     (uint64_t)pattern->allows << 32 | pattern->denies);
	return digest ?: 1;
}

int pk_sandbox_note_landlock(struct pk_sandbox *sandbox, const char *members)
{
	free(PK_TAKE(sandbox->landlock, *members ? strdup(members) : NULL));
	return *members && !sandbox->landlock ? -ENOMEM : 0;
}

static bool is_running(const struct pk_tool_call *call)
{
	return call->progress.launched && !call->gone;
}

void pk_sandbox_mark_outdated(struct pk_sandbox *sandbox)
{
	uint64_t digest = pk_landlock_digest(sandbox->binding.policy);

	pk_tool_calls_for_each(call, pk_engine_calls(sandbox->now.engine))
		call->progress.outdated |= is_running(call) && call->progress.lists != digest;
	pk_engine_calls_changed(sandbox->now.engine);
}

size_t pk_sandbox_count_outdated(const struct pk_sandbox *sandbox)
{
	uint64_t digest = pk_landlock_digest(sandbox->binding.policy);
	size_t count = 0;

	pk_tool_calls_for_each(call, pk_engine_calls(sandbox->now.engine))
		count += is_running(call) && call->progress.lists != digest;
	return count;
}

static const struct pk_tool_call *newest_launched(const struct pk_sandbox *sandbox)
{
	const struct pk_tool_call *newest = NULL;

	pk_tool_calls_for_each(call, pk_engine_calls(sandbox->now.engine))
		if (call->progress.launched)
			newest = call;
	return newest;
}

void pk_sandbox_write_landlock(const struct pk_sandbox *sandbox, const struct pk_tool_call *call,
			       struct pk_buf *out)
{
	const struct pk_tool_call *about = call ?: newest_launched(sandbox);
	const char *members = sandbox->landlock ?: about ? about->progress.landlock : NULL;

	if (!members && !pk_landlock_digest(sandbox->binding.policy))
		return;
	pk_json_object(out, "landlock");
	pk_json_raw(out, NULL, members ?: NOT_APPLIED);
	if (about && about->progress.outdated)
		pk_json_bool(out, "outdated", true);
	pk_json_object_end(out);
}
