/*
 * The kernel's types, reduced to the fields that the hooks read. libbpf finds each field's real
 * offset when it loads them, so order and omissions do not matter here.
 */
#pragma once

#include <linux/in6.h>
#include <linux/types.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
	int counter;
} atomic_t;

typedef struct {
	__u32 val;
} kuid_t;

typedef struct {
	__u32 val;
} kgid_t;

struct list_head {
	struct list_head *next;
};

struct timespec64 {
	long long tv_sec;
	long tv_nsec;
};

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct xa_node {
	unsigned char shift;
	void *slots[64];
};

struct xarray {
	void *xa_head;
};

struct idr {
	struct xarray idr_rt;
};

/* Control groups */

struct kernfs_node {
	const char *name;
	__u64 id;
	void *priv;
};

struct cgroup_root {
	int hierarchy_id;
};

enum cgroup_bpf_attach_type {
	CGROUP_INET_EGRESS
};

struct bpf_prog_array_item {
	struct bpf_prog *prog;
};

struct bpf_prog_array {
	struct bpf_prog_array_item items[1];
};

struct cgroup_bpf {
	struct bpf_prog_array *effective[1];
};

struct cgroup {
	int level;
	struct cgroup_bpf bpf;
	struct kernfs_node *kn;
	struct cgroup_root *root;
	struct cgroup *ancestors[];
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

/* Files */

struct super_block {
	__u32 s_dev;
	unsigned char s_blocksize_bits;
	unsigned long s_flags;
	unsigned long s_magic;
	struct user_namespace *s_user_ns;
};

struct address_space {
	struct inode *host;
	atomic_t i_mmap_writable;
	unsigned long nrpages;
};

struct kobject {
	const char *name;
};

struct cdev {
	struct kobject kobj;
};

struct inode {
	unsigned short i_mode;
	kuid_t i_uid;
	kgid_t i_gid;
	__u32 i_rdev;
	struct super_block *i_sb;
	struct address_space *i_mapping;
	unsigned long i_ino;
	unsigned int i_nlink;
	long long i_size;
	__u64 i_blocks;
	atomic_t i_count;
	atomic_t i_writecount;
	__u32 i_generation;
	struct cdev *i_cdev;
	void *i_private;
	long long i_mtime_sec, i_ctime_sec; /* from Linux 6.11 */
	__u32 i_mtime_nsec, i_ctime_nsec;
};

struct inode___6_1 {
	struct timespec64 i_mtime, i_ctime;
};

struct inode___6_6 {
	struct timespec64 __i_mtime, __i_ctime;
};

struct proc_inode {
	struct pid *pid;
	struct inode vfs_inode;
};

struct ext4_inode_info {
	struct inode vfs_inode;
	unsigned int i_reserved_data_blocks;
};

struct xfs_inode {
	__u64 i_delayed_blks;
	__u64 i_nblocks;
	__u16 i_diflags;
	struct inode i_vnode;
};

struct btrfs_inode {
	__u64 new_delalloc_bytes;
	struct inode vfs_inode;
};

struct folio {
	struct address_space *mapping;
	unsigned long index;
};

struct qstr {
	__u32 len;
	const unsigned char *name;
};

struct hlist_bl_node {
	struct hlist_bl_node **pprev;
};

struct dentry {
	struct hlist_bl_node d_hash;
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct hlist_node d_sib; /* these two from Linux 6.8 */
	struct hlist_head d_children;
};

struct dentry___6_1 {
	struct list_head d_child;
	struct list_head d_subdirs;
};

struct vfsmount {
	struct dentry *mnt_root;
	struct super_block *mnt_sb;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
	struct list_head mnt_mounts;
	struct list_head mnt_child;
	struct mnt_namespace *mnt_ns;
};

struct mnt_namespace {
	struct user_namespace *user_ns;
};

struct nsproxy {
	struct mnt_namespace *mnt_ns;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file {
	unsigned int f_mode;
	unsigned int f_flags;
	struct inode *f_inode;
	struct address_space *f_mapping;
	struct path f_path;
	long long f_pos;
	void *private_data;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
};

struct fs_struct {
	struct path root;
	struct path pwd;
};

struct io_cqe {
	int res;
};

struct io_wq_work_node {
	struct io_wq_work_node *next;
};

struct io_wq_work_list {
	struct io_wq_work_node *first;
};

struct io_submit_state {
	struct io_wq_work_list compl_reqs;
};

struct io_ring_ctx {
	struct io_submit_state submit_state;
};

struct io_kiocb {
	struct file *file;
	struct io_ring_ctx *ctx;
	struct io_wq_work_node comp_list;
	__u8 opcode;
	__u32 flags; /* the low half, where it has 64 bits */
	struct io_cqe cqe;
};

/* These lie at the start of their io_kiocb. */
struct io_open {
	__u32 file_slot;
};

struct io_close {
	int fd;
	__u32 file_slot;
};

/* Sockets */

struct ns_common {
	unsigned int inum;
};

struct net {
	struct ns_common ns;
	struct list_head dev_base_head;
};

struct in_ifaddr {
	struct in_ifaddr *ifa_next;
	__be32 ifa_local;
};

struct in_device {
	struct in_ifaddr *ifa_list;
};

struct inet6_ifaddr {
	struct in6_addr addr;
	struct list_head if_list;
};

struct inet6_dev {
	struct list_head addr_list;
};

typedef struct {
	struct net *net;
} possible_net_t;

struct net_device {
	possible_net_t nd_net;
	struct list_head dev_list;
	struct in_device *ip_ptr;
	struct inet6_dev *ip6_ptr;
};

struct sk_buff {
	struct net_device *dev;
	__u8 ip_summed : 2;
	__u16 csum_start;
	__u16 csum_offset;
	__u16 mac_header;
	unsigned int end;
	unsigned char *head;
};

struct skb_shared_info {
	__u8 flags;
	__u8 nr_frags;
};

struct sock_common {
	__be32 skc_rcv_saddr;
	__u16 skc_num;
	struct in6_addr skc_v6_rcv_saddr;
	unsigned short skc_family;
	unsigned char skc_state;
	possible_net_t skc_net;
};

struct sock_cgroup_data {
	struct cgroup *cgroup;
};

struct sock {
	struct sock_common __sk_common;
	struct {
		int owned;
	} sk_lock;
	__u8 sk_kern_sock : 1;
	__u16 sk_type;
	__u16 sk_protocol;
	int sk_err;
	struct pid *sk_peer_pid;
	struct sock_cgroup_data sk_cgrp_data;
};

struct unix_sock {
	struct path path;
	struct sock *peer;
};

struct socket {
	struct sock *sk;
};

/* Tasks */

struct mm_struct {
	unsigned long arg_start, arg_end, env_start, env_end;
	struct file *exe_file;
};

struct vm_area_struct {
	struct file *vm_file;
};

struct signal_struct {
	atomic_t live;
	struct mm_struct *oom_mm;
};

/* Its members have changed, but it has always been 64 bits. */
typedef struct {
	__u64 val;
} kernel_cap_t;

struct user_namespace {
	struct ns_common ns;
	int level;
};

struct group_info {
	int ngroups;
	kgid_t gid[];
};

struct cred {
	kuid_t uid, euid, fsuid;
	kgid_t gid, egid, fsgid;
	struct group_info *group_info;
	kernel_cap_t cap_permitted;
	struct user_namespace *user_ns;
};

struct pid_namespace {
	struct idr idr;
};

struct upid {
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct hlist_head tasks[4];
	struct upid numbers[];
};

struct action_cache {
	unsigned long allow_native[1];
	unsigned long allow_compat[1];
};

struct seccomp_filter {
	struct action_cache cache;
};

struct seccomp {
	struct seccomp_filter *filter;
};

struct task_struct {
	struct seccomp seccomp;
	unsigned int flags;
	int pid;
	int tgid;
	int exit_code;
	struct task_struct *real_parent;
	const struct cred *cred;
	const struct cred *real_cred;
	struct pid *thread_pid;
	struct hlist_node pid_links[4];
	struct nsproxy *nsproxy;
	struct mm_struct *mm;
	struct fs_struct *fs;
	struct files_struct *files;
	struct signal_struct *signal;
	struct css_set *cgroups;
};

struct linux_binprm {
	struct file *file;
	const char *filename;
	const char *interp;
	unsigned int per_clear;
};

struct kernel_siginfo;

/* BPF */

struct bpf_map {
	__u32 id;
};

struct bpf_prog_aux {
	__u32 id;
	char name[16];
};

struct bpf_prog {
	struct bpf_prog_aux *aux;
};

struct bpf_link {
	struct bpf_prog *prog;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task_file {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
	__u32 fd;
	struct file *file;
};

#pragma clang attribute pop

/* Constants that BTF does not carry, and that the UAPI headers lack or cannot give a BPF build. */

#define PF_KTHREAD 0x00200000

#define O_APPEND 02000
#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define FMODE_CREATED 0x100000
#define SB_KERNMOUNT (1 << 22)
#define XFS_DIFLAG_PREALLOC 0x2

#define S_IFMT 0170000
#define S_IFIFO 0010000
#define S_IFSOCK 0140000
#define S_IFLNK 0120000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define S_IFCHR 0020000
#define S_ISUID 04000
#define S_ISGID 02000
#define S_IWGRP 020
#define S_IXGRP 010
#define S_IWOTH 02
#define S_IXUGO 0111

#define O_ACCMODE 03
#define O_RDONLY 00
#define O_WRONLY 01
#define O_TRUNC 01000
#define FMODE_EXEC 0x20 /* in f_flags too */
#define O_PATH 010000000
#define AT_FDCWD (-100)
#define AT_REMOVEDIR 0x200

#define CAP_DAC_OVERRIDE 1
#define CAP_SYS_ADMIN 21

#define MINORBITS 20
#define MEM_MAJOR 1
#define TTYAUX_MAJOR 5
#define UNIX98_PTY_SLAVE_MAJOR 136

#define NVIDIA_MAJOR 195
#define DRM_MAJOR 226
#define ACCEL_MAJOR 261
#define MNT_NS_INTERNAL (-EINVAL)
#define PIDFS_MAGIC 0x50494446
#define MAX_ERRNO 4095

#define PTRACE_TRACEME 0
#define PTRACE_ATTACH 16
#define PTRACE_SEIZE 0x4206

#define SIGKILL 9
#define SIGCHLD 17

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define AF_PACKET 17
#define AF_VSOCK 40
#define AF_XDP 44
#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define SOCK_RAW 3
#define SOCK_PACKET 10
#define SOCK_TYPE_MASK 0xf
#define SYS_SOCKET 1
#define LOOPBACK_IFINDEX 1
