/* Any bytes as a DNS message. Each name must read as libc reads it, whatever lies past the end. */
#include "fuzz.h"

#include <arpa/nameser.h>

#include "base/text.h"
#include "tests/unit/bpf/dns_host.h"

static void compare_with_libc(const struct dns_message *message, uint32_t offset)
{
	const struct dns_name *name = &message->name;
	uint8_t labels[NS_MAXCDNAME];
	size_t len = 0;
	int used = ns_name_unpack(message->bytes, message->bytes + DNS_MESSAGE_MAX,
				  message->bytes + offset, labels, sizeof(labels));

	REQUIRE(used > 0 && offset + used == name->end && name->end <= message->len, name->text);
	for (const uint8_t *label = labels; *label; label += *label + 1) {
		REQUIRE(label == labels || name->text[len++] == '.', name->text);
		for (int i = 1; i <= *label; i++) {
			bool plain = label[i] > ' ' && label[i] <= '~' && label[i] != '.';

			REQUIRE(name->text[len++] == (plain ? label[i] : '?'), name->text);
		}
	}
	REQUIRE(len == name->len && len == strlen(name->text), name->text);
}

static void note_name(const struct dns_message *message, uint32_t offset, struct pk_buf *out)
{
	compare_with_libc(message, offset);
	pk_buf_printf(out, "%s %llx %u %u %u\n", message->name.text, message->name.hash,
		      message->record.type, message->record.class, message->cursor);
}

static void read_all(const uint8_t *data, size_t size, int stale, struct pk_buf *out)
{
	struct dns_message message;

	dns_host_load(&message, data, size, stale);
	pk_buf_puts(out, dns_is_query(&message) ? "query\n" : "other\n");
	if (!dns_read_question(&message))
		return;
	note_name(&message, DNS_HEADER_LEN, out);

	for (uint32_t at = message.cursor; dns_read_record(&message); at = message.cursor) {
		REQUIRE(message.cursor > at && message.cursor <= size, out->data);
		note_name(&message, at, out);
		if (message.record.type == DNS_TYPE_CNAME && dns_read_alias(&message))
			note_name(&message, message.record.data, out);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__autobuf struct pk_buf after_zeros = {};
	__autobuf struct pk_buf after_ones = {};

	read_all(data, size, 0, &after_zeros);
	read_all(data, size, 1, &after_ones);
	REQUIRE(pk_streq(after_zeros.data, after_ones.data), after_ones.data);
	return 0;
}
