#include "tools/explain/plot.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "journal/format.h"

#define LEFT 64.0
#define RIGHT 24.0
#define TOP 12.0
#define PLOT_WIDTH 440.0
#define PLOT_FLOOR 120.0
#define TIMELINE_WIDTH 900.0
#define LANE_HEIGHT 22.0
#define LANES_MAX 24
#define DECAY_SEGMENTS 12

struct axis {
	const struct pk_explanation *explanation;
	uint64_t from;
	double width;
};

/* Each point has the value just before its time, and the value from then on. */
struct point {
	uint64_t time;
	double before;
	double value;
};

struct series {
	const char *title;
	const char *unit; /* a key, as pk_format_amount() takes it */
	double limit;	  /* or 0 */
	bool decays;
	struct pk_buf points;
};

static double x_of(const struct axis *axis, uint64_t time)
{
	uint64_t span = MAX(axis->explanation->time - axis->from, 1);

	time = MIN(MAX(time, axis->from), axis->explanation->time);
	return LEFT + (axis->width - LEFT - RIGHT) * (double)(time - axis->from) / (double)span;
}

static void draw_axis(const struct axis *axis, double floor, unsigned int ticks, struct pk_buf *out)
{
	for (unsigned int i = 0; i <= ticks; i++) {
		uint64_t time = axis->explanation->time -
				(axis->explanation->time - axis->from) / ticks * i;

		pk_buf_printf(out, "<path class=grid d='M%.1f %.0fV%.0f'/>", x_of(axis, time), TOP,
			      floor);
		pk_buf_printf(out, "<text class=tick x='%.1f' y='%.0f'>", x_of(axis, time),
			      floor + 16);
		pk_explain_offset(axis->explanation, time, out);
		pk_buf_puts(out, "</text>");
	}
}

static const char *lane_of(const struct pk_timeline_step *step)
{
	return step->type == PK_RECORD_EVENT ? pk_get_text(step->json, "event")
					     : pk_record_type_name(step->type);
}

static size_t lane_index(const char **lanes, size_t *count, const char *name)
{
	for (size_t i = 0; i < *count; i++)
		if (pk_streq(lanes[i], name))
			return i;
	if (*count < LANES_MAX)
		lanes[(*count)++] = name;
	return *count - 1;
}

void pk_plot_timeline(const struct pk_explanation *explanation, struct pk_buf *out)
{
	struct axis axis = {explanation, MIN(explanation->steps[0].time, explanation->time),
			    TIMELINE_WIDTH};
	__autobuf struct pk_buf marks = {};
	__autobuf struct pk_buf text = {};
	const char *lanes[LANES_MAX];
	size_t count = 0;
	double floor;

	for (size_t i = 0; i < explanation->step_count; i++) {
		const struct pk_timeline_step *step = &explanation->steps[i];
		bool grave =
			pk_get(step->json, "rule") || cJSON_IsTrue(pk_get(step->json, "denied"));

		if (step->type == PK_RECORD_END ||
		    (step->type == PK_RECORD_CALL && step->time > explanation->time))
			continue;
		pk_buf_printf(&marks, "<circle class=%s r='%d' cx='%.1f' cy='%.0f'><title>",
			      grave ? "bad" : "calm", step->json == explanation->verdict ? 7 : 4,
			      x_of(&axis, step->time),
			      TOP + LANE_HEIGHT * (0.5 + (double)lane_index(lanes, &count,
									    lane_of(step))));
		if (pk_get(step->json, "call")) {
			pk_format_call(&text, pk_get(step->json, "call"));
			pk_buf_puts(&text, ": ");
		}
		pk_explain_group(&(struct pk_step_group){step, step, 0}, &text);
		pk_html_escape(&marks, &text);
		pk_buf_puts(&marks, "</title></circle>");
	}

	floor = TOP + LANE_HEIGHT * (double)count;
	pk_buf_printf(out, "<svg role=img aria-label=Timeline viewBox='0 0 %.0f %.0f'>", axis.width,
		      floor + 24);
	draw_axis(&axis, floor, 4, out);
	for (size_t i = 0; i < count; i++) {
		pk_buf_printf(out, "<text class=scale x='%.0f' y='%.0f'>", LEFT - 12,
			      TOP + LANE_HEIGHT * (0.5 + (double)i) + 4);
		pk_text_display(&text, lanes[i]);
		pk_html_escape(out, &text);
		pk_buf_puts(out, "</text>");
	}
	pk_buf_printf(out, "%s</svg>\n", pk_buf_str(&marks));
}

static double y_of(double value, double top)
{
	return PLOT_FLOOR - (PLOT_FLOOR - TOP) * MAX(value, 0) / top;
}

static void draw_level(const struct series *series, const char *class, double value, double top,
		       struct pk_buf *out)
{
	pk_buf_printf(
		out, "<path class=%s d='M%.0f %.1fH%.0f'/><text class=scale x='%.0f' y='%.1f'>",
		class, LEFT, y_of(value, top), PLOT_WIDTH - RIGHT, LEFT - 6, y_of(value, top) + 4);
	pk_format_amount(out, series->unit, value);
	pk_buf_puts(out, "</text>");
}

static void draw_curve(const struct series *series, const struct axis *axis, double top,
		       struct pk_buf *out)
{
	const struct point *points = (void *)series->points.data;
	size_t count = series->points.len / sizeof(*points);

