"""The page in Chromium, before real servers."""

import base64
import contextlib
import json
import re

from playwright.sync_api import expect

import images
import scripted_model
from browser import PHONE, ask, button, chats_of, finished_reply
from conversations import metrics, wait_for
from prefix_proxy import PrefixProxy
from scripts import CHAT, user

MARKUP = '<img src=x onerror="alert(1)"><script>alert(2)</script>'
CODE = "print('a rather long line, which is far wider than the screen of any phone')"
ANSWER = f"## Plan\n\n1. **Weigh** flour\n   - sift\n\n| Item | Grams |\n|:--|--:|\n| rye | 500 |\n\n```py\n{CODE}\n```"
SCRIPT = {
    "": f"Bread, it seems.\n</think>\n\n{ANSWER}",
    "^": f"Sly <iframe src=y>\n</think>\n\n{MARKUP} [go](javascript:void) ![pixel](https://far.invalid/p.png)",
    "~": "Quick.\n</think>\n\nOne, two, three, and so forth until ZZZZZZZZZ finally.",
}


def test_a_chat_with_edits_retries_and_settings(open_page, serve_script):
    server = serve_script(SCRIPT)
    page = open_page(server.url, permissions=["clipboard-read", "clipboard-write"])
    reply = ask(page, "How do I bake a loaf?")
    expect(reply.get_by_role("heading", level=2)).to_have_text("Plan")
    expect(reply.locator("ol ul li")).to_have_text("sift")
    expect(reply.get_by_role("cell")).to_have_text(["rye", "500"])
    expect(reply.get_by_text("Bread, it seems.")).to_be_hidden()
    reply.get_by_text("Thought for").click()
    expect(reply.get_by_text("Bread, it seems.")).to_be_visible()
    for name, copied in (("Copy code", CODE), ("Copy reply", ANSWER)):
        button(reply, name).click()
        expect(button(reply, name).locator("use")).to_have_attribute("href", "#i-done")
        assert page.evaluate("navigator.clipboard.readText()") == copied

    before = metrics(server)
    facts = ask(page, "And then?").locator(".facts").inner_text()
    history = [*user("How do I bake a loaf?"), {"role": "assistant", "content": ANSWER}]
    assert chats_of(page)[-1]["messages"] == history + user("And then?")
    grown = {name: int(value - before[name]) for name, value in metrics(server).items()}
    cached, prompt = grown["braid_cached_tokens_total"], grown["braid_prompt_tokens_total"]
    assert cached > 0 and f"{cached} of {prompt} prompt tokens cached" in facts
    written = server.post(CHAT, messages=history + user("And then?"))["usage"]["completion_tokens"]
    assert re.match(rf"[\d.,]+ tokens/s\s+{written} tokens", facts)

    button(page, "Retry").last.click()
    finished_reply(page, 1)
    assert len(chats_of(page)) == 3 and chats_of(page)[2] == chats_of(page)[1]

    button(page, "Settings").click()
    page.get_by_label("System prompt").fill("Be brief.")
    page.get_by_label("Temperature").fill("0")
    page.get_by_label("Token limit").fill("3")
    page.get_by_label("Thinking").select_option("Off")
    button(page, "Done").click()
    page.reload()
    button(page, "Edit").first.click()
    page.get_by_label("Edit message").fill("Count ~")
    button(page, "Save and send").click()
    expect(finished_reply(page, 0)).to_contain_text("Cut off at the token limit")
    expect(page.get_by_role("article")).to_have_count(2)
    sent = chats_of(page)[-1]
    assert sent["messages"] == [{"role": "system", "content": "Be brief."}, *user("Count ~")]
    assert (sent["temperature"], sent["max_tokens"], sent["enable_thinking"]) == (0, 3, False)

    button(page, "New chat").click()
    page.reload()
    expect(page.get_by_role("article")).to_have_count(0)


def test_a_refused_message_is_not_sent_again(open_page, start_server, models):
    page = open_page(start_server(models / "llama", "--threads", 1, "--cache-memory", "8MiB").url)
    button(page, "Settings").click()
    page.get_by_label("Token limit").fill("3")
    button(page, "Done").click()
    expect(ask(page, "too long " * 5000).get_by_role("alert")).to_contain_text("context")
    expect(ask(page, "Hi")).to_contain_text("3 tokens")
    assert chats_of(page)[-1]["messages"] == user("Hi")


