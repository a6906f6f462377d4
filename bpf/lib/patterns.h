/* Matches a path against a policy's patterns and watched sets. */
#pragma once

#include "bpf/lib/act.h"

PK_MAP(pattern_pages, LPM_TRIE, struct pk_part_key, struct pk_cell_page, SIZED_AT_LOAD,
       BPF_F_NO_PREALLOC);
PK_MAP(pattern_notes, LPM_TRIE, struct pk_part_key, struct pk_state_note, SIZED_AT_LOAD,
       BPF_F_NO_PREALLOC);

#define CLUE_STEPS_MAX 64

/* What the sandbox's policy follows of files, or NULL. */
static __always_inline struct pk_wire_files *files_of(const struct pk_slot *slot)
{
	struct pk_wire_policy *policy = settings.files ? policy_of(slot) : NULL;

	return policy ? &policy->files : NULL;
}

struct clue_walk {
	const struct pk_clues *clues;
	struct dentry *dentry; /* NULL once it has passed the root */
	struct dentry *top;    /* of the mount */
	struct mount *mount;
};

static long clue_step(__u32 step, struct clue_walk *walk)
{
	struct dentry *dentry = walk->dentry;
	const unsigned char *name;
	__u64 len, head;

	if (dentry == walk->top) {
		struct mount *mount = walk->mount;

		walk->mount = PEEK(mount, mnt_parent);
		if (walk->mount == mount) {
			walk->dentry = NULL;
			return 1;
		}
		walk->dentry = PEEK(mount, mnt_mountpoint);
		walk->top = PEEK(walk->mount, mnt.mnt_root);
		return 0;
	}
	name = PEEK(dentry, d_name.name);
	len = PEEK(dentry, d_name.len);
	head = word_at(name);
	if (pk_clues_fit(walk->clues, head,
			 len > 8 ? word_at(name + len - 8) >> 8 * (8 - PK_CLUE_PART)
				 : head >> (8 * (len - PK_CLUE_PART) & 63),
			 len))
		return 1;
	walk->dentry = PEEK(dentry, d_parent);
	return 0;
}

/* Whether the path that is judged could have other names than those above the file. */
static __always_inline bool may_be_disguised(struct pk_slot *slot, struct mnt_namespace *mounts)
{
	struct user_namespace *users = PEEK(mounts, user_ns);
	struct pk_wire_process *process;

	if (mounts && !PEEK(users, level))
		return false;
	process = process_in(slot, current_pid());
	return !mounts || !process || is_below(&process->outer, users);
}

/* False if no pattern can cover the file. It builds no path, as every open comes here. */
__global int has_clue(struct pk_slot *slot, kernel_ptr dentry, kernel_ptr vfsmount, __u32 write)
{
	struct pk_wire_files *files = slot ? files_of(slot) : NULL;
	struct clue_walk walk = {.dentry = (struct dentry *)dentry};
	struct mnt_namespace *mounts;

	if (!files || !files->has_patterns)
		return false;
	walk.mount = (struct mount *)mount_of((struct vfsmount *)vfsmount);
	mounts = PEEK(walk.mount, mnt_ns);
	if ((long)mounts == MNT_NS_INTERNAL)
		return false;
	if (may_be_disguised(slot, mounts))
		return true;
	walk.clues = &files->clues[WITHIN(write, 2)];
	walk.top = PEEK(walk.mount, mnt.mnt_root);
	bpf_loop(CLUE_STEPS_MAX, clue_step, &walk, 0);
	return walk.dentry != NULL;
}

struct pattern_walk {
	struct act_work *work;
	struct pk_cell_page *first; /* has the states in which most bytes are read */
	struct pk_part_key key;
};

static __always_inline struct pk_cell *cell_of(struct pk_cell_page *page, __u32 state, __u8 byte)
{
	return &page->cells[AT_MOST(pk_cell_place(state, byte), PK_PAGE_CELLS - 1)];
}

