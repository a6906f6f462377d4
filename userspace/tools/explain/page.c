/* One page with no script and nothing to fetch. Every text from the journal is escaped. */
#include "base/text.h"
#include "tools/explain/plot.h"

static const char head[] =
	"<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
	"<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; "
	"style-src 'unsafe-inline'\">\n"
	"<meta name=viewport content='width=device-width, initial-scale=1'>\n"
	"<style>\n"
	":root{--ink:#1c2128;--dim:#59636e;--line:#d8dee4;--paper:#fff;--tint:#f6f8fa;"
	"--bad:#c4302b;--calm:#1f63c6;color-scheme:light dark}\n"
	"@media screen and (prefers-color-scheme:dark){:root{--ink:#e6edf3;--dim:#9aa5b1;"
	"--line:#30363d;--paper:#0d1117;--tint:#161b22;--bad:#ff7b72;--calm:#6cb0ff}}\n"
	"body{font:14px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);"
	"max-width:900px;margin:24px auto;padding:0 16px;overflow-wrap:anywhere}\n"
	"header{border-left:5px solid var(--bad);background:var(--tint);padding:10px 16px}\n"
	"h1{font-size:21px;margin:0}header p{margin:2px 0 0;font-size:15px}\n"
	"h2{font-size:15px;margin:20px 0 6px;border-bottom:1px solid var(--line)}\n"
	"table{border-collapse:collapse;margin-top:12px}td,th{padding:2px 14px 2px 0;"
	"vertical-align:top}th{color:var(--dim);font-weight:400;text-align:left;white-space:nowrap}\n"
	".steps th{text-align:right}.steps,ul{font:13px/1.5 ui-monospace,monospace}\n"
	"ul{list-style:none;padding:0;margin:0}li span,figcaption span{color:var(--dim)}\n"
	".call{font:600 14px system-ui,sans-serif;padding-top:10px}\n"
	".grave{color:var(--bad);font-weight:600}\n"
	".plots{display:grid;grid-template-columns:repeat(auto-fill,minmax(300px,1fr));gap:8px 20px}"
	"figure{margin:8px 0 0;break-inside:avoid}svg{width:100%;display:block}\n"
	"svg text{font-size:11px;fill:var(--dim)}.tick{text-anchor:middle}.scale{text-anchor:end}\n"
	".grid{stroke:var(--line)}.limit{stroke:var(--bad);stroke-dasharray:5 4}\n"
	".curve{fill:none;stroke:var(--calm);stroke-width:2;stroke-linejoin:round}\n"
	".bad{fill:var(--bad)}.calm{fill:var(--calm)}circle{fill-opacity:.8}\n"
	"footer{color:var(--dim);margin-top:20px;font-size:12px}\n"
	"</style>\n";

void pk_html_escape(struct pk_buf *out, struct pk_buf *text)
{
	for (const char *c = pk_buf_str(text); *c; c++) {
		if (strchr("<>&\"'", *c))
			pk_buf_printf(out, "&#%d;", *c);
		else
			pk_buf_putc(out, *c);
	}
	out->failed |= text->failed;
	pk_buf_reset(text);
}

static void element(struct pk_buf *out, const char *open, struct pk_buf *text, const char *close)
{
	pk_buf_puts(out, open);
	pk_html_escape(out, text);
	pk_buf_puts(out, close);
}

static void write_summary(const struct pk_explanation *explanation, struct pk_buf *out)
{
	__autobuf struct pk_buf text = {};

	pk_explain_headline(explanation, &text);
	element(out, "<title>", &text, "</title>\n");
	pk_explain_headline(explanation, &text);
	element(out, "<header><h1>", &text, "</h1>");
	pk_text_display(&text, pk_get_text(explanation->verdict, "reason"));
	element(out, "<p>", &text, "</p></header>\n<table>\n");

	for (const struct pk_explain_fact *fact = pk_explain_facts; fact->label; fact++) {
		fact->write(explanation, fact->path, &text);
		if (!text.len)
			continue;
		pk_buf_printf(out, "<tr><th>%s", fact->label);
		element(out, "<td>", &text, "\n");
	}
	pk_buf_puts(out, "</table>\n");
}

static void write_tree(const struct pk_explanation *explanation, struct pk_buf *out)
{
	__autobuf struct pk_buf text = {};

	if (!explanation->node_count)
		return;
	pk_buf_puts(out, "<h2>Processes</h2>\n<ul>\n");
	for (size_t i = 0; i < explanation->node_count; i++) {
		const struct pk_tree_node *node = &explanation->tree[i];

		pk_buf_printf(out, "<li%s style='margin-left:%zuch'>",
			      node->offender ? " class=grave" : "", 2 * node->depth);
		pk_explain_node(node, &text);
		element(out, node->depth ? "<span>&#x2514;</span> " : "", &text, "\n");
	}
	pk_buf_puts(out, "</ul>\n");
}

static void write_section(const struct pk_explanation *explanation,
			  const struct pk_step_section *section, struct pk_buf *out)
{
	__autobuf struct pk_buf text = {};

	pk_explain_heading(explanation, section, &text);
	if (text.len)
		element(out, "<tr><td class=call colspan=2>", &text, "\n");
	for (struct pk_step_group group = {}; pk_explain_next(section, &group);) {
		if (group.skipped)
			pk_buf_printf(out, "<tr><th><td>(%zu more)\n", group.skipped);
		pk_explain_offset(explanation, group.first->time, &text);
		element(out, "<tr><th>", &text, "");
		pk_explain_group(&group, &text);
		element(out, group.last->json == explanation->verdict ? "<td class=grave>" : "<td>",
			&text, "\n");
	}
}

static void write_steps(const struct pk_explanation *explanation, struct pk_buf *out)
{
	pk_buf_puts(out, "<h2>What led there</h2>\n<table class=steps>\n");
	if (explanation->calls_omitted)
		pk_buf_printf(out,
			      "<tr><td colspan=2>(earlier calls in which no rule fired: %zu)\n",
			      explanation->calls_omitted);
	for (size_t i = 0; i < explanation->section_count; i++)
		write_section(explanation, &explanation->sections[i], out);
	pk_buf_puts(out, "</table>\n");
}

void pk_explain_write_page(const struct pk_explanation *explanation, struct pk_buf *out)
{
	pk_buf_puts(out, head);
	write_summary(explanation, out);
	write_tree(explanation, out);
	pk_buf_puts(out, "<h2>Timeline</h2>\n");
	pk_plot_timeline(explanation, out);
	pk_buf_puts(out, "<div class=plots>\n");
	pk_plot_series(explanation, out);
	pk_buf_puts(out, "</div>\n");
	write_steps(explanation, out);
	pk_buf_puts(out, "<footer>Times count from the verdict. Written by picket " PK_VERSION
			 ".</footer>\n</html>\n");
}
