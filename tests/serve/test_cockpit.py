"""The cockpit in real Chromium, against the real server."""

import json
import re

import pytest
from playwright.sync_api import expect

from korg.history.record.calls import EventContext
from tests.support.boards import (
    HOSTILE,
    SECRET,
    captured_session,
    conversation,
    recorded_campaign,
    staged,
)
from tests.support.browsers import CHROMIUM, chromium
from tests.support.folders import write
from tests.support.histories import record_raw, session
from tests.support.model_server import ModelServer, call, say
from tests.support.projects import (
    BUGGY,
    CALCULATOR,
    CHECK,
    FIXED,
    change_text,
    eventually,
    fields,
    served_by,
    start_korg,
)
from tests.support.serving import serving
from tests.support.swarm import Swarm, answer, writes
from tests.support.travels import FIRST, SECOND, THIRD, edited_poem, poem

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1400, "height": 850}) as context:
        yield context.new_page()


@pytest.fixture
def visit(page):
    """Open a server's cockpit. A script error, a policy violation or a foreign request fails."""
    problems = []

    def logged(message):
        # Chromium logs a policy violation as an error, and also each failed API request.
        if message.type == "error" and not (
            visit.failures_expected and message.text.startswith("Failed to load resource")
        ):
            problems.append(message.text)

    def visit(served, url=None, failures_expected=False):
        visit.failures_expected = failures_expected
        page.on("request", lambda r: r.url.startswith(f"{served.url}/") or problems.append(r.url))
        page.goto(url or served.page)
        if url is None:
            expect(page.locator("#connection")).to_have_text("Live")

    page.on("console", logged)
    page.on("pageerror", lambda error: problems.append(error.stack))
    yield visit
    # The server stops before the page closes, and that breaks its stream.
    assert [problem for problem in problems if "net::ERR_" not in problem] == []


def press(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name, exact=True).click()


def confirm(page, verb):
    press(page, verb, "#ask")
    expect(page.locator("#ask")).to_be_hidden()


def test_it_opens_on_the_prompts_with_panes_that_fit_an_agents_session(page, visit, folder):
    seqs = conversation(folder)
    with serving(folder) as served:
        visit(served)
        expect(page.locator("#cards > .prompt .asked")).to_have_text(["Tidy up", "Fix add"])
        fix, tidy = (page.locator(f"#prompt-{seq}") for seq in (seqs.fix, seqs.tidy))
        for shown in ("add returns the sum.", "return a + b", "1 check passed", "at list price"):
            expect(fix).to_contain_text(shown)
        expect(page.locator("#ledger")).to_be_hidden()
        expect(page.locator("#run")).to_contain_text(re.compile(r"Prompts2Steps4.*at list price"))
        expect(page.locator("#changed details details")).to_have_text("api/add.md")
        expect(page.locator("#gates")).to_be_hidden()
        assert "no data" not in page.locator("aside").text_content()

        expect(tidy.locator(".private")).to_contain_text(".envdeleted")
        page.locator(f"#step-{seqs.deletion}").get_by_text("deleted .env").click()
        expect(page.locator("#event .private")).to_contain_text(".envdeleted")
        assert SECRET not in page.content()

        press(page, "Close", "#inspector")
        press(page, "Files", "nav")
        press(page, "add.md", "#paths details details")
        expect(page.locator("#content")).to_contain_text("Sums.")


def test_steps_and_prompts_are_taken_back_where_they_stand_and_marked(page, visit, folder):
    seqs = conversation(folder)
    with serving(folder) as served:
        visit(served)
        press(page, "Undo", f"#step-{seqs.deletion}")
        confirm(page, "Undo")
        expect(page.locator(f"#step-{seqs.deletion} .badge")).to_have_text("undone")
        assert SECRET in (folder / ".env").read_text()

        press(page, "Undo", f"#prompt-{seqs.fix} .byline")
        confirm(page, "Undo")
        expect(page.locator(f"#prompt-{seqs.fix} .byline .badge")).to_have_text("undone")
        assert (folder / "calc.py").read_text() == BUGGY
        assert (folder / "docs/api/add.md").exists()

        press(page, "Rewind to before", f"#step-{seqs.note}")
        confirm(page, "Rewind")
        expect(page.locator(f"#step-{seqs.note} .badge")).to_have_text("rewound")
        assert not (folder / "docs/api/add.md").exists()
        page.reload()
        expect(page.locator("#session option")).to_have_text(
            ["All sessions", re.compile("Fix add")]
        )


