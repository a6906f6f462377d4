#include "exporters/lib/collector.h"

#include <ctype.h>
#include <event2/http.h>

#include "base/addr.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

#define FILE_MAX ((size_t)4 << 20)
#define BLANKS " \t\r\n"
#define TOKEN_CHARACTERS \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"

int pk_url_parse(const char *text, struct pk_url *url)
{
	struct evhttp_uri *uri = evhttp_uri_parse_with_flags(text, EVHTTP_URI_NONCONFORMANT);
	const char *scheme = uri ? evhttp_uri_get_scheme(uri) : NULL;
	const char *host = uri ? evhttp_uri_get_host(uri) : NULL;
	bool good = scheme && host && !text[strcspn(text, BLANKS)] &&
		    pk_text_copy(url->scheme, sizeof(url->scheme), scheme) &&
		    pk_text_copy(url->host, sizeof(url->host), host + (*host == '['));

	if (good) {
		const char *authority = strstr(text, "//") + 2;

		for (char *c = url->scheme; *c; c++)
			*c = (char)tolower(*c);
		url->host[strcspn(url->host, "]")] = '\0';
		url->port = (uint16_t)MAX(evhttp_uri_get_port(uri), 0);
		url->rest = authority + strcspn(authority, "/?#");
	}
	if (uri)
		evhttp_uri_free(uri);
	return good ? 0 : -EINVAL;
}

int pk_secret_read(const char *path, struct pk_buf *out, struct pk_error *error)
{
	__autobuf struct pk_buf file = {};
	const char *text;
	size_t len;
	int r = pk_fs_read(AT_FDCWD, path, FILE_MAX, &file);

	if (r < 0)
		return pk_fail_errno(error, r, "cannot read %s", path);
	text = pk_buf_str(&file);
	if (strlen(text) != file.len)
		return pk_fail(error, -EINVAL, "%s is not text: save it as UTF-8", path);
	text += pk_text_after(text, "\xef\xbb\xbf") ? 3 : 0;
	text += strspn(text, BLANKS);
	for (len = strlen(text); len && strchr(BLANKS, text[len - 1]); len--)
		;
	if (!len)
		return pk_fail(error, -EINVAL, "%s is empty", path);
	pk_buf_append(out, text, len);
	return out->failed ? pk_fail(error, -ENOMEM, "out of memory") : 0;
}

static int read_pem(const char *path, struct pk_buf *out, struct pk_error *error)
{
	int r = path ? pk_secret_read(path, out, error) : 0;

	if (r == 0 && path && !strstr(out->data, "-----BEGIN "))
		return pk_fail(error, -EINVAL, "%s is not in PEM form", path);
	pk_buf_puts(out, path ? "\n" : "");
	return r;
}

int pk_collector_add_header(struct pk_collector *collector, const char *name, const char *value,
			    struct pk_error *error)
{
	if (!*name || name[strspn(name, TOKEN_CHARACTERS)])
		return pk_fail(error, -EINVAL, "a header's name has a character that HTTP forbids");
	if (value[strcspn(value, "\r\n")])
		return pk_fail(error, -EINVAL, "the header %s has more than one line", name);
	pk_buf_printf(&collector->headers, "%s: %s%c", name, value + strspn(value, BLANKS), '\0');
	return 0;
}

static int read_token(struct pk_collector *collector, const char *path, struct pk_error *error)
{
	__autobuf struct pk_buf value = {};
	int r;

	pk_buf_puts(&value, "Bearer ");
	r = pk_secret_read(path, &value, error);
	return r < 0 ? r : pk_collector_add_header(collector, "Authorization", value.data, error);
}

