/* How much room a file takes, counting what is promised to it but not yet written out. */
#pragma once

#include <linux/magic.h>

#include "bpf/lib/common.h"

static __always_inline unsigned long magic_of(struct inode *inode)
{
	return PEEK(PEEK(inode, i_sb), s_magic);
}

static __always_inline bool is_kernel_interface(unsigned long magic)
{
	return magic == PROC_SUPER_MAGIC || magic == SYSFS_MAGIC || magic == CGROUP_SUPER_MAGIC;
}

#define NANOSECONDS(object, seconds, rest) \
	((__u64)BPF_CORE_READ(object, seconds) * SECOND + (__u64)BPF_CORE_READ(object, rest))

/* `which` is mtime or ctime. The top bit of the nanoseconds is a flag from Linux 6.13. */
#define INODE_TIME(inode, which)                                                                   \
	(bpf_core_field_exists((inode)->i_##which##_sec)                                           \
		 ? (__u64)BPF_CORE_READ(inode, i_##which##_sec) * SECOND +                         \
			   (BPF_CORE_READ(inode, i_##which##_nsec) & 0x7fffffff)                   \
	 : bpf_core_field_exists(((struct inode___6_1 *)(inode))->i_##which)                       \
		 ? NANOSECONDS((struct inode___6_1 *)(inode), i_##which.tv_sec, i_##which.tv_nsec) \
		 : NANOSECONDS((struct inode___6_6 *)(inode), __i_##which.tv_sec,                  \
			       __i_##which.tv_nsec))

/* An overlay's inode only stands for the upper one, whose dentry directly follows it in memory. */
static __always_inline struct inode *real_inode(struct inode *inode)
{
	struct dentry *upper;

	if (magic_of(inode) != OVERLAYFS_SUPER_MAGIC)
		return inode;
	upper = pointer_at((char *)inode + bpf_core_type_size(struct inode), 0);
	return PEEK(upper, d_inode);
}

/* Not the kernel's own files, and not a memfd, which is memory. */
static __always_inline bool is_storage(struct inode *inode)
{
	struct super_block *sb = BPF_CORE_READ(inode, i_sb);
	unsigned long magic = BPF_CORE_READ(sb, s_magic);

	return sb && !(BPF_CORE_READ(sb, s_flags) & SB_KERNMOUNT) && magic != PROC_SUPER_MAGIC &&
	       magic != SYSFS_MAGIC && magic != CGROUP_SUPER_MAGIC && magic != CGROUP2_SUPER_MAGIC;
}

static __always_inline void identify_inode(struct inode *inode, struct pk_file_id *id)
{
	struct super_block *sb = PEEK(inode, i_sb);

	id->inode = PEEK(inode, i_ino);
	id->device = PEEK(sb, s_dev);
	id->generation = PEEK(inode, i_generation);
}

static __always_inline bool is_in_memory(struct inode *inode)
{
	return BPF_CORE_READ(inode, i_sb, s_magic) == TMPFS_MAGIC;
}

static __always_inline bool is_mapped_for_writing(struct inode *inode)
{
	return BPF_CORE_READ(inode, i_mapping, i_mmap_writable.counter) > 0;
}

static __always_inline __u64 whole_pages(__u64 bytes)
{
	return (bytes + PAGE_SIZE - 1) & ~(__u64)(PAGE_SIZE - 1);
}

/* XFS reserves room past the end of a growing file, and gives it back later. */
static __always_inline __u64 xfs_room(struct inode *inode, __u64 size, __u8 block_bits)
{
	struct xfs_inode *xfs = CONTAINER_OF(inode, struct xfs_inode, i_vnode);
	__u64 room = (BPF_CORE_READ(xfs, i_nblocks) + BPF_CORE_READ(xfs, i_delayed_blks))
		     << block_bits;

	return BPF_CORE_READ(xfs, i_diflags) & XFS_DIFLAG_PREALLOC ? room : min(room, size);
}

static __always_inline __u64 inode_room(struct inode *inode)
{
	struct super_block *sb = PEEK(inode, i_sb);
	unsigned long magic = PEEK(sb, s_magic);
	__u64 blocks = PEEK(inode, i_blocks) << 9;
	__u64 size, cached;

	if (magic == TMPFS_MAGIC)
		return blocks;
	if (bpf_core_type_exists(struct ext4_inode_info) && magic == EXT4_SUPER_MAGIC) {
		struct ext4_inode_info *ext4 =
			CONTAINER_OF(inode, struct ext4_inode_info, vfs_inode);
		__u64 reserved = PEEK(ext4, i_reserved_data_blocks);

		return blocks + (reserved << PEEK(sb, s_blocksize_bits));
	}
	if (bpf_core_type_exists(struct btrfs_inode) && magic == BTRFS_SUPER_MAGIC) {
		struct btrfs_inode *btrfs = CONTAINER_OF(inode, struct btrfs_inode, vfs_inode);

		return blocks + PEEK(btrfs, new_delalloc_bytes);
	}
	size = whole_pages((__u64)PEEK(inode, i_size));
	if (bpf_core_type_exists(struct xfs_inode) && magic == XFS_SUPER_MAGIC)
		return xfs_room(inode, size, PEEK(sb, s_blocksize_bits));

	/* Whatever has no blocks yet is in the page cache. For a file without holes this is exact.
	 */
	cached = BPF_CORE_READ(inode, i_mapping, nrpages) * PAGE_SIZE;
	return max(blocks, min(size, blocks + cached));
}