def test_a_question_stays_put_and_no_key_answers_another(page, visit, folder):
    with staged(folder, "one", "First task") as one, serving(folder) as served:
        first = one.plan()
        visit(served)
        card = page.locator(f"#question-{first.seq}")
        card.get_by_label("Amendment").click()
        page.keyboard.type("Sa")
        expect(page.locator("aside")).to_be_visible()
        # The page is like this if the question loads before its session.
        page.locator("#cockpit").evaluate("cockpit => cockpit.classList.add('bare')")
        place = card.bounding_box()
        page.locator("#cockpit").evaluate("cockpit => cockpit.classList.remove('bare')")
        with staged(folder, "two", "Second task", lease=False) as two:
            two.approve(two.plan())
            second = two.build()
            other = page.locator(f"#question-{second.seq}")
            expect(other).to_contain_text("Second task")
            page.keyboard.type("y wh")
            assert card.bounding_box() == place

            one.approve(first)
            expect(card).to_contain_text("no longer waits")
            page.keyboard.type("y\n")
            expect(card.get_by_label("Amendment")).to_have_value("Say why")
            press(page, "Dismiss")
            page.keyboard.press("y")
            served.post("/api/decide", {"request": first.seq, "choice": "reject"}, 409)

            other.get_by_text("Second task").click()
            page.keyboard.press("x")
            expect(other).to_have_count(0)
            answers = [each for each in fields("DecisionMade") if each["request"] == second.seq]
            assert [each["choice"] for each in answers] == ["reject"]


def test_a_run_without_a_model_says_so_first_and_its_rejected_landing_reads_rejected(
    page, visit, folder
):
    write(folder, CALCULATOR)
    with serving(folder) as served:
        visit(served)
        press(page, "New campaign")
        expect(page.locator("#no-model")).to_contain_text("No model is set")
        page.get_by_label("Task").fill("Fix the failing test")
        page.get_by_label("Check command").fill(CHECK[1])
        press(page, "Start")
        expect(page.locator("#run")).to_contain_text("no model")
        press(page, "Approve")
        expect(page.locator(".question")).to_contain_text("return a + b")
        press(page, "Reject")
        expect(page.locator(".byline .badge")).to_have_text("rejected")
        expect(page.locator("#run .badge")).to_have_text("rejected")
        assert served.get("/api/projections/campaign")["status"] == "Failed"
    printed, _ = start_korg(folder, "sessions", "--json").communicate()
    assert [each["status"] for each in json.loads(printed)] == ["rejected"]


def test_a_run_that_ran_out_of_budget_is_resumed_with_its_own_model(page, visit, folder):
    write(folder, CALCULATOR)
    with ModelServer(Swarm(benjamin=writes({"calc.py": FIXED}))) as model:
        flags = *served_by(model), *CHECK, "--max-steps", "1"
        start_korg(folder, "--goal", "Fix add in calc.py", *flags).communicate()
        assert (folder / "calc.py").read_text() == BUGGY
        with serving(folder) as served:
            visit(served)
            expect(page.locator("#run")).to_contain_text(flags[flags.index("--model") + 1])
            press(page, "Resume", "#cards")
            expect(page.locator(".byline .badge")).to_have_text("succeeded")
            expect(page.locator(".prompt .patch")).to_contain_text("return a + b")
    assert (folder / "calc.py").read_text() == FIXED


