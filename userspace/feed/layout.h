/*
 * What a sandbox is shown, all of it read-only:
 *
 *     picket             the static program, with `why` and `hook`
 *     pulse              one byte, which goes up each time that picket has caught up
 *     feed/denied.jsonl  its denials
 *     feed/id            the incarnation that they are of
 *
 * The first two are common to the sandboxes of one monitor.
 */
#pragma once

#define PK_FEED_VARIABLE "PICKET_FEED"
/* Where that directory is under `picket run` and in a container. */
#define PK_GUEST_PATH "/run/picket"
/* And within the state directory. */
#define PK_GUEST_DIR "guest"

#define PK_GUEST_PROGRAM "picket"
#define PK_GUEST_PULSE "pulse"
#define PK_GUEST_FEED "feed"
#define PK_FEED_FILE "denied.jsonl"
#define PK_GUEST_FEED_PATH PK_GUEST_PATH "/" PK_GUEST_FEED "/" PK_FEED_FILE
#define PK_FEED_ID_FILE "id"
#define PK_FEED_ID_TEXT 33

/* A feed that would pass this keeps only its newest half. */
#define PK_FEED_MAX (256 << 10)
/* Its first line then begins with this member, which counts the lines that have gone. */
#define PK_FEED_OMITTED "omitted_before"

/* The id follows. The hooks write this file, and picket only removes it. */
#define PK_FEED_TOLD_PREFIX "/dev/shm/picket-told-"
