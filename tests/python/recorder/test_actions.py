"""Actions, against real servers on loopback. moto cannot stop a SageMaker job, so that one call meets a stand-in."""

import base64
import contextlib
import email
import email.policy
import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from alerting import ENDLESS, SAVE, always, fired, input_bound_trace, watching
from live import running, stderr_so_far, wait_until
from support import SITE, pick, report, run, script, show
from test_sagemaker import Timeline

SECRET = "T0pSecret"


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(autouse=True)
def own_services(own_folder, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    variables = {
        "PYTHONPATH": str(SITE),
        "STEPSCOPE_PYTHON": sys.executable,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": "eu-west-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed_port()}",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def act(*actions, options=(), **keywords):
    """On a trace with one warning."""
    words = [word for action in actions for word in ("--action", action)]
    return run("watch", input_bound_trace(), *words, *options, **keywords).stderr


@contextlib.contextmanager
def serving(answer):
    """Gives the server's address and its requests. `answer` takes those, and gives a status and a body."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append({"path": self.path, "headers": self.headers, "body": body})
            status, reply = answer(requests)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def test_a_command_gets_the_finding_on_its_input_and_never_in_its_line():
    rule = {"rules": {"odd": {"sql": "select '$(touch pwned) `touch pwned` ''; touch pwned' as summary"}}}
    act(f"odd={SAVE}", f"input_bound={SAVE} ", options=["--rule-file", script(json.dumps(rule), "rules.json")])
    by_rule = {finding["rule"]: finding for finding in fired()}
    assert by_rule["odd"]["summary"].startswith("$(touch") and not Path("pwned").exists()
    assert report("trace.json")["findings"][0].items() <= by_rule["input_bound"].items()
    assert by_rule["odd"]["run"] == str(Path("trace.json").resolve())


@pytest.mark.parametrize(
    ("when", "options", "count"),
    [
        ("critical", [], 0),
        ("hang,straggler", [], 0),
        ("hang,input_bound", [], 1),
        ("input_bound", ["--rule", "input_bound.warn_share=0.9"], 0),
        ("input_bound,info", ["--rule", "input_bound.warn_share=0.9"], 1),
    ],
)
def test_when_an_action_applies(when, options, count):
    act(f"{when}={SAVE}", options=options)
    assert len(fired()) == count


def test_a_command_runs_in_the_users_own_environment():
    job = sys.executable, script("import stepscope\nwith stepscope.step(): pass")
    run("record", "-o", "run", *always(), "--action", 'command:echo "$PYTHONPATH,$STEPSCOPE_RUN" > seen', *job)
    assert Path("seen").read_text() == f"{SITE},\n"


@pytest.mark.quiet
def test_a_command_that_fails_or_hangs_is_a_warning_and_the_next_still_runs():
    rules = script("action_timeout_s: 2", "rules.yaml")
    warnings = act("command:exit 7", "command:sleep 170 | cat", SAVE, options=["--rule-file", rules])
    assert "exited with status 7" in warnings and "did not finish within 2 s" in warnings and len(fired()) == 1


def test_a_webhook_is_tried_again_and_its_secrets_stay_out_of_messages_and_the_folder():
    script("import stepscope\nfor _ in range(3):\n    with stepscope.step(): pass\nraise SystemExit(3)")
    script("raise SystemExit('this hid the real module')", "json.py")
    Path("job").mkdir()
    Path("train.py").rename("job/train.py")
    with serving(lambda requests: (503 if len(requests) < 2 else 200, {})) as (address, requests):
        action = f"stepped=webhook:http://me:{SECRET}%21@{address}/{SECRET}?key={SECRET}"
        result = run("record", "-o", "run", *always(), "--action", action, sys.executable, "job/train.py", status=3)
    assert pick(requests, "path") == [f"/{SECRET}?key={SECRET}"] * 2
    assert base64.b64decode(requests[1]["headers"]["Authorization"].split()[1]).decode() == f"me:{SECRET}!"
    assert requests[1]["body"]["rule"] == "stepped" and "it has stepped" in requests[1]["body"]["text"]
    assert f"action taken for stepped: webhook to {address}" in result.stderr and SECRET not in result.stderr
    for path in Path("run").rglob("*"):
        assert SECRET not in str(path) and (path.is_dir() or SECRET.encode() not in path.read_bytes())


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (404, 1), (302, 1)])
def test_tries_are_bounded(status, tries):
    with serving(lambda requests: (status, {})) as (address, requests):
        warning = act("webhook:$HOOK", env={"HOOK": f"http://{address}/{SECRET}"})
    assert len(requests) == tries and f"status {status}" in warning and SECRET not in warning


def test_a_server_that_is_closed_or_silent():
    assert "Connection refused" in act(f"webhook:http://127.0.0.1:{closed_port()}/")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        rules = script("action_timeout_s: 1", "rules.yaml")
        warning = act(f"webhook:http://127.0.0.1:{silent.getsockname()[1]}/", options=["--rule-file", rules])
    assert "did not finish within" in warning


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
def test_email():
    from aiosmtpd.controller import Controller
    from aiosmtpd.smtp import AuthResult

    received = []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            received.append(envelope)
            return "250 OK"

    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=login.password == SECRET.encode(), handled=False)

    port = closed_port()
    server = Controller(Mailbox(), "127.0.0.1", port, ready_timeout=60, authenticator=check, auth_require_tls=False)
    server.start()
    try:
        act("email:a@example.org", env={"STEPSCOPE_SMTP": f"smtp://me:{SECRET}@127.0.0.1:{port}?from=me@example.org"})
        warning = act("email:b@example.org", env={"STEPSCOPE_SMTP": f"smtp://me:not{SECRET}@127.0.0.1:{port}"})
    finally:
        server.stop()
    [envelope] = received
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (envelope.mail_from, envelope.rcpt_tos) == ("me@example.org", ["a@example.org"])
    assert "input_bound" in message["Subject"] and "num_workers" in message.get_content()
    assert "refused the login" in warning and SECRET not in warning


@pytest.mark.slow
def test_sagemakers_json_sends_email_and_sms_through_sns(monkeypatch):
    from moto.server import ThreadedMotoServer
    from moto.sns.models import sns_backends

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        wanted = [{"name": "email", "endpoint": "a@example.org"}, {"name": "sms", "endpoint": "+15550100123"}]
        assert act(json.dumps(wanted)).count("action taken") == 2
    finally:
        server.stop()
    sns = sns_backends["123456789012"]["eu-west-1"]
    [topic] = sns.topics.values()
    policies = [json.loads(entry.attributes["FilterPolicy"]) for entry in sns.subscriptions.values()]
    assert (topic.name, policies) == ("SMDebugRules", [{"email": ["a@example.org"]}, {"phone_num": ["+15550100123"]}])
    assert [sent[2] for sent in topic.sent_notifications] == ["SMDebugRule:input_bound fired"] * 2
    assert "waits for data" in topic.sent_notifications[0][1]


@pytest.mark.slow
def test_a_sagemaker_job_is_stopped_only_if_one_matches(monkeypatch):
    def sagemaker(requests):
        names = [name for name in ("bert-1", "bert-2", "vit-1", "my-vit-2") if requests[-1]["body"].get("NameContains")]
        return 200, {"TrainingJobSummaries": [{"TrainingJobName": name} for name in names]}

    Timeline().steps(range(3)).write()
    actions = ["--action", "stoptraining:bert", "--action", '{"name": "stoptraining", "training_job_prefix": "vit"}']
    with serving(sagemaker) as (address, requests):
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        with watching("job", *always(), *actions):
            wait_until(lambda: "action taken" in Path("watch.txt").read_text())
    stops = [request["body"] for request in requests if request["headers"]["X-Amz-Target"].endswith("StopTrainingJob")]
    assert stops == [{"TrainingJobName": "vit-1"}]
    assert "2 running jobs have names that start with 'bert'" in Path("watch.txt").read_text()


def test_a_missing_extra_names_the_command_that_installs_it():
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    message = act("sms:+15550100", status=2, env={"STEPSCOPE_PYTHON": "bare/bin/python"})
    assert "stepscope[aws]" in message and "-m pip install boto3" in message
    assert "cannot run nowhere" in act("sms:+15550100", status=2, env={"STEPSCOPE_PYTHON": "nowhere"})


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("stpo", "did you mean 'stop'?"),
        (f"https://127.0.0.1/{SECRET}", "did you mean 'webhook'?"),
        ("hnag=stop", "did you mean 'hang'?"),
        ("stop:KILL", "the signal is one of"),
        ("command", "needs a target"),
        ("capture:0", "a number of steps"),
        (f"webhook:ftp://127.0.0.1/{SECRET}", "starts with http://"),
        ("webhook:$NO_SUCH_HOOK", "NO_SUCH_HOOK is not set"),
        ("email:a@example.org", "set STEPSCOPE_SMTP"),
        ("sms:555", "country's code"),
        ("stoptraining", "the job's name"),
        ('{"name": "email"}', 'needs an "endpoint"'),
        ('[{"name": "fax"}]', "stoptraining, email or sms"),
        ('{"name": ', "wrong at character"),
    ],
)
def test_a_wrong_action_is_refused_before_the_job_starts(action, message):
    refusal = run("record", "--action", action, "--", "touch", "started", status=125).stderr
    assert message in refusal and SECRET not in refusal and os.listdir() == []
    assert message in act(action, status=2)


def test_stop_signals_the_job_once_and_it_ends_in_its_own_way():
    script(ENDLESS)
    with running(*always(), "--action", "stop", "--action", "stop:TERM") as job:
        assert job.wait(60) == 0
    assert Path("signals.txt").read_text() == f"{signal.SIGTERM:d}\n" and "Recorded in run" in stderr_so_far()


def test_a_watcher_stops_the_job_through_its_folder_and_past_a_shell_script():
    command = ["sh", "-c", f"{sys.executable} {script(ENDLESS)}; true"]
    with running(command=command) as job, watching("run", *always(), "--action", "stop:USR1") as watcher:
        assert (job.wait(60), watcher.wait(60)) == (128 + signal.SIGUSR1, 0)
    assert Path("signals.txt").read_text() == f"{signal.SIGUSR1:d}\n"


def test_a_hung_job_is_stopped():
    script("""
        import time, stepscope
        for step in range(5):
            with stepscope.step():
                time.sleep(170 if step == 4 else 0.01)
    """)
    with running("--stall-seconds", "1", "--action", "hang=stop") as job:
        assert job.wait(60) == 128 + signal.SIGTERM
    assert "action taken for hang: stop" in stderr_so_far()


@pytest.mark.torch
def test_capture_takes_a_detailed_window():
    script("""
        import glob, time, torch
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        while not glob.glob("run/windows/**/*.pt.trace.json*", recursive=True):
            model(torch.ones(2, 4)).sum().backward()
            optimizer.step()
            time.sleep(0.01)
    """)
    with running(*always(), "--action", "stepped=capture:2") as job:
        assert job.wait(120) == 0
    assert dict(pick(show("ops", "run"), "name", "calls"))["aten::linear"] == 2
