#pragma once

#include <stdio.h>

#include "base/json.h"
#include "base/text.h"
#include "engine/engine.h"
#include "policy/doc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition, detail)                                       \
	do {                                                             \
		if (!(condition)) {                                      \
			fprintf(stderr, "%s: %s\n", #condition, detail); \
			abort();                                         \
		}                                                        \
	} while (0)

static inline void require_inert(const struct pk_buf *text)
{
	for (size_t at = 0, n; at < text->len; at += n) {
		uint32_t c = 0;

		n = pk_utf8_decode(text->data + at, text->len - at, &c);
		REQUIRE(n && (c == '\n' || !pk_text_is_control(c)), text->data);
	}
}

/* Whatever went in, a verdict comes out as one line of printable text. */
static inline void check_verdict(const struct pk_engine *engine, const struct pk_verdict *verdict)
{
	__autobuf struct pk_buf out = {};

	pk_engine_write_verdict(engine, verdict, 0, &out);
	pk_engine_write_report(engine, 2000, &out);
	for (size_t i = 0; i < out.len; i++)
		REQUIRE((unsigned char)out.data[i] >= ' ', out.data);
}