static long pattern_step(__u32 step, struct pattern_walk *walk)
{
	struct act_work *work = walk->work;
	struct pk_match *match = &work->match;
	struct pk_cell_page *page = walk->first;
	__u32 at = step + 1, len = work->path_size - 1;
	struct pk_state_note *note = NULL;
	struct pk_cell *head, *edge;
	__u8 byte;

	walk->key.index = (__u16)(match->state / PK_PAGE_CELLS);
	if (walk->key.index)
		page = bpf_map_lookup_elem(&pattern_pages, &walk->key);
	if (!page)
		return 1;
	head = cell_of(page, match->state, 0);
	walk->key.index = head->tag - PK_TAG_HEAD;
	if (walk->key.index)
		note = bpf_map_lookup_elem(&pattern_notes, &walk->key);
	if (note)
		pk_match_take(match, note);
	if (at > len || len == 1) {
		if (note) {
			match->named = note->named;
			match->spanned = note->spanned;
		}
		return 1;
	}
	byte = (__u8)work->record.path[WITHIN(at, PK_PATH_MAX)] ?: '/';
	edge = cell_of(page, match->state, byte);
	match->depth += !step || work->record.path[WITHIN(step, PK_PATH_MAX)] == '/';
	match->state = edge->tag == byte ? edge->next : head->next;
	work->subject = (work->subject ^ byte) * 0x100000001b3;
	return 0;
}

static __always_inline void match_nothing(struct act_work *work)
{
	work->match = (struct pk_match){};
	work->subject = 0;
}

/* Leaves in work->match what the patterns say of the path in the record. */
__global int match_path(struct pk_slot *slot, struct act_work *work)
{
	struct pattern_walk walk = {.work = work, .key.bits = PK_KEY_BITS(walk.key)};

	if (!slot || !work)
		return 0;
	match_nothing(work);
	walk.key.policy = (__u16)policy_number(slot);
	walk.first = bpf_map_lookup_elem(&pattern_pages, &walk.key);
	if (walk.first)
		bpf_loop(work->path_size, pattern_step, &walk, 0);
	return 0;
}

/* These two spare their callers the verifier's walk through each claim. */
__global int decided_by_patterns(struct act_work *work, __u32 denied)
{
	return work ? (int)pk_match_decided(&work->match, denied) : 0;
}

/* The number of the entry for which work->found forbids the access. */
__global int deciding_entry(struct act_work *work, __u32 access)
{
	if (!work)
		return 0;
	if (work->found.forbids & PK_ACCESS_CANARY)
		access = PK_ACCESS_CANARY;
	return pk_match_denier(&work->match, access) ?: work->found.first;
}

static __always_inline void add_crossing(struct crossing *crossing, const struct pk_begun *here,
					 const struct pk_begun *there)
{
	if (here->sets_key != there->sets_key)
		crossing->sets |= here->sets;
	if (here->entries_key != there->entries_key && here->entry)
		crossing->entry = here->entry;
}

static __always_inline bool changes_whats_begun(const struct act_work *work)
{
	const struct pk_match *from = &work->source, *to = &work->match;

	return (from->named.sets_key ^ to->named.sets_key) |
	       (from->named.entries_key ^ to->named.entries_key) |
	       (from->spanned.sets_key ^ to->spanned.sets_key) |
	       (from->spanned.entries_key ^ to->spanned.entries_key);
}

/*
 * A directory takes what is in it out of the patterns that its old path had begun, and into those
 * that its new one begins. `type` is that of the file, or 0 if that is not known.
 */
__global int weigh_move(struct act_work *work, __u32 type)
{
	struct pk_match *from, *to;

	if (!work)
		return 0;
	from = &work->source;
	to = &work->match;
	if (type == S_IFDIR) {
		add_crossing(&work->move.out, &from->spanned, &to->spanned);
		add_crossing(&work->move.in, &to->spanned, &from->spanned);
	}
	if (type == S_IFDIR || !type) {
		add_crossing(&work->move.out, &from->named, &to->named);
		add_crossing(&work->move.in, &to->named, &from->named);
	}
	work->move.stays_in = pk_match_sets(to);
	return 0;
}

/* Only a move's source is read. */
static __always_inline struct crossing *crossing_of(struct act_work *work, __u32 access)
{
	return access & PK_ACCESS_READ ? &work->move.out : &work->move.in;
}