def test_a_remark_is_added_and_the_work_is_sent_back(page, visit, folder):
    write(folder, CALCULATOR)
    fix = [
        call("write_file", path="calc.py", content=FIXED),
        say("It adds <b>now</b>.\nSee calc.py."),
    ]
    swarm = Swarm(benjamin=fix, opinion=answer(score=7, text="LOOKS-RIGHT"))
    with ModelServer(swarm) as model, serving(folder, *served_by(model)) as served:
        visit(served)
        press(page, "New campaign")
        page.get_by_label("Task").fill("Fix add in calc.py")
        page.get_by_label("Check command").fill(CHECK[1])
        press(page, "Start")
        question = page.locator(".question")
        expect(question).to_contain_text("Run this plan?")
        press(page, "Remark…")
        page.locator("#ask input").fill("BE-BRIEF")
        press(page, "Send", "#ask")
        expect(page.locator("#notices")).to_contain_text("next turn")
        press(page, "Approve")
        for shown in ("It adds <b>now</b>.", "LOOKS-RIGHT", "passed", "return a + b"):
            expect(question).to_contain_text(shown)
        page.get_by_label("Amendment").fill("SAY-WHY")
        press(page, "Send back")
        eventually(lambda: len(fields("ApprovalRequested")) == 3)
    assert "BE-BRIEF" in swarm.told("benjamin")[0]
    assert "SAY-WHY" in swarm.told("benjamin")[-1]


def test_a_campaign_is_started_and_approved_then_rewound_and_redone(page, visit, folder):
    write(folder, CALCULATOR)
    calc = folder / "calc.py"
    with (
        ModelServer(Swarm(benjamin=writes({"calc.py": FIXED}))) as model,
        serving(folder, *served_by(model)) as served,
    ):
        visit(served)
        expect(page.locator("#welcome")).to_contain_text("korg setup")
        press(page, "New campaign")
        page.get_by_label("Task").fill("Fix add in calc.py")
        page.get_by_label("Check command").fill(CHECK[1])
        press(page, "Start")

        expect(page.locator(".question")).to_contain_text("Make the failing test pass")
        expect(page).to_have_title(re.compile("Answer needed"))
        press(page, "Approve")
        expect(page.locator(".question .patch")).to_contain_text("return a + b")
        assert calc.read_text() == BUGGY
        page.keyboard.press("y")
        expect(page.locator("#run")).to_contain_text("succeeded")
        expect(page).to_have_title("project · korg")
        assert calc.read_text() == FIXED

        press(page, "Ledger")
        page.locator(".row").first.dispatch_event("pointerdown")
        page.keyboard.press("r")
        expect(page.locator("#ask")).to_contain_text("calc.py")
        assert calc.read_text() == FIXED
        press(page, "Rewind", "#ask")
        expect(page.locator("#notices")).to_contain_text("Rewind done")
        assert calc.read_text() == BUGGY

        press(page, "Abandoned")
        expect(page.locator(".row.abandoned").first).to_be_attached()
        press(page, "Redo", "header")
        press(page, "Redo", "#ask")
        expect(page.locator("#notices")).to_contain_text("Redo done")
        assert calc.read_text() == FIXED


