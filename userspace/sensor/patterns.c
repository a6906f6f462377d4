#include "sensor/patterns.h"

#include "sensor/internal.h"

static bool is_used(const struct pk_files *files)
{
	return files->pattern_count || files->wanted.any ||
	       (files->filled_sets && pk_files_are_followed(files));
}

static void gather_clues(const struct pk_files *files, struct pk_clues clues[2])
{
	for (size_t i = 0; i < files->pattern_count; i++) {
		const struct pk_file_pattern *pattern = &files->patterns[i];

		if ((pattern->allows | pattern->denies) != PK_ACCESS_WRITE)
			pk_clues_add(&clues[0], pattern->text);
		pk_clues_add(&clues[1], pattern->text);
	}
	for (size_t i = 0; i < files->watched_count; i++) {
		const struct pk_glob *glob = &files->watched[i];

		if (glob->sets & files->wanted.reads)
			pk_clues_add(&clues[0], glob->text);
		if (glob->sets & files->wanted.any)
			pk_clues_add(&clues[1], glob->text);
	}
}

void pk_patterns_encode(const struct pk_policy *policy, struct pk_wire_files *out)
{
	const struct pk_files *files = &policy->files;

	out->watched = files->wanted.any;
	out->reads = files->wanted.reads;
	memcpy(out->writes, files->wanted.writes, sizeof(out->writes));
	memcpy(out->reads_too, files->wanted.reads_too, sizeof(out->reads_too));
	out->modes = files->wanted.modes;
	out->devices = files->wanted.devices;
	out->has_patterns = is_used(files);
	out->patterns_forbid = (uint8_t)files->patterns_forbid;
	out->landlock = files->refuse && !policy->observe;
	gather_clues(files, out->clues);
}

int pk_patterns_install(struct pk_sensor *sensor, uint32_t number, const struct pk_files *files)
{
	const struct pk_automaton *automaton = &files->automaton;
	struct pk_part_key key = {.bits = PK_KEY_BITS(key), .policy = (uint16_t)number};
	int r = 0;

	if (!is_used(files))
		return 0;
	for (key.index = 0; r == 0 && key.index < automaton->page_count; key.index++)
		r = bpf_map_update_elem(sensor->maps.pattern_pages, &key,
					&automaton->pages[key.index], BPF_ANY);
	for (key.index = 1; r == 0 && key.index <= automaton->note_count; key.index++)
		r = bpf_map_update_elem(sensor->maps.pattern_notes, &key,
					&automaton->notes[key.index - 1], BPF_ANY);
	return r;
}
