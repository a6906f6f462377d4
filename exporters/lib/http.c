#include "exporters/lib/http.h"

#include <stdio.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/text.h"

#define ANSWER_MAX ((size_t)65536)
#define WAIT_MAX_SECONDS 3600

int pk_http_check_url(const struct pk_collector *collector, struct pk_error *error)
{
	struct pk_url url;

	if (pk_url_parse(pk_buf_str(&collector->url), &url) < 0 || !*url.host ||
	    pk_choice_index("http|https", url.scheme) < 0)
		return pk_fail(error, -EINVAL, "the URL must be like https://example.com/path");
	return 0;
}

void pk_http_gzip(struct pk_buf *body)
{
	__autobuf struct pk_buf plain = PK_TAKE(*body, (struct pk_buf){});
	z_stream stream = {.next_in = (Bytef *)plain.data, .avail_in = (uInt)plain.len};

	if (plain.failed ||
	    deflateInit2(&stream, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
		body->failed = true;
		return;
	}
	stream.avail_out = (uInt)deflateBound(&stream, plain.len);
	stream.next_out = (Bytef *)pk_buf_reserve(body, stream.avail_out);
	if (deflate(&stream, Z_FINISH) != Z_STREAM_END)
		body->failed = true;
	pk_buf_truncate(body, stream.total_out);
	deflateEnd(&stream);
}

static size_t keep_answer(char *data, size_t size, size_t count, void *context)
{
	struct pk_buf *answer = context;

	pk_buf_append(answer, data, MIN(size * count, ANSWER_MAX - answer->len));
	return size * count;
}

static bool add(struct curl_slist **list, const char *header)
{
	struct curl_slist *longer = curl_slist_append(*list, header);

	if (longer)
		*list = longer;
	return longer != NULL;
}

static bool list_headers(const struct pk_collector *collector, const struct pk_post *post,
			 struct curl_slist **list)
{
	const struct pk_buf *own = &collector->headers;
	char type[64];
	bool good;

	snprintf(type, sizeof(type), "Content-Type: %s", post->content_type);
	good = add(list, type) && add(list, "Expect:");
	for (const char *const *header = post->headers; good && *header; header++)
		good = add(list, *header);
	for (size_t at = 0; good && at < own->len; at += strlen(own->data + at) + 1)
		good = add(list, own->data + at);
	return good;
}

static CURLcode perform(struct pk_collector *collector, struct pk_post *post)
{
	struct curl_slist *headers = NULL;
	CURLcode code = CURLE_OUT_OF_MEMORY;

	*collector->problem = '\0';
	if (!post->body->failed && list_headers(collector, post, &headers)) {
		curl_easy_setopt(collector->curl, CURLOPT_USERAGENT, "picket/" PK_VERSION);
		curl_easy_setopt(collector->curl, CURLOPT_ACCEPT_ENCODING, "gzip");
		curl_easy_setopt(collector->curl, CURLOPT_HTTPHEADER, headers);
		curl_easy_setopt(collector->curl, CURLOPT_POSTFIELDSIZE, (long)post->body->len);
		curl_easy_setopt(collector->curl, CURLOPT_POSTFIELDS, pk_buf_str(post->body));
		curl_easy_setopt(collector->curl, CURLOPT_WRITEFUNCTION, keep_answer);
		curl_easy_setopt(collector->curl, CURLOPT_WRITEDATA, &post->answer);
		code = curl_easy_perform(collector->curl);
	}
	curl_slist_free_all(headers);
	return code;
}

/* An answer may be binary. */
static const char *find(const struct pk_buf *answer, const char *words)
{
	return memmem(pk_buf_str(answer), answer->len, words, strlen(words));
}

/* Loki keeps what it can of a request, and answers 400 with its complaints about the rest. */
static void read_age_limit(const struct pk_buf *answer, struct pk_result *result)
{
	static const char *const others[] = {"too new", "entry size", "structured metadata"};
	static const char lead[] = "oldest acceptable timestamp is: ";
	const char *at = find(answer, lead);
	char text[PK_TIME_TEXT];

	if (!at)
		return;
	pk_text_copy(text, sizeof(text), at + strlen(lead));
	text[strspn(text, "0123456789-+:TZ")] = '\0';
	result->kept_newer = pk_clock_parse(text, &result->oldest) == 0;
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		result->kept_newer &= !find(answer, others[i]);
}

void pk_http_post(struct pk_collector *collector, struct pk_post *post, struct pk_result *result)
{
	curl_off_t wait = 0;
	CURLcode code;

	if (!collector->curl && pk_collector_new_handle(collector, collector->url.data) < 0) {
		pk_result_fail(result, "libcurl does not take these settings");
		return;
	}
	code = perform(collector, post);
	if (code != CURLE_OK) {
		pk_result_fail(result, pk_collector_problem(collector, code));
		/* A connection that hung may be kept for the next request, if it is HTTP/2. */
		pk_collector_drop_handle(collector);
		return;
	}

	curl_easy_getinfo(collector->curl, CURLINFO_RESPONSE_CODE, &post->status);
	if (post->status / 100 == 2) {
		result->outcome = PK_SENT;
		return;
	}
	curl_easy_getinfo(collector->curl, CURLINFO_RETRY_AFTER, &wait);
	result->wait = (uint64_t)MIN(MAX(wait, 0), WAIT_MAX_SECONDS) * PK_SEC;
	result->outcome = post->status == 413 ? PK_TOO_MUCH : PK_FAILED;
	if (post->status == 400)
		read_age_limit(&post->answer, result);
	pk_fail(&result->why, 0, "HTTP status %ld%s%s", post->status,
		post->status / 100 == 3 ? ", and redirects are not followed" : "",
		result->oldest ? ", for their age" : "");
}
