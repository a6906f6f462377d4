#include "model/field.h"

#include "base/hash.h"
#include "base/text.h"

const struct pk_field *pk_field_find(const char *name)
{
	for (const struct pk_field *field = pk_fields; field->name; field++)
		if (pk_streq(field->name, name))
			return field;
	return NULL;
}

enum pk_type pk_field_type(const struct pk_field *field, const struct pk_event *event)
{
	return field->type == PK_TYPE_AMOUNT ? pk_resources[event->limit.resource].type
					     : field->type;
}

uint64_t pk_field_load(const struct pk_field *field, const struct pk_event *event)
{
	const void *at = pk_field_at(field, event);

	switch (field->size) {
	case sizeof(uint8_t):
		return *(const uint8_t *)at;
	case sizeof(uint16_t):
		return *(const uint16_t *)at;
	case sizeof(uint32_t):
		return *(const uint32_t *)at;
	case sizeof(uint64_t):
		return *(const uint64_t *)at;
	default:
		return (event->flags & field->flag) != 0;
	}
}

bool pk_field_store(const struct pk_field *field, struct pk_event *event, uint64_t number)
{
	void *at = pk_field_at(field, event);

	switch (field->size) {
	case sizeof(uint8_t):
		return (*(uint8_t *)at = (uint8_t)number) == number;
	case sizeof(uint16_t):
		return (*(uint16_t *)at = (uint16_t)number) == number;
	case sizeof(uint32_t):
		return (*(uint32_t *)at = (uint32_t)number) == number;
	case sizeof(uint64_t):
		*(uint64_t *)at = number;
		return true;
	default:
		event->flags = number ? event->flags | field->flag : event->flags & ~field->flag;
		return number <= 1;
	}
}

static bool get_stored(const struct pk_field *field, const struct pk_event *event,
		       struct pk_value *value)
{
	if (field->storage == PK_STORED_TEXT) {
		value->text = *(const char **)pk_field_at(field, event);
		return value->text;
	}
	if (field->storage == PK_STORED_ADDR)
		value->endpoint.addr = *(const struct pk_addr *)pk_field_at(field, event);
	else
		value->number = pk_field_load(field, event);
	return true;
}

bool pk_field_next(const struct pk_field *field, struct pk_view *view, struct pk_value *value)
{
	bool found;

	if (!(field->kinds & PK_KIND(view->event->kind)) || (value->index && !field->many))
		return false;
	found = field->get ? field->get(view, value) : get_stored(field, view->event, value);
	value->index++;
	return found;
}

static uint64_t fold(uint64_t hash, uint64_t salt, const void *bytes, size_t len)
{
	return pk_hash_keyed((const uint64_t[]){hash, salt}, bytes, len);
}

bool pk_field_next_match(const struct pk_field *field, struct pk_view *view, struct pk_value *value)
{
	if (value->index == SIZE_MAX)
		return false;
	if (pk_field_next(field, view, value))
		return true;
	value->index = SIZE_MAX;
	return field->also && field->also(view, value);
}

uint64_t pk_field_hash(const struct pk_field *field, struct pk_view *view, uint64_t hash)
{
	struct pk_value value;

	hash++;
	pk_field_for_each(&value, field, view) {
		if (value.text && pk_endpoint_is_unknown(&value.endpoint))
			hash = fold(hash, value.endpoint.port, value.text, strlen(value.text));
		else if (field->type == PK_TYPE_ADDR || field->type == PK_TYPE_DEST)
			hash = fold(hash, value.endpoint.port, &value.endpoint.addr,
				    sizeof(value.endpoint.addr));
		else
			hash = fold(hash, value.number, "", 0);
	}
	return hash;
}
