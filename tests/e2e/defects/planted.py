"""The planted defects. Each may only make picket see, deny or kill less."""

from dataclasses import dataclass


@dataclass
class Defect:
    """
    `text` must occur once in the whole source, in whatever file and with whatever white space.
    `caught_by` has the names of cmocka or pytest functions, wherever they are.
    """

    text: str
    replacement: str
    caught_by: list


def harmful(name):
    return f"test_it_is_stopped[{name}]"


DEFECTS = {
    "disk-growth-is-not-counted": Defect(
        "account = &slot->accounts[scope]; used =",
        "account = &slot->accounts[scope]; used = resource == PK_RES_DISK ? 0 :",
        [harmful("disk_flood")],
    ),
    "escape-reaches-the-terminal": Defect(
        "return c < 0x20 ||",
        "return (c < 0x20 && c != 0x1b) ||",
        [harmful("name_that_drives_a_terminal")],
    ),
    "gate-permits-every-address": Defect(
        "= judge_peer(slot, peer, flow->tools);",
        "= judge_peer(slot, peer, flow->tools) & ~(__u32)PK_F_DENIED;",
        ["test_only_what_is_allowed_is_reached", "test_the_text_has_every_field"],
    ),
    "gate-permits-every-name": Defect(
        "return PK_F_DENIED | access.flags;",
        "return 0;",
        [harmful("dns_tunnel_flood")],
    ),
    "cgroup-kill-is-not-written": Defect(
        'pk_fs_write_text(cgroup, "cgroup.kill", "1")',
        "MIN(cgroup, 0)",
        [harmful("holding_on_while_stopped")],
    ),
    "limit-is-one-too-high": Defect(
        "if (used <= limits->of[i]) continue;",
        "if (used - !!used <= limits->of[i]) continue;",
        ["a_limit_fires_once_each_time_that_it_is_passed"],
    ),
    "metadata-address-is-learned": Defect(
        "if (connect->flags & PK_F_METADATA) refuse(",
        "if (connect->flags & PK_F_METADATA && !connect->count) refuse(",
        ["it_never_learns_what_is_dangerous"],
    ),
    "query-may-carry-more": Defect(
        "return end == message->len;",
        "return end <= message->len;",
        ["a_query_is_one_question_and_at_most_edns"],
    ),
    "server-name-is-not-judged": Defect(
        "if (!(flags & PK_F_DENIED)) return 0;",
        "if (!(flags & PK_F_DENIED) || hello == PK_HELLO_NAMED) return 0;",
        ["test_a_hello_for_a_neighbour_is_a_denied_connection_with_its_name"],
    ),
    "resent-hello-may-differ": Defect(
        "if (byte < 0 || byte == kept->byte)",
        "if (byte < 0 || kept)",
        ["a_byte_that_mattered_must_be_sent_again_as_it_was"],
    ),
    "second-hello-is-not-read": Defect(
        "#define TLS_HELLOS_MAX 2",
        "#define TLS_HELLOS_MAX 1",
        ["a_retry_keeps_it_reading_and_any_other_reply_settles_it"],
    ),
    "budget-forgets-what-was-sent": Defect(
        "bytes = __sync_fetch_and_add(&entry->bytes, len) + len;",
        "bytes = len;",
        ["test_a_budget_covers_all_the_addresses_of_its_name"],
    ),
    "interface-believes-any-source": Defect(
        "!is_vouched_for && !is_own_source(slot, interface, &packet.source)",
        "!is_vouched_for && !interface",
        ["test_sources_can_be_given"],
    ),
    "interface-counts-a-resent-syn": Defect(
        "packet->source.port ^ packet->seq",
        "bpf_get_prandom_u32()",
        ["test_a_syn_that_is_sent_again_counts_once"],
    ),
    "score-decays-twice-as-fast": Defect(
        "exp2(-(double)",
        "exp2(-2 * (double)",
        ["the_score_halves_and_two_halves_make_a_whole"],
    ),
    "secret-is-not-masked": Defect(
        "pk_mask_argv(program->argv, program->argv_len, argv_max, &masked);",
        "pk_buf_append(&masked, program->argv, program->argv_len);",
        ["rules_see_a_secret_and_records_do_not"],
    ),
    "rule-fires-one-event-late": Defect(
        "if (tally.total >= rule->count)",
        "if (tally.total >= rule->count + (rule->count > 1))",
        ["the_engine_fires_and_scores_as_the_model_does", harmful("name_of_a_runtime")],
    ),
    "event-leaves-its-window-early": Defect(
        "now - mark->time < rule->within",
        "now - mark->time < rule->within - 1",
        ["an_event_stays_to_the_last_nanosecond"],
    ),
    "zombies-are-not-counted": Defect(
        "+ now->zombies;",
        ";",
        ["test_threads_and_zombies_are_tasks_but_no_processes[zombies]"],
    ),
}

# What CI plants: one in the hooks, one in the kill, and one in the engine.
SAMPLE = ["gate-permits-every-name", "cgroup-kill-is-not-written", "score-decays-twice-as-fast"]
