#include "model/mask.h"

#include <ctype.h>

#include "base/text.h"

#define TOKEN_MIN 12 /* after the prefix */
#define ENDING_MIN 4 /* the shortest of secret_endings */
#define CASE_BIT 0x20
#define QUOTES "\"'"

/* A name that ends in one of these, in any case, names a secret. */
static const char *const secret_endings[] = {
	"password",    "passwd",      "passphrase", "secret",	   "token",	 "apikey",
	"api_key",     "api-key",     "access_key", "access-key",  "secret_key", "secret-key",
	"private_key", "private-key", "credential", "credentials", "signature",	 "authorization",
	"cookie",      "bearer",      "_pass",	    "-pass",	   "_pwd",	 "_auth",
};

/* And these do when a value is attached to them. */
static const char *const secret_names[] = {"key", "sig", "auth", "pass", "code", "jwt"};
static const char *const secret_headers[] = {"authorization", "cookie"};

static const char *const token_prefixes[] = {
	"sk-",	"sk_live_",    "sk_test_", "rk_live_", "ghp_",	"gho_",	 "ghu_",  "ghs_",
	"ghr_", "github_pat_", "glpat-",   "xoxb-",    "xoxp-", "xoxa-", "xapp-", "hf_",
	"npm_", "pypi-",       "AKIA",	   "ASIA",     "AIza",	"ya29.", "eyJ",
};

/* Options whose value is USER:PASSWORD. */
static const char *const login_options[] = {"-u", "-U", "--user", "--proxy-user"};
/* After one of these words, -p gives a password. */
static const char *const password_commands[] = {"mysql", "mysqldump", "mariadb", "sshpass",
						"login"};

/* What the words so far say of the next one. */
struct masker {
	struct pk_buf *out;
	size_t enough;
	const char *user_end; /* kept, so that many logins in a row do not each scan the rest */
	enum {
		PLAIN,
		SECRET,
		LOGIN
	} next;
	bool p_is_password;
	bool script; /* the argument at hand follows -c */
};

static bool listed(const char *const *words, size_t count, const char *text, size_t len,
		   bool ending)
{
	for (size_t i = 0; i < count; i++) {
		size_t size = ending ? strlen(words[i]) : len;

		if (size <= len && ((text[len - size] ^ *words[i]) & ~CASE_BIT) == 0 &&
		    strncasecmp(text + len - size, words[i], size) == 0 && !words[i][size])
			return true;
	}
	return false;
}

#define IS_ONE_OF(words, text, len) listed(words, ARRAY_SIZE(words), text, len, false)
#define ENDS_IN(words, text, len) listed(words, ARRAY_SIZE(words), text, len, true)

static size_t word_length(const char *text)
{
	size_t len = 0;

	while (isalnum((unsigned char)text[len]) || text[len] == '-' || text[len] == '_' ||
	       text[len] == '.')
		len++;
	return len;
}

static bool is_token(const char *word, size_t len)
{
	for (size_t i = 0; len > TOKEN_MIN && i < ARRAY_SIZE(token_prefixes); i++) {
		const char *rest = pk_text_after(word, token_prefixes[i]);

		/* npm_config_registry is no token: a real one has digits or capitals. */
		if (rest && word + len - rest >= TOKEN_MIN &&
		    rest + strspn(rest, "abcdefghijklmnopqrstuvwxyz-_.") < word + len &&
		    word[len] != '=')
			return true;
	}
	return false;
}

/* Each of these writes what it takes from the text, and returns what is left. */
static const char *copy(struct masker *m, const char *text, size_t len)
{
	pk_buf_append(m->out, text, len);
	return text + len;
}

static const char *hide(struct masker *m, const char *text, size_t len)
{
	if (len)
		pk_buf_puts(m->out, PK_MASK);
	return text + len;
}

/* A quoted value runs to its closing quote, and any other to one of `stops`. */
static const char *hide_value(struct masker *m, const char *text, const char *stops)
{
	char quote[] = {*text, '\0'};

	if (!*text || !strchr(QUOTES, *text))
		return hide(m, text, strcspn(text, stops));
	text = copy(m, text, 1);
	return hide(m, text, strcspn(text, quote));
}