def test_text_stays_text_and_the_engine_shows_nobody_elses(open_page, serve_script):
    server = serve_script(SCRIPT, "--served-model-name", MARKUP)
    for secret in ("first", "second"):
        server.post(CHAT, messages=user(f"A private matter of some length, the {secret} of two. " * 2))
    page = open_page(server.url)
    reply = ask(page, f"{MARKUP} **mine** ^")
    reply.get_by_text("Thought for").click()
    expect(button(page, f"{MARKUP} **mine** ^")).to_be_visible()
    expect(page.get_by_role("article", name="You")).to_have_text(f"{MARKUP} **mine** ^")
    expect(reply).to_contain_text(f"Sly <iframe src=y>{MARKUP} [go](javascript:void) pixel")
    expect(page.locator("#served")).to_have_text(MARKUP)
    assert page.locator("header, nav, main, aside").locator("img, script, iframe").count() == 0
    assert page.get_by_role("link").get_attribute("href") == "https://far.invalid/p.png"

    engine = page.get_by_role("complementary", name="Engine")
    expect(engine).to_be_hidden()
    button(page, "Engine").click()
    expect(engine.locator("#finished")).to_have_text("3")
    expect(engine.get_by_role("listitem").locator("b")).to_have_text(["New", "Diverged", "New"])
    wait_for(lambda: metrics(server)["braid_idle_reads_waiting"] == 0)
    snapshots = metrics(server)['braid_cache_bytes{kind="snapshot"}'] / 2**20
    expect(engine.locator("#legend .snapshot dd")).to_have_text(f"{round(snapshots + 1e-6, 1):g} MiB")
    expect(engine).to_contain_text("A cell is 256 KiB. This is 1/4 of it")
    assert abs(engine.locator("#arena .snapshot").count() - 4 * snapshots) <= 0.5
    assert "private" not in page.content().lower()
    assert "Failed to set" in page.evaluate(
        "() => { try { document.body.innerHTML = 'a'; } catch (error) { return error.message; } }"
    )
    assert "TrustedHTML" in page.faults.pop()


def test_by_keyboard_with_a_key_behind_a_prefix(open_page, serve_script):
    server = serve_script(SCRIPT, "--api-key", "sésame")
    with contextlib.closing(PrefixProxy(server.port)) as proxy:
        page = open_page(proxy.url)
        keys, message = page.keyboard, page.get_by_label("Message", exact=True)
        expect(page.get_by_label("API key")).to_be_focused()
        keys.type("wrong\n")
        expect(page.get_by_role("alert")).to_have_text("The server does not take this key.")
        keys.type("sésame\n")
        expect(message).to_be_focused()

        proxy.hold_at = b"ZZZ"
        keys.type("Count")
        keys.press("Shift+Enter")
        keys.type("~\n")
        reply = page.get_by_role("article", name="Reply").first
        expect(reply).to_contain_text("One, two, three")
        expect(button(page, "Stop")).to_be_visible()
        keys.press("Escape")
        expect(finished_reply(page, 0)).to_contain_text("Stopped")
        proxy.cuts = True
        proxy.release.release(2)

        keys.press("ArrowUp")
        expect(page.get_by_label("Edit message")).to_have_value("Count\n~")
        keys.type("!\n")
        expect(page.get_by_role("alert")).to_have_text("The connection broke before the reply ended.")
        expect(reply).to_contain_text("One, two, three")

        proxy.hold_at = None
        page.reload()
        finished_reply(page, 0)
        expect(message).to_be_focused()
        keys.press("Shift+Tab")
        keys.press("Shift+Tab")
        expect(button(page, "Retry")).to_be_focused()
        keys.press("Enter")
        expect(finished_reply(page, 0)).to_contain_text("finally.")
        expect(message).to_be_focused()
        assert chats_of(page)[-1]["messages"] == user("Count\n~!")
        assert all(request.url.startswith(proxy.url) and "same" not in request.url for request in page.sent)


def test_images_are_picked_pasted_and_dropped(open_page, start_server, models):
    server = start_server(
        models / images.MODEL, "--threads", 1, "--cache-memory", "8MiB", "--max-model-len", 300, "--seed=1"
    )
    page = open_page(server.url)
    png, gif = images.encode(images.drawing()), images.encode(images.drawing(), "GIF")
    with page.expect_file_chooser() as chooser:
        button(page, "Attach files").click()
    picked = {"picked.png": png, "notes.png": b"text", "spare.png": png}
    chooser.value.set_files([{"name": name, "mimeType": "image/png", "buffer": data} for name, data in picked.items()])
    expect(page.get_by_role("alert")).to_have_text("notes.png is not an image that this browser can read.")
    button(page, "Remove spare.png").click()
    for event, kind, data in (("paste", "png", png), ("drop", "gif", gif)):
        page.get_by_label("Message", exact=True).evaluate(
            """(field, [event, kind, bytes]) => {
              const data = new DataTransfer();
              data.items.add(new File([new Uint8Array(bytes)], event, { type: `image/${kind}` }));
              const options = { clipboardData: data, dataTransfer: data, bubbles: true };
              field.dispatchEvent(new (event === "paste" ? ClipboardEvent : DragEvent)(event, options));
            }""",
            [event, kind, list(data)],
        )
    expect(ask(page, "What?")).to_contain_text("prompt tokens cached")
    expect(page.get_by_role("article", name="You").get_by_role("img")).to_have_count(3)
    urls = [part["image_url"]["url"] for part in chats_of(page)[0]["messages"][0]["content"][:-1]]
    assert urls[:2] == [images.data_url(png)] * 2
    assert base64.b64decode(urls[2].partition(",")[2]).startswith(b"\xff\xd8")
    assert metrics(server)["braid_images_encoded_total"] == 2


