/*
 * The two ways to find what a policy says of a file: by its path, and by marks on inodes, which
 * hold under whatever name the file or one of its directories is reached.
 */
#pragma once

#include "bpf/lib/inode.h"
#include "bpf/lib/patterns.h"

PK_MAP(paths, LPM_TRIE, struct pk_text_key, struct pk_path_rule, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);
PK_MAP(file_marks, LPM_TRIE, struct pk_mark_key, struct pk_mark, SIZED_AT_LOAD, BPF_F_NO_PREALLOC);

/* A file with more directories above it than this has no path that could be judged either. */
#define MARK_STEPS_MAX PK_PATH_MAX

/* Looks `text` up in a table, and leaves what it finds in work->found. Returns whether it did. */
__global int look_up_path(__u32 work_index, __u32 table, kernel_ptr text)
{
	struct act_work *work = work_at(work_index);
	struct pk_path_rule *rule;
	long size;

	if (!work)
		return false;
	work->found = (struct pk_path_rule){};
	size = bpf_probe_read_kernel_str(work->key.text, sizeof(work->key.text), (void *)text);
	if (size <= 1)
		return false;
	work->key.policy = (__u16)table;
	work->key.bits = (__u32)(sizeof(work->key.policy) + (__u64)size) * 8;
	rule = bpf_map_lookup_elem(&paths, &work->key);
	if (!rule)
		return false;
	work->found = *rule;
	return true;
}

static long mark_step(__u32 step, struct act_work **context)
{
	struct act_work *work = *context;
	struct dentry *dentry = (struct dentry *)work->cursor;
	struct pk_mark_key key = {.bits = PK_KEY_BITS(key), .set = work->marks};
	struct pk_mark *mark = NULL;

	identify_inode(BPF_CORE_READ(dentry, d_inode), &key.file);
	if (work->inodes[WITHIN(key.file.inode / 64, PK_SUMMARY_WORDS)] >> key.file.inode % 64 & 1)
		mark = bpf_map_lookup_elem(&file_marks, &key);
	if (mark && mark->is_summary) {
		__builtin_memcpy(work->inodes, mark->inodes, sizeof(work->inodes));
	} else if (mark && mark->rule.first) {
		work->found = mark->rule;
		return 1;
	}
	work->cursor = (kernel_ptr)BPF_CORE_READ(dentry, d_parent);
	return work->cursor == (kernel_ptr)dentry;
}

/* The same for the nearest mark above a file. This goes up its filesystem, whatever is mounted. */
__global int look_up_mark(struct act_work *work, __u64 set, kernel_ptr dentry)
{
	struct act_work *context = work;

	if (!work)
		return false;
	work->found = (struct pk_path_rule){};
	work->marks = set;
	__builtin_memset(work->inodes, 0xff, sizeof(work->inodes));
	work->cursor = dentry;
	if (dentry)
		bpf_loop(MARK_STEPS_MAX, mark_step, &context, 0);
	return work->found.first != 0;
}

static __always_inline bool is_our_file(struct act_work *work, kernel_ptr dentry)
{
	return shared.owns_files && look_up_mark(work, PK_MARKS_OWN, dentry) && work->found.forbids;
}

/* A mark of ours that forbids nothing is on the feeds, which are there to be read. */
static __always_inline bool is_shown_by_us(struct act_work *work, kernel_ptr dentry)
{
	return look_up_mark(work, PK_MARKS_OWN, dentry) && !work->found.forbids;
}

/* Whether the paths that are built for the current task mean what they mean to picket. */
__global int shares_our_root(struct pk_slot *slot)
{
	struct inode *root = slot ? PEEK(outer_root(slot), d_inode) : NULL;

	return PEEK(root, i_ino) == shared.root.inode &&
	       PEEK(PEEK(root, i_sb), s_dev) == shared.root.device;
}

/*
 * Leaves in work->found what the policy says of the file whose path is in the record. A mark
 * decides, unless the path leads through the marked file: then it may know of an entry further
 * down, for something that did not exist when the marks were made. work->match has the patterns'
 * say, which can add to a mark but take nothing from it.
 */
__global int consult_lists(struct pk_slot *slot, struct act_work *work, kernel_ptr dentry)
{
	struct pk_wire_policy *policy = slot ? policy_of(slot) : NULL;
	struct pk_path_rule by_path, *mark;
	__u8 denied;
	__u64 set;

	if (!work)
		return 0;
	mark = &work->found;
	*mark = (struct pk_path_rule){};
	if (!settings.files || !policy || !policy->forbids_files)
		return 0;
	denied = (__u8)decided_by_patterns(work, true);
	if (look_up_path(work->index, slot->policy, address_of(work->record.path))) {
		__u8 allowed = (__u8)decided_by_patterns(work, false);

		mark->forbids &= ~allowed;
		mark->named &= ~allowed;
	} else {
		denied |= policy->files.patterns_forbid & (PK_ACCESS_READ | PK_ACCESS_WRITE);
		mark->forbids = policy->forbids_files & (PK_ACCESS_READ | PK_ACCESS_WRITE);
		/* An overlay can show a canary, and has none of its marks. */
		if (work->path.doubtful && policy->forbids_files & PK_ACCESS_CANARY)
			mark->forbids |= PK_ACCESS_READ;
	}
	by_path = *mark;

	set = slot->marks ?: shares_our_root(slot) ? slot->policy : 0;
	if (!set || !look_up_mark(work, set, dentry) ||
	    (!mark->adds && by_path.first >= mark->first && by_path.first <= mark->last)) {
		*mark = by_path;
	} else if (mark->adds || (!by_path.first && mark->first != mark->last)) {
		/* A path too long to read could lead through any entry. */
		mark->forbids |= by_path.forbids;
		mark->named |= by_path.named;
	}
	mark->forbids |= denied;
	mark->named |= denied;
	return 0;
}
