#include "daemon/config.h"

#include "base/text.h"
#include "exporters/settings.h"
#include "journal/journal.h"
#include "monitor/config.h"
#include "sandbox/kill_cap.h"

static int read_version(struct pk_doc_reader *reader, const struct pk_node *node,
			void *target __maybe_unused)
{
	if (node->type == PK_NODE_NUMBER && node->number == 1)
		return 0;
	return pk_read_mismatch(reader, node, "1, the only one that this picket reads");
}

static int read_path(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	const char *file = node->place.file;
	__autobuf struct pk_buf path = {};
	const char **result = target;
	int r = pk_read_string(reader, node, result);

	if (r < 0 || **result == '/')
		return r;
	pk_buf_printf(&path, "%.*s%s", (int)(pk_text_basename(file) - file), file, *result);
	*result = pk_arena_strdup(reader->arena, pk_buf_str(&path));
	return path.failed || !*result ? pk_read_no_memory(reader) : 0;
}

static int read_paths(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_strings *paths = target;

	return pk_read_list(reader, node, read_path, sizeof(*paths->items), &paths->items,
			    &paths->count);
}

static int read_policy(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	bool is_file = node->type == PK_NODE_STRING && pk_policy_names_a_file(node->text);

	return (is_file ? read_path : pk_read_string)(reader, node, target);
}

static int read_journal_size(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	int r = pk_read_size(reader, node, target);

	if (r == 0 && *(uint64_t *)target < PK_JOURNAL_SIZE_MIN)
		return pk_read_mismatch(reader, node, "at least 64KiB");
	return r;
}

static int read_processes(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return pk_read_range(reader, node, 1, PK_PID_MAX_LIMIT, target);
}

static int read_sandboxes(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return pk_read_range(reader, node, 1, PK_SANDBOXES_MAX, target);
}

static int read_cap(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	return pk_read_range(reader, node, 1, PK_CAP_MAX, target);
}

bool pk_config_parse_on_failure(const char *word, bool *fail_open)
{
	*fail_open = pk_streq(word, "open");
	return *fail_open || pk_streq(word, "closed");
}

static int read_on_failure(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	if (node->type == PK_NODE_STRING && pk_config_parse_on_failure(node->text, target))
		return 0;
	return pk_read_mismatch(reader, node, "\"closed\" or \"open\"");
}

static int read_export(struct pk_doc_reader *reader, const struct pk_node *node, void *target)
{
	struct pk_export_settings checked;
	__autobuf struct pk_buf text = {};
	cJSON **export = target;
	struct pk_error cause;

	pk_node_write(node, &text);
	*export = cJSON_Parse(pk_buf_str(&text));
	if (pk_export_settings_parse(*export, &checked, &cause) < 0)
		return pk_read_fail(reader, node, "%s", cause.text);
	return 0;
}

int pk_config_load(const char *path, struct pk_daemon_config *config, struct pk_error *error)
{
#define AT(member) offsetof(struct pk_daemon_config, member)
	static const struct pk_key keys[] = {
		{"version", read_version, 0},
		{"description", pk_read_note, 0},
		{"watch", read_paths, AT(watches)},
		{"containers", pk_container_settings_read, AT(containers)},
		{"policy", read_policy, AT(policy)},
		{"policy_dir", read_path, AT(policy_dir)},
		{"group", pk_read_string, AT(group)},
		{"cgroup_parent", read_path, AT(cgroup_parent)},
		{"max_sandboxes_per_user", read_sandboxes, AT(sandboxes_per_user)},
		{"max_kills_per_minute", read_cap, AT(kills_per_minute)},
		{"on_failure", read_on_failure, AT(fail_open)},
		{"state_dir", read_path, AT(state_dir)},
		{"pin_dir", read_path, AT(pin_dir)},
		{"journal_size", read_journal_size, AT(journal_size)},
		{"max_sandboxes", read_sandboxes, AT(sandboxes)},
		{"max_processes", read_processes, AT(processes)},
		{"export", read_export, AT(export)},
		{},
	};
	struct pk_doc_reader reader = {.arena = &config->arena, .error = error};
	struct pk_node *root;

	return pk_doc_load(reader.arena, path, &root, error)
		       ?: pk_read_object(&reader, root, keys, config);
}

void pk_config_release(struct pk_daemon_config *config)
{
	cJSON_Delete(TAKE_PTR(config->export));
	pk_arena_release(&config->arena);
}

static bool same_text(const char *a, const char *b)
{
	return a && b ? pk_streq(a, b) : a == b;
}

static bool same_texts(const struct pk_strings *a, const struct pk_strings *b)
{
	size_t same = 0;

	while (same < MIN(a->count, b->count) && pk_streq(a->items[same], b->items[same]))
		same++;
	return same == MAX(a->count, b->count);
}

const char *pk_config_needs_restart(const struct pk_daemon_config *a,
				    const struct pk_daemon_config *b)
{
	const struct {
		const char *key;
		bool same;
	} settings[] = {
		{"watch", same_texts(&a->watches, &b->watches)},
		{"containers", a->containers.enabled == b->containers.enabled},
		{"state_dir", same_text(a->state_dir, b->state_dir)},
		{"pin_dir", same_text(a->pin_dir, b->pin_dir)},
		{"group", same_text(a->group, b->group)},
		{"cgroup_parent", same_text(a->cgroup_parent, b->cgroup_parent)},
		{"journal_size", a->journal_size == b->journal_size},
		{"max_sandboxes", a->sandboxes == b->sandboxes},
		{"max_processes", a->processes == b->processes},
		{"export", a->export == b->export || cJSON_Compare(a->export, b->export, true)},
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (!settings[i].same)
			return settings[i].key;
	return NULL;
}
