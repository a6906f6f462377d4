/* Rules as the engine runs them. */
#pragma once

#include "base/hash.h"
#include "model/field.h"
#include "policy/read.h"

#define PK_OWN_RULES_MAX 256
#define PK_RULES_MAX 320 /* with those of packs */
#define PK_COUNT_MAX 10000
#define PK_DISTINCT_MAX 1000
#define PK_SCORE_MAX 1000000
#define PK_BY_MAX 4
#define PK_SCORE_RULE "score"
#define PK_FOREVER UINT64_MAX

/* One of the values that a field is compared with. The field's type says which member holds. */
union pk_pattern {
	struct {
		uint64_t least;
		uint64_t most;
	};
	struct {
		const char *text;
		bool glob;
	};
	struct pk_dest dest;
};

enum pk_test_op {
	PK_TEST_ALL,
	PK_TEST_ANY,
	PK_TEST_FIELD, /* some value of the field matches some pattern */
};

struct pk_test {
	enum pk_test_op op;
	bool negated;
	size_t count; /* of children, or of patterns */
	struct pk_test *children;
	const struct pk_field *field;
	union pk_pattern *patterns;
	size_t sorted; /* the first so many patterns are plain text, in order */
};

struct pk_rule {
	const char *id;
	const char *json;
	uint64_t digest; /* of `json`, the same in every run */
	const struct pk_node *node;
	uint32_t kinds;
	struct pk_test where;
	uint32_t flags_tested;
	bool sees_packs; /* it tests `set`, so it minds acts that only a pack's set has reported */
	/* A sequence's. Each has only `node`, `kinds` and `where`; the rule's own are the last's.
	 */
	struct pk_rule *steps;
	size_t step_count;
	enum pk_same same;

	uint64_t count;
	uint64_t within; /* or PK_FOREVER */
	uint64_t spacing;
	const struct pk_field *by[PK_BY_MAX];
	size_t by_count;
	const struct pk_field *distinct;

	enum pk_action action;
	bool denies;	/* its action is an alert, and the hooks refuse the act */
	bool wired;	/* the hooks decide it */
	bool call_only; /* "scope": "call" */
	uint64_t score;
	const char *reason;	  /* a template, or NULL */
	struct pk_strings attack; /* ids of MITRE ATT&CK techniques */
	bool enabled;
};

struct pk_rule_set {
	uint64_t words[PK_RULES_MAX / 64];
};

/* The rules that need one field to have one of a few values, under each of those values. */
struct pk_guard {
	struct pk_guard *next;
	const struct pk_field *field;
	struct pk_guard_entry {
		UT_hash_handle hh;
		struct pk_rule_set rules;
	} * entries;
};

/* Narrows the rules on one kind of event to the few that could match, whatever their number. */
struct pk_rule_index {
	struct pk_rule_set unguarded;
	struct pk_guard *guards;
	uint32_t flags;			     /* those that some rule needs one way or the other */
	struct pk_rule_set ruled_out[32][2]; /* by each flag, when clear and when set */
};

struct pk_rules {
	struct pk_rule *items; /* the enabled ones */
	size_t count;
	bool has_sequences;
	struct pk_rule_index *index[PK_EVENT_KINDS]; /* NULL where no rule is on the kind */
	struct {
		uint64_t half_life; /* or PK_FOREVER */
		uint64_t alert;	    /* each PK_UNLIMITED where it is not set */
		uint64_t freeze;
		uint64_t kill;
	} score;
};

static inline bool pk_rule_counts(const struct pk_rule *rule)
{
	return rule->count > 1 || rule->spacing;
}

/* A plain rule is its own only condition; a sequence's are its steps. */
static inline size_t pk_rule_conditions(const struct pk_rule *rule)
{
	return rule->step_count ?: 1;
}

static inline const struct pk_rule *pk_rule_condition(const struct pk_rule *rule, size_t index)
{
	return rule->step_count ? &rule->steps[index] : rule;
}

/* The kinds of events that it looks at, in any step. */
static inline uint32_t pk_rule_kinds(const struct pk_rule *rule)
{
	uint32_t kinds = rule->kinds;

	for (size_t i = 0; i < rule->step_count; i++)
		kinds |= rule->steps[i].kinds;
	return kinds;
}

/* The steps of a policy's compilation. */
int pk_rules_new(struct pk_doc_reader *reader);
int pk_rules_index(struct pk_doc_reader *reader);
int pk_calls_derive(struct pk_doc_reader *reader);
int pk_signals_derive(struct pk_doc_reader *reader);
void pk_files_derive_wanted(struct pk_policy *policy);
int pk_tripwires_derive(struct pk_doc_reader *reader);
void pk_rules_release(struct pk_rules *rules);

pk_read_fn pk_read_where;  /* struct pk_rule, whose kinds are set */
pk_read_fn pk_read_action; /* enum pk_action */
/* Finds the field by its name, or says why events of these kinds have none. */
int pk_read_field(struct pk_doc_reader *reader, const struct pk_place *place, const char *name,
		  uint32_t kinds, const struct pk_field **field);
/* A value of a field that is held as a number. `type` is the field's, or an amount's. */
int pk_read_number(struct pk_doc_reader *reader, const struct pk_node *node,
		   const struct pk_field *field, enum pk_type type, uint64_t *number);

void pk_rules_candidates(const struct pk_rules *rules, struct pk_view *view,
			 struct pk_rule_set *candidates);
bool pk_test_matches(const struct pk_test *test, struct pk_view *view);
/* A plain rule, a step or a selector: whether the event is of its kinds, and passes its test. */
bool pk_condition_matches(const struct pk_rule *condition, struct pk_view *view);
/* These two take the test of one field, and leave its negation aside. */
bool pk_test_accepts(const struct pk_test *test, uint64_t number);
uint32_t pk_test_sets(const struct pk_test *test, const struct pk_files *files);
/* Whether the field is tested anywhere in it. */
bool pk_test_names(const struct pk_test *test, const char *field);

/* Each that tests events: a plain rule, a step of a sequence, or a selector of the stream. */
void pk_policy_for_each_condition(const struct pk_policy *policy,
				  void (*visit)(void *context, const struct pk_rule *condition),
				  void *context);