static int read_headers(struct pk_collector *collector, const char *path, struct pk_error *error)
{
	__autobuf struct pk_buf text = {};
	int r = pk_secret_read(path, &text, error);
	char *rest = text.data;

	for (char *line; r == 0 && (line = strsep(&rest, "\r\n"));) {
		char *name;

		line += strspn(line, BLANKS);
		if (!*line || *line == '#')
			continue;
		name = strsep(&line, ":");
		if (!line)
			return pk_fail(error, -EINVAL, "%s: each line must be 'Name: value'", path);
		r = pk_collector_add_header(collector, name, line, error);
	}
	return r;
}

int pk_collector_prepare(struct pk_collector *collector, const struct pk_sink_settings *settings,
			 struct pk_error *error)
{
	int r = 0;

	collector->timeout = settings->timeout ? settings->timeout : 10 * PK_SEC;
	if (settings->url)
		pk_buf_puts(&collector->url, settings->url);
	else if (settings->url_file)
		r = pk_secret_read(settings->url_file, &collector->url, error);

	if (r == 0)
		r = read_pem(settings->ca_file, &collector->ca, error);
	if (r == 0)
		r = read_pem(settings->cert_file, &collector->cert, error);
	if (r == 0)
		r = read_pem(settings->key_file, &collector->key, error);
	if (r == 0 && settings->token_file)
		r = read_token(collector, settings->token_file, error);
	if (r == 0 && settings->headers_file)
		r = read_headers(collector, settings->headers_file, error);
	return r;
}

void pk_collector_drop_handle(struct pk_collector *collector)
{
	if (collector->curl)
		curl_easy_cleanup(TAKE_PTR(collector->curl));
}

void pk_collector_release(struct pk_collector *collector)
{
	pk_collector_drop_handle(collector);
	pk_buf_release(&collector->url);
	pk_buf_release(&collector->ca);
	pk_buf_release(&collector->cert);
	pk_buf_release(&collector->key);
	pk_buf_release(&collector->headers);
}

static bool set_blob(struct pk_collector *collector, CURLoption option, const struct pk_buf *pem)
{
	struct curl_blob blob = {pem->data, pem->len, CURL_BLOB_NOCOPY};

	return !pem->len || curl_easy_setopt(collector->curl, option, &blob) == CURLE_OK;
}

static bool is_local(const char *text)
{
	struct pk_addr addr;
	struct pk_url url;

	return pk_url_parse(text, &url) == 0 &&
	       (pk_streq(url.host, "localhost") ||
		(pk_addr_parse(url.host, &addr) == 0 && pk_addr_is_loopback(&addr)));
}

int pk_collector_new_handle(struct pk_collector *collector, const char *url)
{

	pk_collector_drop_handle(collector);
	collector->curl = curl_easy_init();
	if (!collector->curl)
		return -ENOMEM;
	curl_easy_setopt(collector->curl, CURLOPT_URL, url);
	curl_easy_setopt(collector->curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(collector->curl, CURLOPT_ERRORBUFFER, collector->problem);
	curl_easy_setopt(collector->curl, CURLOPT_TIMEOUT_MS, (long)(collector->timeout / PK_MSEC));
	curl_easy_setopt(collector->curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(collector->curl, CURLOPT_DNS_CACHE_TIMEOUT, 10L);
	if (is_local(url))
		curl_easy_setopt(collector->curl, CURLOPT_PROXY, "");

	/* A private CA takes the place of the system's, and is not added to them. */
	if (collector->ca.len)
		curl_easy_setopt(collector->curl, CURLOPT_CAPATH, NULL);
	if (set_blob(collector, CURLOPT_CAINFO_BLOB, &collector->ca) &&
	    set_blob(collector, CURLOPT_SSLCERT_BLOB, &collector->cert) &&
	    set_blob(collector, CURLOPT_SSLKEY_BLOB, &collector->key))
		return 0;
	pk_collector_drop_handle(collector);
	return -EOPNOTSUPP;
}

const char *pk_collector_problem(const struct pk_collector *collector, CURLcode code)
{
	return *collector->problem ? collector->problem : curl_easy_strerror(code);
}