def test_on_a_dark_phone(open_page, serve_script):
    server = serve_script(SCRIPT, "--max-model-len", 600)
    page = open_page(server.url, color_scheme="dark", **PHONE)
    overflow = (
        "Math.max(...[...document.querySelectorAll('html, #scroller, aside, nav')].map((node) => node.scrollWidth))"
    )
    ask(page, "word" * 30)
    assert page.evaluate(overflow) == 360
    page.set_viewport_size({"width": 360, "height": 350})  # as when its keyboard opens
    expect(button(page, "Retry")).to_be_in_viewport()
    assert max(map(int, re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor")))) < 50

    alert = ask(page, "x" * 900).get_by_role("alert")
    expect(alert).to_have_text(json.loads(server.request("POST", CHAT, chats_of(page)[-1]).data)["error"]["message"])
    page.get_by_label("Files to attach").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": b""})
    expect(page.locator("#notice")).to_contain_text("cannot see images")

    button(page, "Conversations").tap()
    assert page.evaluate(overflow) == 360
    button(page, "word" * 20).tap()
    expect(page.get_by_role("navigation")).to_be_hidden()
    button(page, "Engine").tap()
    expect(page.locator("#finished")).to_have_text("1")
    assert page.evaluate(overflow) == 360
    server.kill()
    expect(page.locator("#served")).to_have_text("The server cannot be reached.")


def test_text_files_go_with_the_question(open_page, serve_script, tmp_path):
    page = open_page(serve_script(SCRIPT).url)
    picked = {
        "notes.md": "\ufeffRye\r\n```\r\n<b>é</b>\r\n".encode(),
        "wide.csv": "a;é\n".encode("utf-16"),
        "old.txt": "café".encode("cp1252"),
        "paper.pdf": b"%PDF-1.7",
        "huge.log": b"a" * (4 * 2**20 + 1),
        "spare.txt": b"no",
    }
    for name, data in picked.items():
        (tmp_path / name).write_bytes(data)
    page.get_by_label("Files to attach").set_input_files([tmp_path / name for name in picked])
    expect(page.get_by_role("alert")).to_have_text(
        re.compile(r"^old.txt is not UTF-8 .* paper.pdf is neither text .* huge.log has .* may have 4 MiB.$")
    )
    button(page, "Remove spare.txt").click()
    ask(page, "Compare")
    expect(page.get_by_role("article", name="You")).to_have_text("notes.md3 lineswide.csv1 lineCompare")
    button(page, "Edit").click()
    button(page, "Remove notes.md").click()
    button(page, "Save and send").click()
    finished_reply(page, 0)
    notes, wide = "File: notes.md\n````\nRye\n```\n<b>é</b>\n````\n\n", "File: wide.csv\n```\na;é\n```\n\n"
    assert [chat["messages"] for chat in chats_of(page)] == [user(f"{notes}{wide}Compare"), user(f"{wide}Compare")]


def test_it_picks_among_the_models_that_can_chat(open_page, start_server, tmp_path):
    for name in ("rye", "oat"):
        (tmp_path / name).mkdir()
        scripted_model.write({"": f"Hm.\n</think>\n\nI am {name}."}, tmp_path / name)
    server = start_server(tmp_path / "rye", tmp_path / "oat", "--threads=1", "--cache-memory=64MiB")
    listed = json.loads(server.request("GET", "/v1/models").data)
    rye, oat = (model["id"] for model in listed["data"])
    page = open_page(server.url)
    page.get_by_label("Model").select_option(oat)
    expect(ask(page, "Who?")).to_contain_text("I am oat.")

    listed["data"].insert(0, {"id": "vectors", "tasks": ["embedding"]})
    page.route("**/v1/models", lambda route: route.fulfill(json=listed))
    page.reload()
    expect(page.get_by_label("Model").get_by_role("option")).to_have_text([rye, oat])
    expect(page.get_by_label("Model")).to_have_value(oat)
    page.get_by_label("Model").select_option(rye)
    finished_reply(page, 0)
    expect(ask(page, "And you?")).to_contain_text("I am rye.")
    expect(page.locator("#served")).to_have_text(rye)


def test_watching_keeps_no_model_loaded_and_rests_in_a_hidden_tab(open_page, start_server, hub):
    server = start_server("--threads=1", "--model-timeout", 1.5, "--max-model-len", 64, "--seed=1", env=hub.environment)
    page = open_page(server.url)
    button(page, "Engine").click()
    expect(page.locator("#served")).to_have_text("No model is loaded")
    page.get_by_label("Message", exact=True).press_sequentially("Hi\n")
    expect(page.get_by_label("Model")).to_be_focused()
    page.keyboard.type("owner/tiny\n")
    expect(finished_reply(page, 0)).to_contain_text("prompt tokens cached")
    server.wait_for_log("unloading owner/tiny")

    page.clock.install()
    page.reload()
    expect(page.locator("#models option")).to_have_attribute("value", "owner/tiny")
    set_hidden = """(value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(set_hidden, True)
    page.evaluate("() => { const real = fetch; window.calls = 0; window.fetch = (...all) => (++calls, real(...all)); }")
    page.clock.run_for(60_000)
    assert page.evaluate("calls") == 0
    with page.expect_request("**/stats"):
        page.evaluate(set_hidden, False)
