"""aider, `transformers chat` and guidellm."""

import json
import subprocess

import pytest

from scripts import ASK, reply


def test_aider_applies_and_commits_an_edit(serve_script, programs):
    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=programs.folder, text=True).strip()

    edited = 'def greet():\n    return "Grüezi"\n'
    server = serve_script(
        {
            ASK: reply("One word changes.", f"greet.py\n```\n{edited}```"),
            "@": reply("Sum up this diff.", "feat: speak Swiss"),  # the request for a commit message ends in a hunk
        }
    )
    (programs.folder / "greet.py").write_text('def greet():\n    return "Hello"\n')
    git("init", "--quiet")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    git("add", "greet.py")
    git("commit", "--quiet", "--message", "Start")
    limits = {"max_input_tokens": 32768, "max_output_tokens": 4096, "litellm_provider": "openai", "mode": "chat"}
    (programs.home / "models.json").write_text(json.dumps({"openai/qwen3.5": limits}))

    output = programs.run(
        "aider/bin/aider",
        *("--model", "openai/qwen3.5", "--model-metadata-file", programs.home / "models.json"),
        *("--no-check-update", "--no-analytics", "--no-show-release-notes", "--no-show-model-warnings"),
        *("--yes-always", "--no-pretty", "--no-gitignore", "--no-fancy-input", "greet.py"),
        env={"OPENAI_API_BASE": f"{server.url}/v1", "OPENAI_API_KEY": "none", "LITELLM_LOCAL_MODEL_COST_MAP": "True"},
        typed=f"Translate the greeting {ASK}\n",
    )
    assert (programs.folder / "greet.py").read_text() == edited
    assert "One word changes." in output
    assert git("log", "-1", "--format=%s") == "feat: speak Swiss"
    assert len(server.generations()) == 2


def test_transformers_chat_holds_a_conversation(serve_script, programs):
    server = serve_script({ASK: reply("A greeting.", "Good morning!"), "^": reply("They leave.", "Farewell, friend.")})
    typed = f"Hello {ASK}\nBye ^\n!exit\n"
    output = programs.run("torch/bin/transformers", "chat", "qwen3.5", f"{server.url}/v1", typed=typed)
    assert output.index("Good morning!") < output.index("Farewell, friend.")
    assert "A greeting." not in output
    assert len(server.generations()) == 2
    assert server.bodies()[-1]["messages"][1]["content"] == "Good morning!"


@pytest.mark.parametrize("route", ["/v1/chat/completions", "/v1/completions", "/v1/responses"])
@pytest.mark.parametrize("template", ["own-template"], indirect=True)
def test_guidellm_gets_the_lengths_that_it_asks_for(serve_script, programs, tmp_path, route):
    server = serve_script({"": reply("Short.", "Yes.")})  # so only ignore_eos can make 16 tokens
    programs.run(
        "torch/bin/guidellm",
        *("run", "--backend", f"kind=openai_http,target={server.url},request_format={route}"),
        *("--profile", "kind=concurrent,streams=2", "--constraint", "kind=max_requests,count=6"),
        *("--tokenizer", f"kind=hf_auto,model={tmp_path / 'model'}"),
        *("--data", "kind=synthetic_text,prompt_tokens=64,output_tokens=16"),
        *("--output", "kind=json,path=report.json", "--disable-progress"),
        env={"HF_HUB_OFFLINE": "1"},
    )
    generations = server.generations()
    assert [(each.route, each.completion_tokens) for each in generations] == [(route, 16)] * 6
    (benchmark,) = json.loads((programs.folder / "report.json").read_text())["benchmarks"]
    requests = benchmark["requests"]["successful"]
    assert sorted((each["prompt_tokens"], each["output_tokens"]) for each in requests) == sorted(
        (each.prompt_tokens, 16) for each in generations
    )
    assert all(each["time_to_first_token_ms"] > 0 for each in requests)