def test_the_graph_the_slider_and_the_palette_lead_to_events(page, visit, folder):
    seqs = recorded_campaign(folder)
    with serving(folder) as served:
        visit(served)
        press(page, "Ledger")
        expect(page.locator(".lanes")).to_contain_text(re.compile("benjamin-fix.*benjamin-docs"))
        page.locator(f"#node-{seqs.fix}").click()
        expect(page.locator(f"#row-{seqs.fix}")).to_have_attribute("aria-selected", "true")
        expect(page.locator("#event .code .good")).to_have_text("+    return a + b")
        expect(page.locator("#event .code .good .syntax-keyword")).to_have_text("return")
        expect(page.locator("#plan")).to_contain_text("A model's opinion: 8/10 Small and clear.")

        page.locator("#slider").fill(str(seqs.prompt))
        press(page, f"From #{seqs.prompt} to the folder now")
        expect(page.locator("#content")).to_contain_text("`add` returns the sum.")
        # That took a snapshot, which a new event must not repeat.
        page.route("**/api/diff*", lambda route: route.fulfill(status=500))
        expect(page.locator("#position")).to_contain_text(f"of {served.append()}")
        expect(page.locator("#paths code")).to_have_text(["calc.py", "test_calc.py"])
        press(page, "calc.py", "#paths")
        expect(page.locator("#content .code.patch")).to_contain_text("return a - b")
        page.locator("#slider").fill(str(seqs.landing))
        expect(page.locator("#content .code.patch")).to_contain_text("return a + b")

        page.keyboard.press("Control+k")
        page.keyboard.type(f"{seqs.failure}\n")
        expect(page.locator("#event")).to_contain_text("AssertionError: -1 != 5")


def test_markup_and_escape_codes_stay_text_and_tampering_shows(page, visit, folder):
    seqs = captured_session(folder)
    with serving(folder) as served:
        visit(served)
        expect(page.locator(f"#step-{seqs.hostile}")).to_contain_text("<img src=x")
        press(page, "Ledger")
        page.get_by_label("Search the ledger").fill("onerror")
        expect(page.locator(".row")).to_have_count(1)
        page.locator(f"#row-{seqs.hostile} .seq").click()
        expect(page.locator("#event")).to_contain_text(HOSTILE.partition("\x1b")[0] + r"\x1b[31m")
        assert page.locator("img:not(h1 img)").count() == 0
        assert "\x1b" not in page.locator("body").text_content()

        expect(page.locator("#chain")).to_contain_text("verified")
        # The server refuses some reads of a ledger that was edited.
        visit.failures_expected = True
        change_text(b"make lint", b"make mint")
        expect(page.locator("#chain")).to_contain_text("invalid")


def test_an_amendment_survives_a_refresh_and_a_run_can_be_aborted(page, visit, folder):
    with staged(folder) as stage, serving(folder) as served:
        stage.plan()
        visit(served)
        press(page, "Ledger")
        page.get_by_label("Amendment").click()
        page.keyboard.type("Keep the")
        expect(page.locator(f"#row-{served.append()}")).to_be_attached()
        page.keyboard.type(" name\n")
        expect(page.locator(".question")).to_have_count(0)
        [decision] = fields("DecisionMade")
        assert (decision["choice"], decision["text"]) == ("amend", "Keep the name")

        press(page, "Abort…")
        press(page, "Abort", "#ask")
        eventually(lambda: fields("AbortRequested"))


def test_a_held_command_is_shown_as_text_and_rejected(page, visit, folder):
    with staged(folder) as stage, serving(folder) as served:
        visit(served)
        request = stage.ask("command", worker="benjamin", command="rm -r <b>", reason="Risky.")
        expect(page.locator(".question pre")).to_have_text("rm -r <b>")
        expect(page.locator(".question")).to_contain_text("benjamin wants to run this. Risky.")
        press(page, "Reject")
        expect(page.locator("#gates")).to_contain_text("1 rejected")
        [decision] = fields("DecisionMade")
        assert (decision["request"], decision["choice"]) == (request.seq, "reject")


def test_the_verdict_does_not_outlive_the_server(page, visit, folder):
    captured_session(folder)
    with serving(folder) as served:
        visit(served, failures_expected=True)
        expect(page.locator("#chain")).to_contain_text("verified")
    expect(page.locator("#chain")).to_have_text("Chain not checked")


