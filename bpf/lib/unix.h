/* Unix sockets as files: a runtime's, picket's own, and those under a denied path. */
#pragma once

#include "bpf/lib/file_calls.h"

#define TALK (PK_ACCESS_READ | PK_ACCESS_WRITE)

/* Only a deny entry keeps a socket out. Programs try those of syslog and the like unasked. */
static __always_inline __u32 forbidden_of_socket(struct pk_slot *slot, struct act_work *work,
						 kernel_ptr dentry)
{
	if (!settings.files)
		return 0;
	match_path(slot, work);
	consult_lists(slot, work, dentry);
	fact_of(work)->act.entry = (__u16)deciding_entry(work, TALK);
	fact_of(work)->act.sets = pk_match_sets(&work->match);
	return work->found.named;
}

/* A runtime that the sandbox runs for itself leads nowhere else. */
static __always_inline bool serves_itself(struct pk_slot *slot, struct act_work *work,
					  struct sock *holder)
{
	kernel_ptr server = task_of(BPF_CORE_READ(holder, sk_peer_pid));

	return server && aim_at_task(slot, work, server) == WHOSE_OWN;
}

/*
 * Judges a connection to the socket that `listener` has bound, under whatever name it came.
 * `holder` leads to the process that listens on it.
 */
__global int judge_connection(struct pk_slot *slot, struct act_work *work, kernel_ptr listener,
			      kernel_ptr holder)
{
	struct unix_sock *socket = (struct unix_sock *)listener;
	struct dentry *dentry = BPF_CORE_READ(socket, path.dentry);
	__u32 forbidden = 0;
	int whereabouts;

	if (!slot || !work || !dentry)
		return false;
	begin_file(work, PK_ACCESS_WRITE);
	look_up_path(work->index, PK_PATHS_OF_SOCKETS,
		     (kernel_ptr)BPF_CORE_READ(dentry, d_name.name));
	note_door(work, PK_ACCESS_WRITE);
	if (fact_of(work)->act.door && serves_itself(slot, work, (struct sock *)holder))
		fact_of(work)->act.door = PK_DOOR_NONE;
	if (is_our_file(work, (kernel_ptr)dentry))
		fact_of(work)->kind = PK_EVENT_TAMPER;
	if (!conclude(work, TALK, 0) && !has_lists(slot))
		return false;

	whereabouts = path_take_outer_view(slot, &work->path,
					   (kernel_ptr)BPF_CORE_READ(socket, path.mnt));
	path_walk(&work->path, (kernel_ptr)dentry);
	record_path(work);
	if (whereabouts == ALSO_OUTSIDE)
		forbidden = forbidden_of_socket(slot, work, (kernel_ptr)dentry);
	return conclude(work, TALK, forbidden);
}

/* The user's struct sockaddr_un, or 0. In a struct msghdr it comes first. */
static __always_inline __u64 address_given(struct act_work *work, const struct pk_call_guard *guard)
{
	__u64 given = argument_at(work, guard->second ?: 2U), address = 0;

	if (!guard->indirect)
		return given;
	bpf_probe_read_user(&address, is_32_bit_call() ? 4 : 8, (void *)given);
	return address;
}

/* After connect(), or a datagram that was sent to an address. */
__global int after_connecting(struct pk_slot *slot, struct act_work *work, __u32 row,
			      kernel_ptr socket, long ret)
{
	struct sock *peer = BPF_CORE_READ((struct unix_sock *)socket, peer);
	const struct pk_call_guard *guard = guard_row(row);
	bool connected = ret == 0 && !guard->second;
	kernel_ptr below;
	__u64 address;

	if (!slot || !work)
		return 0;
	if (connected && judge_connection(slot, work, (kernel_ptr)peer, socket))
		return act_report(slot, work);
	/* A server that has hung up already has let go of its file, which leaves only the name. */
	if (connected && (!peer || BPF_CORE_READ((struct unix_sock *)peer, path.dentry) ||
			  serves_itself(slot, work, (struct sock *)socket)))
		return 0;

	/* The path follows the family. An abstract name begins with a NUL, and so names no file. */
	address = address_given(work, guard);
	if (!address || !resolve_name(work, AT_FDCWD, address + sizeof(__u16)) ||
	    work->name.text[WITHIN(work->name.len - 1, NAME_TEXT_MAX)] == '/' ||
	    !name_outside(slot, work))
		return 0;
	below = work->cursor;
	begin_file(work, PK_ACCESS_WRITE);
	if (ret == -ENOENT || ret == -ECONNREFUSED)
		fact_of(work)->flags &= ~(__u32)PK_F_UNPERMITTED;
	look_up_path(work->index, PK_PATHS_OF_SOCKETS, last_component(work));
	note_door(work, PK_ACCESS_WRITE);
	if (names_our_file(slot, work, below))
		fact_of(work)->kind = PK_EVENT_TAMPER;
	return conclude(work, TALK, ret == -ENOENT ? 0 : forbidden_of_socket(slot, work, below)) &&
	       act_report(slot, work);
}