static const char *hide_login(struct masker *m, const char *text, const char *stops)
{
	if (!m->user_end || m->user_end < text)
		m->user_end = text + strcspn(text, ": ");
	if (*m->user_end != ':')
		return text;
	return hide_value(m, copy(m, text, (size_t)(m->user_end + 1 - text)), stops);
}

/* `text` follows "://". A user with no password is often a token, but for ssh's. */
static const char *hide_userinfo(struct masker *m, const char *text)
{
	const char *at = memrchr(text, '@', strcspn(text, "/ \t\n"));
	const char *colon = at ? memchr(text, ':', (size_t)(at - text)) : NULL;

	if (!at || (!colon && at - text < TOKEN_MIN))
		return text;
	if (colon && colon - text < 2 * TOKEN_MIN)
		text = copy(m, text, (size_t)(colon + 1 - text));
	return hide(m, text, (size_t)(at - text));
}

/* `whole`: the word starts its argument, so a value attached to it runs to the argument's end. */
static const char *take_word(struct masker *m, const char *word, size_t len, bool whole)
{
	bool secret = len >= ENDING_MIN && ENDS_IN(secret_endings, word, len);
	const char *rest = word + len;
	const char *sign = rest + strspn(rest, QUOTES);
	const char *stops = whole ? "" : " \t\n&;" QUOTES;

	if (is_token(word, len))
		return hide(m, word, len);
	if (m->p_is_password && pk_text_after(word, "-p") && word[2] && word[2] != ' ')
		return hide_value(m, copy(m, word, 2), stops);
	copy(m, word, len);

	if (pk_text_after(rest, "://"))
		return hide_userinfo(m, copy(m, rest, 3));
	if (*rest == '=' && IS_ONE_OF(login_options, word, len))
		return hide_login(m, copy(m, rest, 1), stops);
	if (*rest == '=' && (secret || IS_ONE_OF(secret_names, word, len) ||
			     (len > 4 && strncmp(rest - 4, "_KEY", 4) == 0)))
		return hide_value(m, copy(m, rest, 1), stops);
	if (*sign == ':' && secret) {
		rest = copy(m, rest, (size_t)(sign + 1 - rest) + strspn(sign + 1, " "));
		return hide_value(m, rest,
				  ENDS_IN(secret_headers, word, len) ? "\n" QUOTES : stops);
	}

	if (*rest && *rest != ' ')
		return rest;
	if (IS_ONE_OF(password_commands, word, len))
		m->p_is_password = true;
	else if (IS_ONE_OF(login_options, word, len))
		m->next = LOGIN;
	else if (*word == '-' ? secret || (m->p_is_password && len == 2 && word[1] == 'p')
			      : secret && (memchr(word, '_', len) || pk_text_after(word, "Bearer")))
		m->next = SECRET;
	return rest;
}

/* An argument may be a whole shell command, so spaces part words in it too. */
static void mask_argument(struct masker *m, const char *argument)
{
	const char *text = argument;

	while (*text && m->out->len <= m->enough) {
		const char *stops = text == argument ? "" : " \t\n";
		size_t len = word_length(text);

		if (*text != ' ' && m->next != PLAIN) {
			if (PK_TAKE(m->next, PLAIN) == LOGIN)
				text = hide_login(m, text, stops);
			else if (!pk_text_after(text, "--"))
				text = hide_value(m, text, stops);
		} else if (len) {
			text = take_word(m, text, len, text == argument && !m->script);
		} else {
			text = copy(m, text, 1);
		}
	}
}

void pk_mask_argv(const char *argv, size_t len, size_t enough, struct pk_buf *out)
{
	__autobuf struct pk_buf terminated = {};
	struct masker masker = {.out = out, .enough = enough};

	pk_buf_append(&terminated, argv, len);
	out->failed |= terminated.failed;
	for (size_t at = 0; at < terminated.len && out->len <= enough;
	     at += strlen(terminated.data + at) + 1) {
		const char *argument = terminated.data + at;

		mask_argument(&masker, argument);
		masker.script = *argument == '-' && strlen(argument) <= 4 && strchr(argument, 'c');
		pk_buf_putc(out, '\0');
	}
}