def test_the_tail_is_followed_until_the_user_scrolls_up(page, visit, folder):
    with session(folder, "long") as recorder:
        first, *_ = [record_raw(recorder, "Note", {}, EventContext(None)).seq for _ in range(230)]
    with serving(folder) as served:
        visit(served)
        press(page, "the ledger")
        expect(page.locator(f"#row-{served.append()}")).to_be_in_viewport()
        # As when a pane grows for a moment, which moves the list without the user.
        page.locator("#scroller").evaluate("list => list.scrollBy(0, -16)")
        expect(page.locator(f"#row-{served.append()}")).to_be_in_viewport()
        page.locator("#scroller").hover()
        page.mouse.wheel(0, -10_000)
        press(page, "Load older events")
        expect(page.locator(f"#row-{first}")).to_be_attached()

        unseen = served.append()
        expect(page.locator("#latest")).to_contain_text("1 new event")
        expect(page.locator(f"#row-{unseen}")).to_have_count(0)
        page.locator("#latest").click()
        expect(page.locator(f"#row-{unseen}")).to_be_in_viewport()

        page.keyboard.press("Control+k")
        page.keyboard.type(f"{first}\n")
        expect(page.locator(f"#row-{first + 150}")).to_have_count(0)
        press(page, "Load newer events")
        expect(page.locator(f"#row-{first + 150}")).to_be_attached()
        press(page, "Load newer events")
        expect(page.locator(f"#row-{unseen}")).to_be_attached()
        expect(page.locator("#newer")).to_be_hidden()


def test_the_token_leaves_the_address_and_a_lost_server_is_found_again(page, visit, folder):
    captured_session(folder)
    with serving(folder) as served:
        visit(served, served.url, failures_expected=True)
        expect(page.locator("#locked")).to_contain_text("needs a token")
        page.goto(served.page)
        expect(page.locator("#connection")).to_have_text("Live")
        assert page.url == f"{served.url}/"

        page.route("**/api/events*", lambda route: route.abort())
        page.reload()
        expect(page.locator("#connection")).to_contain_text("Connection lost")
        page.unroute("**/api/events*")
        expect(page.locator("#connection")).to_have_text("Live")
        press(page, "Ledger")
        expect(page.locator(f"#row-{served.append()}")).to_be_attached()


def test_a_blamed_line_leads_to_its_step_which_is_named_forked_undone_and_restored(
    page, visit, folder
):
    seqs, file, dialog = edited_poem(folder), folder / "poem.txt", page.locator("#ask")
    with serving(folder) as served:
        visit(served, failures_expected=True)
        press(page, "Ledger")
        page.locator(f"#row-{seqs.first} .seq").click()
        page.keyboard.press("u")
        expect(dialog).to_contain_text("It cannot be undone")
        expect(dialog.get_by_role("button")).to_have_text(["Close"])
        press(page, "Close", "#ask")

        page.locator(f"#row-{seqs.third} .seq").click()
        page.keyboard.press("B")
        expect(page.locator(".blame")).to_contain_text("Polish [/x] the <b>poem")
        assert page.locator("img:not(h1 img), .blame b").count() == 0
        page.locator(".blame").get_by_text("onerror").click()
        expect(page.locator("#event .headline")).to_contain_text(f"#{seqs.second} ")

        press(page, "Checkpoints…")
        dialog.get_by_role("textbox").fill("tidy")
        page.keyboard.press("Enter")
        expect(page.locator(f"#row-{seqs.second} .checkpoint")).to_have_text("tidy")
        expect(page.locator("#marks")).to_have_text("tidy")

        press(page, "Fork…")
        page.keyboard.type(".\n")
        expect(dialog.get_by_role("alert")).not_to_be_empty()
        page.keyboard.type("./other\n")
        expect(page.locator("#notices")).to_contain_text("Forked")
        assert (folder.parent / "other/poem.txt").read_text() == poem(FIRST, SECOND)

        press(page, "Undo…")
        press(page, "Undo", "#ask")
        expect(page.locator("#notices")).to_contain_text("Undo done")
        assert file.read_text() == poem(THIRD)

        page.keyboard.press("C")
        press(page, "Restore tidy", "#ask")
        press(page, "Restore", "#ask")
        expect(page.locator("#notices")).to_contain_text("Restore done")
        assert file.read_text() == poem(FIRST, SECOND)
