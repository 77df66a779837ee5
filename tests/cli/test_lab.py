import json
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, Request, build_opener

import pytest

RULE_SOURCE = """
import hebbkit as hk

@hk.rule(activation="step")
def doubled(s):
    return 2 * (s.target - s.y)
"""


def test_the_lab_serves_a_users_rule_and_table_until_interrupted(tmp_path):
    (tmp_path / "rules.py").write_text(RULE_SOURCE)
    (tmp_path / "fruit.csv").write_text("width,height,kind\n1,2,pear\n2,1,apple\n")
    arguments = ["fruit.csv", "--target", "kind", "--rule", f"{tmp_path}/rules.py:doubled"]
    with subprocess.Popen(
        [sys.executable, "-m", "hebbkit", "lab", "--no-browser", *arguments],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job ignores it
    ) as server:
        try:
            url = next(word for word in server.stdout.readline().split() if "://" in word)
            opener = build_opener(ProxyHandler({}))
            page = opener.open(url).read().decode()
            values = {"weights": "0, -1", "learning_rate": 1}
            body = json.dumps({"lesson": "playground", "values": values}).encode()
            request = Request(f"{url}scene", body, {"Content-Type": "application/json"})
            scene = json.load(opener.open(request))["scene"]
        finally:
            server.send_signal(signal.SIGINT)
        assert (server.wait(timeout=60), server.stderr.read()) == (0, "")
    assert '"initial_lesson":"playground"' in page
    assert scene["table"]["rows"][1][scene["table"]["header"].index("w")] == "(2, 3)"
    assert scene["charts"][0]["x_label"] == "width"
    assert "d = 0 for apple, and 1 for pear." in scene["notes"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--target", "last"], "need a table"),
        (["missing.csv"], "missing.csv"),
        (["--rule", "missing.py:name"], "missing.py"),
        (["--rule", "reinforce"], "rewards"),
    ],
)
def test_invalid_arguments_fail_before_the_server_starts(hebbkit, arguments, message):
    result = hebbkit("lab", "--no-browser", *arguments)
    assert (result.status, result.out) == (1, "")
    assert message in result.err