	pk_buf_puts(out, "<path class=curve d='");
	for (size_t i = 0; i < count; i++) {
		const struct point *to = &points[i];
		const struct point *from = i ? to - 1 : to;
		bool decays = series->decays && i && from->value > 0 && to->before > 0;

		for (int k = 1; decays && k < DECAY_SEGMENTS; k++) {
			double part = (double)k / DECAY_SEGMENTS;

			pk_buf_printf(out, "L%.1f %.1f",
				      x_of(axis, from->time) * (1 - part) +
					      x_of(axis, to->time) * part,
				      y_of(from->value * pow(to->before / from->value, part), top));
		}
		pk_buf_printf(out, "%c%.1f %.1fV%.1f", i ? 'L' : 'M', x_of(axis, to->time),
			      y_of(to->before, top), y_of(to->value, top));
	}
	pk_buf_printf(out, "'/><circle class=calm r='4' cx='%.1f' cy='%.1f'/>",
		      x_of(axis, points[count - 1].time), y_of(points[count - 1].value, top));
}

/* Uses the series up. */
static void draw(const struct pk_explanation *explanation, struct series *series,
		 struct pk_buf *out)
{
	const struct point *points = (void *)series->points.data;
	size_t count = series->points.len / sizeof(*points);
	struct axis axis = {explanation, count ? MIN(points[0].time, explanation->time) : 0,
			    PLOT_WIDTH};
	double peak = 0;

	for (size_t i = 0; i < count; i++)
		peak = MAX(peak, points[i].value);
	if (count && peak > 0) {
		double top = MAX(peak, series->limit) * 1.1;

		/* A lone reading has no span of its own. */
		if (explanation->time - axis.from < PK_USEC)
			axis.from = MIN(explanation->steps[0].time, explanation->time);
		pk_buf_printf(out, "<figure><figcaption>%s <span>peak ", series->title);
		pk_format_amount(out, series->unit, peak);
		pk_buf_printf(out, "</span></figcaption><svg role=img viewBox='0 0 %.0f %.0f'>",
			      PLOT_WIDTH, PLOT_FLOOR + 24);
		draw_axis(&axis, PLOT_FLOOR, 2, out);
		draw_level(series, "grid", 0, top, out);
		draw_level(series, series->limit ? "limit" : "grid", series->limit ?: peak, top,
			   out);
		draw_curve(series, &axis, top, out);
		pk_buf_puts(out, "</svg></figure>\n");
	}
	pk_buf_release(&series->points);
}

static void add(struct series *series, uint64_t time, double before, double value)
{
	pk_buf_append(&series->points, &(struct point){time, before, value}, sizeof(struct point));
}

static double weight(const struct pk_explanation *explanation, const struct pk_timeline_step *step)
{
	const char *rule = pk_get_text(explanation->verdict, "rule");

	if (step->type != PK_RECORD_EVENT || !pk_streq(pk_get_text(step->json, "rule"), rule))
		return 0;
	if (pk_get(explanation->verdict, "definition.distinct") ||
	    pk_get(explanation->verdict, "definition.spacing"))
		return 1;
	return MAX(pk_get_number(step->json, "count"), 1);
}

/* The evidence has only the latest of what was counted, so the curve starts where that leaves it.
 */
static void plot_count(const struct pk_explanation *explanation, struct pk_buf *out)
{
	struct series series = {"Count towards the limit", "",
				.limit = pk_get_number(explanation->verdict, "limit.count")};
	double count = series.limit;

	for (size_t i = 0; i < explanation->step_count; i++)
		count = MAX(count - weight(explanation, &explanation->steps[i]), 0);
	for (size_t i = 0; series.limit > 1 && i < explanation->step_count; i++) {
		double more = weight(explanation, &explanation->steps[i]);

		if (more)
			add(&series, explanation->steps[i].time, count, count + more);
		count += more;
	}
	draw(explanation, &series, out);
}

static void plot_score(const struct pk_explanation *explanation, struct pk_buf *out)
{
	struct series series = {"Score", "", pk_get_number(explanation->verdict, "limit.score"),
				.decays = true};

	for (size_t i = 0; i < explanation->step_count; i++) {
		const cJSON *json = explanation->steps[i].json;
		double score = pk_get_number(json, "score");

		if (pk_get(json, "score"))
			add(&series, explanation->steps[i].time,
			    score - pk_get_number(json, "points"), score);
	}
	draw(explanation, &series, out);
}

/* A tool's samples are left out: they are a part of the sandbox's. */
static void plot_use(const struct pk_explanation *explanation, const char *const names[3],
		     struct pk_buf *out)
{
	const cJSON *limit = pk_get(explanation->verdict, "limit");
	struct series series = {names[0], names[2], .limit = pk_get_number(limit, names[2])};

	for (size_t i = 0; i < explanation->step_count; i++) {
		const cJSON *json = explanation->steps[i].json;
		const cJSON *use = NULL;

		if (pk_streq(pk_get_text(json, "event"), "sample") && !pk_get(json, "tool"))
			use = pk_get(json, names[1]);
		else if (pk_streq(pk_get_text(json, "resource"), names[1]))
			use = pk_get(json, "used");
		if (use)
			add(&series, explanation->steps[i].time, use->valuedouble,
			    use->valuedouble);
	}
	draw(explanation, &series, out);
}

void pk_plot_series(const struct pk_explanation *explanation, struct pk_buf *out)
{
	/* A title, the name in an event, and the key in `usage`. */
	static const char *const resources[][3] = {
		{"Processes", "processes", "processes"}, {"Tasks", "tasks", "tasks"},
		{"Memory", "memory", "memory_bytes"},	 {"CPU time", "cpu", "cpu_seconds"},
		{"Disk growth", "disk", "disk_bytes"},	 {"New files", "files", "files"},
		{"Sent", "egress", "egress_bytes"},	 {"Received", "ingress", "ingress_bytes"},
	};

	plot_count(explanation, out);
	plot_score(explanation, out);
	for (size_t i = 0; i < ARRAY_SIZE(resources); i++)
		plot_use(explanation, resources[i], out);
}
