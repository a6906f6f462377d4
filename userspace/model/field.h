/*
 * The vocabulary of the rule language: kinds of events, their fields and the resources. Rules,
 * reasons, records, scenarios, recordings and the reference all read these tables.
 */
#pragma once

#include "model/view.h"

#define PK_KIND(kind) (1U << (kind))
#define PK_ALL_KINDS (PK_KIND(PK_EVENT_KINDS) - 1)

enum pk_type {
	PK_TYPE_BOOL,
	PK_TYPE_WORD, /* a number that has a name */
	PK_TYPE_COUNT,
	PK_TYPE_SIZE,
	PK_TYPE_DURATION,
	PK_TYPE_AMOUNT, /* one of the three above, as the event's resource says */
	PK_TYPE_TEXT,
	PK_TYPE_NAME, /* a DNS name */
	PK_TYPE_ADDR,
	PK_TYPE_DEST,
};

/* How struct pk_event holds a field. */
enum pk_storage {
	PK_STORED_NOT, /* it is worked out by `get` */
	PK_STORED_FLAG,
	PK_STORED_NUMBER,
	PK_STORED_TEXT,
	PK_STORED_ADDR,
	PK_STORED_ARGV,
};

/* What a field's text is the name of, if links can give that thing other names. */
enum pk_naming {
	PK_NAMES_NOTHING,
	PK_NAMES_PROGRAM,
	PK_NAMES_PROGRAM_PATH,
	PK_NAMES_FILE,
};

struct pk_value {
	uint64_t number;
	const char *text; /* for a destination, its name or NULL */
	struct pk_endpoint endpoint;
	/* Where a field with many values has got to. */
	size_t index;
	const void *cursor;
};

struct pk_field {
	const char *name;
	uint32_t kinds;
	enum pk_type type;
	const char *help;

	enum pk_storage storage;
	uint32_t flag;
	size_t offset;
	size_t size;

	/* Takes the place of the stored value, if there is one. False: the event has no value. */
	bool (*get)(struct pk_view *view, struct pk_value *value);
	/* A second value, which only a rule's test sees. */
	bool (*also)(struct pk_view *view, struct pk_value *value);
	enum pk_naming naming;
	bool many;    /* `get` is called until it has no more */
	bool process; /* it describes the process, so records have it under "process" */
	bool quiet;   /* records leave it out: other members say it */
	const char *(*word)(uint64_t number); /* PK_TYPE_WORD; NULL for a number with no name */
};

struct pk_kind {
	const char *name; /* NULL: the kind is not in use */
	const char *help;
	const char *summary; /* a template, as a rule's reason is */
	uint32_t ignored;    /* no rule sees an event with one of these flags */
	bool unhooked;	     /* no hook decides on it, so it makes no tripwire */
};

struct pk_resource_info {
	const char *name;
	const char *usage_key; /* NULL: `usage` leaves it out */
	const char *measure;   /* follows an amount in a sentence */
	enum pk_type type;
};

extern const struct pk_kind pk_kinds[PK_EVENT_KINDS];
extern const struct pk_resource_info pk_resources[PK_RESOURCES];
/* Ends with a zeroed row. */
extern const struct pk_field pk_fields[];

const struct pk_field *pk_field_find(const char *name);
enum pk_type pk_field_type(const struct pk_field *field, const struct pk_event *event);
/* Whether an event of this kind holds the field itself. */
bool pk_field_is_stored(const struct pk_field *field, enum pk_event_kind kind);

/* Gives the field's next value. `value` starts zeroed. */
bool pk_field_next(const struct pk_field *field, struct pk_view *view, struct pk_value *value);
#define pk_field_for_each(value, field, view) \
	for (*(value) = (struct pk_value){}; pk_field_next(field, view, value);)

/* The same, and then its second value. */
bool pk_field_next_match(const struct pk_field *field, struct pk_view *view,
			 struct pk_value *value);
#define pk_field_for_each_match(value, field, view) \
	for (*(value) = (struct pk_value){}; pk_field_next_match(field, view, value);)

/* Folds the field's values into `hash`, the same way in every run. */
uint64_t pk_field_hash(const struct pk_field *field, struct pk_view *view, uint64_t hash);

/* For PK_STORED_FLAG and PK_STORED_NUMBER. Storing returns false if the number does not fit. */
uint64_t pk_field_load(const struct pk_field *field, const struct pk_event *event);
bool pk_field_store(const struct pk_field *field, struct pk_event *event, uint64_t number);

/* Where the event holds the field. */
static inline void *pk_field_at(const struct pk_field *field, const struct pk_event *event)
{
	return (char *)event + field->offset;
}

static inline bool pk_type_is_text(enum pk_type type)
{
	return type == PK_TYPE_TEXT || type == PK_TYPE_NAME;
}

static inline bool pk_type_is_ordered(enum pk_type type)
{
	return type >= PK_TYPE_COUNT && type <= PK_TYPE_AMOUNT;
}

/* A proxy may know only the name of a destination. */
static inline bool pk_endpoint_is_unknown(const struct pk_endpoint *endpoint)
{
	return __builtin_memcmp(&endpoint->addr, &(struct pk_addr){}, sizeof(endpoint->addr)) == 0;
}
