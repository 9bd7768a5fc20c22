"""`braid chat`, in a terminal and in a pipe."""

import os
import pty
import select
import subprocess

import pytest

import scripted_model

SCRIPT = {"": "A greeting.\n</think>\n\nHello \x1b[31m you!", "é": "French, then.\n</think>\n\nBonjour."}


@pytest.fixture
def scripted(tmp_path):
    scripted_model.write(SCRIPT, tmp_path)
    return tmp_path


class Terminal:
    def __init__(self, *command):
        self.descriptor, end = pty.openpty()
        session = ["setsid", "--ctty", *map(str, command)]
        self.process = subprocess.Popen(
            session, stdin=end, stdout=end, stderr=end, env={"TERM": "xterm", "PATH": os.defpath}
        )
        os.close(end)
        self.unread = b""

    def until(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.descriptor], [], [], 60)[0], self.unread
            self.unread += os.read(self.descriptor, 1 << 16)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def type(self, keys):
        self.until("> ")
        os.write(self.descriptor, keys.encode())


@pytest.fixture
def terminal(braid):
    opened = []

    def start(*arguments):
        opened.append(Terminal(braid, "chat", *arguments, "--no-weight-cache"))
        return opened[-1]

    yield start
    for each in opened:
        each.process.kill()
        each.process.wait()
        os.close(each.descriptor)


def test_reasoning_is_dim_lines_can_be_edited_and_the_speed_follows(terminal, scripted):
    chat = terminal(scripted)
    chat.type("Hié\x7f\r")
    shown = chat.until("tokens/s")
    assert "\x1b[2mA gre\x1b[0m" in shown and "Hello \ufffd[31m you!" in shown
    chat.type("\x1b[A\x01é\r")
    assert "Bonjour." in chat.until("tokens/s")
    assert not chat.until(" cached").endswith(" 0")
    chat.type("\x1b[200~one\r\r/exit\x1b[201~\r")
    chat.until("tokens/s")
    chat.type("\x04")
    assert chat.process.wait(30) == 0


def test_ctrl_c_stops_a_reply_or_drops_a_line_and_the_chat_goes_on(terminal, model_with):
    chat = terminal(model_with(), "--ignore-eos")
    chat.type("Hi\r")
    chat.until("\x1b[2m")
    os.write(chat.descriptor, b"\x03")
    chat.until("stopped; ")
    chat.type("half a line")
    chat.until("half a line")
    os.write(chat.descriptor, b"\x03")
    chat.type("/exit\r")
    assert chat.process.wait(30) == 0


def test_in_a_pipe_the_answers_alone_go_to_standard_output(run, scripted):
    lines = ["\ufeffé\r", "", "/nonsense", "/clear", '"""', "two", "/exit", '"""', "/think off", "/retry"]
    result = run("chat", scripted, input="\n".join(lines))
    assert (result.returncode, result.stdout) == (0, f"Bonjour.\nHello \x1b[31m you!\n{SCRIPT['']}\n")
    assert "French, then." in result.stderr and "no command /nonsense" in result.stderr


def test_a_message_that_is_too_long_loses_nothing(run, scripted):
    result = run("chat", scripted, "--max-model-len", 100, input="é" * 100 + "\nHi\n")
    assert "maximum context length" in result.stderr and result.stdout.startswith("Hello")
