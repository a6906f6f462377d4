#include "sandbox/saved.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/codec.h"
#include "base/fs.h"
#include "base/text.h"

#define MAGIC "picket sandbox"
#define VERSION 1
#define FILE_MAX (64 << 20)
#define NAME_SIZE 32

static void code_buf(struct pk_codec *codec, struct pk_buf *buf)
{
	const void *data = buf->data;
	size_t len = buf->len;

	pk_codec_bytes(codec, &data, &len);
	if (pk_codec_check(codec, true) && len)
		pk_buf_append(buf, data, len);
	pk_codec_check(codec, !buf->failed);
}

static void code_resolv(struct pk_codec *codec, struct pk_resolv **own)
{
	struct pk_resolv resolv = *own ? **own : (struct pk_resolv){};

	pk_codec_begin(codec);
	pk_codec_chars(codec, resolv.search, sizeof(resolv.search));
	pk_codec_number(codec, &resolv.server_count);
	pk_codec_check(codec, resolv.server_count <= PK_RESOLVERS_MAX);
	for (size_t i = 0; i < resolv.server_count && !codec->failed; i++) {
		pk_codec_fixed(codec, &resolv.servers[i].addr, sizeof(resolv.servers[i].addr));
		pk_codec_number(codec, &resolv.servers[i].port);
	}
	pk_codec_end(codec);
	if (!pk_codec_check(codec, true) || !resolv.server_count)
		return;
	*own = malloc(sizeof(resolv));
	if (pk_codec_check(codec, *own))
		**own = resolv;
}

static void code_incarnation(struct pk_codec *codec, struct pk_incarnation *now)
{
	pk_codec_begin(codec);
	pk_codec_number(codec, &now->number);
	pk_codec_number(codec, &now->stage);
	pk_codec_check(codec, now->stage < PK_STAGES);
	pk_codec_begin(codec);
	for (size_t i = 0; i < PK_RESOURCES; i++)
		pk_codec_number(codec, &now->usage.of[i]);
	pk_codec_end(codec);
	pk_codec_number(codec, &now->peak_memory);
	pk_codec_number(codec, &now->peak_processes);
	pk_codec_number(codec, &now->peak_tasks);
	pk_codec_number(codec, &now->denials);
	pk_codec_number(codec, &now->lost);
	code_resolv(codec, &now->learnt.resolv);
	pk_codec_number(codec, &now->learnt.resolv_settled);
	pk_codec_number(codec, &now->learnt.execs);
	pk_codec_number(codec, &now->learnt.users);
	pk_codec_number(codec, &now->learnt.inspected);
	code_buf(codec, &now->learnt.files);
	code_buf(codec, &now->last_verdict);
	code_buf(codec, &now->kill_members);
	pk_codec_number(codec, &now->evidence_due);
	pk_codec_number(codec, &now->offence_at);
	pk_codec_number(codec, &now->ring_position);
	pk_codec_number(codec, &now->frozen_for);
	pk_codec_number(codec, &now->learnt.view);
	pk_codec_number(codec, &now->oom_kills);
	pk_codec_number(codec, &now->is_traced);
	pk_codec_end(codec);
}

/* New fields go at the end of a list, and need no new version. */
static void code_fields(struct pk_codec *codec, struct pk_saved *saved)
{
	pk_codec_begin(codec);
	pk_codec_number(codec, &saved->boot);
	pk_codec_text(codec, &saved->name);
	pk_codec_text(codec, &saved->directory);
	pk_codec_check(codec, saved->name && saved->directory);
	pk_codec_text(codec, &saved->identity);
	pk_codec_text(codec, &saved->origin);
	pk_codec_number(codec, &saved->policy);
	code_incarnation(codec, &saved->now);
	pk_codec_text(codec, &saved->links);
	pk_codec_end(codec);
}

static int code_file(struct pk_codec *codec, struct pk_saved_part parts[3])
{
	const char *magic = codec->out ? MAGIC : NULL;

	pk_codec_begin(codec);
	pk_codec_text(codec, &magic);
	if (!magic || !pk_streq(magic, MAGIC))
		return -EBADMSG;
	if (pk_codec_u64(codec, VERSION) != VERSION)
		return -EPROTONOSUPPORT;
	for (size_t i = 0; i < 3; i++)
		pk_codec_bytes(codec, &parts[i].data, &parts[i].len);
	pk_codec_end(codec);
	return codec->failed ? -EBADMSG : 0;
}

void pk_saved_encode(struct pk_saved *saved, struct pk_buf *fields)
{
	code_fields(&(struct pk_codec){.out = fields}, saved);
}

static uint32_t checksum(const struct pk_buf *file, size_t len)
{
	return htole32((uint32_t)crc32_z(0, (const Bytef *)file->data, len));
}

static const char *name_of(uint64_t cgroup_id, const char *suffix, char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, "%" PRIu64 "%s", cgroup_id, suffix);
	return name;
}

/* It need not reach the disk, as no cgroup outlives the page cache. */
int pk_saved_write(int dir, uint64_t cgroup_id, const struct pk_buf *fields,
		   const struct pk_buf *tallies, const struct pk_buf *processes)
{
	struct pk_saved_part parts[] = {{fields->data, fields->len},
					{tallies->data, tallies->len},
					{processes->data, processes->len}};
	char name[NAME_SIZE], draft[NAME_SIZE];
	__autobuf struct pk_buf file = {};

	code_file(&(struct pk_codec){.out = &file}, parts);
	pk_buf_append(&file, &(uint32_t){checksum(&file, file.len)}, sizeof(uint32_t));
	if (file.failed || fields->failed || tallies->failed || processes->failed)
		return -ENOMEM;

	return pk_fs_replace(dir, name_of(cgroup_id, "", name), name_of(cgroup_id, ".new", draft),
			     &file);
}

int pk_saved_read(int dir, uint64_t cgroup_id, struct pk_saved *saved)
{
	struct pk_saved_part parts[3] = {};
	struct pk_codec codec;
	char name[NAME_SIZE];
	size_t len;
	int r;

	*saved = (struct pk_saved){};
	r = pk_fs_read(dir, name_of(cgroup_id, "", name), FILE_MAX, &saved->file);
	if (r < 0 || saved->file.len < sizeof(uint32_t))
		return r < 0 ? r : -EBADMSG;
	len = saved->file.len - sizeof(uint32_t);
	if (memcmp(saved->file.data + len, &(uint32_t){checksum(&saved->file, len)},
		   sizeof(uint32_t)) != 0)
		return -EBADMSG;
	r = code_file(&(struct pk_codec){.data = saved->file.data, .len = len}, parts);
	if (r < 0)
		return r;

	codec = (struct pk_codec){.data = parts[0].data, .len = parts[0].len};
	code_fields(&codec, saved);
	saved->tallies = parts[1];
	saved->processes = parts[2];
	return codec.failed ? -EBADMSG : 0;
}

void pk_saved_release(struct pk_saved *saved)
{
	pk_incarnation_release(&saved->now);
	pk_buf_release(&saved->file);
}

int pk_saved_remove(int dir, uint64_t cgroup_id)
{
	char name[NAME_SIZE];

	return unlinkat(dir, name_of(cgroup_id, "", name), 0) < 0 && errno != ENOENT ? -errno : 0;
}
